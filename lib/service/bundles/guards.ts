import pMap from 'p-map';
import { targets, type Revision } from '../../bundles/bundles.ts';
import { listClusters, type Cluster } from '../../clusters/clusters.ts';
import { StatusError } from '../../common/errors.ts';
import { listSome, plural } from '../../common/text.ts';
import { SECOND } from '../../common/time.ts';
import type { LargePrune, PruneLimit } from '../../contract/bundles.ts';
import { describeObject, identityOf, objectId, type Identity } from '../../manifests/manifests.ts';
import { pruneCandidates, type DraftRevision } from '../../reconcile/prune/count.ts';
import { startJob, takeResult } from '../../work/jobs.ts';
import type { Caller } from '../caller.ts';
import type { Guards } from './requests.ts';

const ANSWER_WAIT = 15 * SECOND;
const CONCURRENCY = 16;

/** Enforces `--if-revision` and `--max-prune`. Throws a 409 if either does not hold. */
export async function checkGuards(
  caller: Caller,
  draft: DraftRevision,
  current: Revision | undefined,
  { ifRevision, maxPrune }: Guards,
): Promise<void> {
  if (ifRevision !== undefined && ifRevision !== (current?.number ?? 0)) {
    const deleted = current?.action === 'delete' ? ', which deleted it' : '';
    const found = current ? `is at revision ${current.number}, by ${current.author}${deleted}` : 'has no revision';
    throw new StatusError(`the bundle "${draft.bundle}" ${found}, and --if-revision is ${ifRevision}`, 409);
  }
  const [first, ...others] = await largePrunes(caller, draft, current, maxPrune);
  if (first === undefined) return;
  const also = others.length === 0 ? '' : `. So it is in ${listSome(others.map(({ cluster }) => cluster))}`;
  throw new StatusError(`more would be deleted than --max-prune allows: ${first.message}${also}`, 409);
}

/**
 * Finds the clusters in which the revision would delete more than `limit`. The inventory gives an upper bound. Only if
 * that is over the limit do we ask the cluster for the exact number, and if it does not answer, we use the bound:
 *
 *   8 objects are dropped, 6 of them have a keep mark in the cluster, and the limit is 3
 *   →  the count is 2 if the cluster answers, and 8 if it does not
 */
export async function largePrunes(
  { services, token }: Caller,
  draft: DraftRevision,
  current: Revision | undefined,
  limit: PruneLimit | undefined,
): Promise<LargePrune[]> {
  const { bundle, desired, headers } = draft;
  if (limit === undefined || current === undefined || !desired.options.prune) return [];
  const end = performance.now() + ANSWER_WAIT;
  const ask = async (cluster: string): Promise<Identity[] | undefined> => {
    if (performance.now() > end) return undefined;
    const input = headers.map((header) => ({
      ...identityOf(header),
      defines: header.defines,
      leftOut: header.leftOut,
    }));
    const job = await startJob(services, cluster, { kind: 'prune-plan', bundle, desired }, token.id, input);
    return takeResult(services.table, job, end - performance.now());
  };
  const check = async (cluster: Cluster): Promise<LargePrune[]> => {
    const { total, written, unwritten } = await pruneCandidates(services, cluster, draft, current);
    const allowed = Math.max(limit.objects ?? 0, ((limit.percent ?? 0) * total) / 100);
    if (written.length + unwritten.length <= allowed) return [];
    const answer = written.length === 0 ? [] : await ask(cluster.name);
    const toDelete = [...new Map([...(answer ?? written), ...unwritten].map((one) => [objectId(one), one])).values()];
    if (toDelete.length <= allowed) return [];
    const message = [
      `${toDelete.length} of ${plural(total, 'object')} in ${cluster.name} (${listSome(toDelete.map(describeObject))})`,
      ...(unwritten.length > 0 ? [`counting ${unwritten.length} that revision ${current.number} may yet write`] : []),
      ...(answer === undefined ? ['or fewer, since the cluster could not be asked which are gone or kept'] : []),
    ].join(', ');
    return [{ cluster: cluster.name, count: toDelete.length, message }];
  };
  const clusters = (await listClusters(services.table)).filter((cluster) => targets(desired.target, cluster));
  return (await pMap(clusters, check, { concurrency: CONCURRENCY })).flat();
}
