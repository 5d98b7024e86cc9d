// Gets the schemas that history does not hold. The api function cannot reach a cluster, so it starts a job, which the
// reconcile function runs.
import { LRUCache } from 'lru-cache';
import { requireCluster } from '../../../clusters/clusters.ts';
import { StatusError } from '../../../common/errors.ts';
import { MINUTE, SECOND } from '../../../common/time.ts';
import { readForwarderStatus } from '../../../history/model/forwarder-status.ts';
import type { EpochId } from '../../../history/model/keys.ts';
import type { PublishedSchemas } from '../../../kube/openapi.ts';
import { apiVersionOf, type Resource } from '../../../kube/resource.ts';
import { startJob, takeResult } from '../../../work/jobs.ts';
import type { Call } from '../../http.ts';

type GroupVersion = Pick<Resource, 'group' | 'version'>;

const ANSWER_WAIT = 15 * SECOND;

/** Requests that arrive together share one job. The largest built-in group version has about half a megabyte. */
const cache = new LRUCache<string, Promise<PublishedSchemas>>({ max: 32, ttl: 10 * MINUTE });

/**
 * The schemas that the cluster publishes now. It is a 409 if the cluster no longer runs the version of Kubernetes that
 * was last recorded in this epoch.
 * `isFixed` says that the schemas change only with that version, and so may be cached.
 */
export async function publishedSchemas(
  call: Call,
  epoch: EpochId,
  at: GroupVersion,
  isFixed: boolean,
): Promise<PublishedSchemas> {
  const { table } = call.services;
  const [cluster, forwarder] = await Promise.all([
    requireCluster(table, epoch.cluster),
    readForwarderStatus(table, epoch),
  ]);
  if (cluster.access.type === 'none') {
    throw new StatusError(
      `history holds no schema of ${apiVersionOf(at)}, and Tidemark cannot ask "${cluster.name}", which is only ` +
        'recorded. Use the cluster itself',
      409,
    );
  }
  const recorded = forwarder?.server['gitVersion'];
  if (recorded === undefined)
    throw new StatusError(`the forwarder of "${cluster.name}" has not sent a heartbeat yet`, 503);
  if (!isFixed) return askCluster(call, cluster.name, at, recorded);

  const key = [cluster.name, epoch.epoch, recorded, apiVersionOf(at)].join('#');
  const cached = cache.get(key);
  if (cached !== undefined) return cached;
  const asking = askCluster(call, cluster.name, at, recorded);
  cache.set(key, asking);
  asking.catch(() => cache.delete(key));
  return asking;
}

async function askCluster(
  { services, token, deadline }: Call,
  cluster: string,
  { group, version }: GroupVersion,
  recorded: string,
): Promise<PublishedSchemas> {
  const job = await startJob(services, cluster, { kind: 'schemas', group, version }, token.id);
  const wait = Math.min(ANSWER_WAIT, (deadline - services.now()) / 2);
  const published = await takeResult<PublishedSchemas>(services.table, job, wait);
  const missing = `history holds no schema of ${apiVersionOf({ group, version })}`;
  if (published === undefined) {
    throw new StatusError(
      `${missing}, and "${cluster}" did not give it: check that Tidemark can reach the cluster`,
      503,
    );
  }
  if (published.gitVersion === recorded) return published;
  throw new StatusError(
    `${missing}. It was recorded from Kubernetes ${recorded}, and the cluster now runs ${published.gitVersion}`,
    409,
  );
}
