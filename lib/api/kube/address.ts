import { checkCluster, seesCluster } from '../../auth/scope.ts';
import { findCluster, requireCluster } from '../../clusters/clusters.ts';
import { StatusError } from '../../common/errors.ts';
import { parseRfc3339 } from '../../common/time.ts';
import type { AsOf } from '../../history/read/read.ts';
import { isVersion } from '../../kube/version.ts';
import type { Call } from '../http.ts';

/** The parts of `/clusters/NAME/REST` or `/clusters/NAME/at/WHEN/REST`. */
export interface ClusterAddress {
  cluster: string;
  asOf: AsOf;
  /** The segments of the Kubernetes path, such as `api`, `v1`, `pods`. */
  rest: string[];
}

/** A cluster's name can end only before one of these segments. */
const FOLLOWS_NAME = ['api', 'apis', 'at', 'openapi', 'version'];
const MAX_LOOKUPS = 4;

/**
 * Parses the path of a request, and checks that the token may see the cluster. The router can do neither, because a
 * name may span several segments: kubectl turns a `%2F` in its server URL back into `/`, and the name of an EKS context
 * has one. The name is the longest run of segments that is a registered cluster.
 *
 *   /clusters/arn:aws:eks:…:cluster/prod/api/v1/pods   →   arn:aws:eks:…:cluster/prod
 */
export async function addressOf({ segments: [, ...segments], services, token }: Call): Promise<ClusterAddress> {
  const ends = segments.flatMap((segment, index) => (index > 0 && FOLLOWS_NAME.includes(segment) ? index : []));
  const [shortest = 1, ...longer] = ends.slice(0, MAX_LOOKUPS);
  const nameUpTo = (end: number): string => segments.slice(0, end).join('/');
  for (const end of longer.toReversed()) {
    const name = nameUpTo(end);
    if (seesCluster(token, name) && (await findCluster(services.table, name)))
      return toAddress(name, segments.slice(end));
  }
  checkCluster(token, nameUpTo(shortest));
  const { name } = await requireCluster(services.table, nameUpTo(shortest));
  return toAddress(name, segments.slice(shortest));
}

function toAddress(cluster: string, remaining: string[]): ClusterAddress {
  const [first, when = '', ...rest] = remaining;
  return first === 'at' ? { cluster, asOf: parseAsOf(when), rest } : { cluster, asOf: {}, rest: remaining };
}

export function parseAsOf(when: string): AsOf {
  if (isVersion(when)) return { version: when };
  const time = parseRfc3339(when);
  if (time !== undefined && time >= 0) return { time };
  throw new StatusError(
    'what follows /at/ must be a resourceVersion, or an RFC 3339 time such as 2026-01-02T03:00:00Z',
  );
}
