import pMap from 'p-map';
import * as v from 'valibot';
import type { Caller } from '../../auth/policy.ts';
import { targets, type Revision } from '../../bundles/bundles.ts';
import { listClusters, type Cluster } from '../../clusters/clusters.ts';
import { StatusError } from '../../common/errors.ts';
import { listSome, plural } from '../../common/text.ts';
import { SECOND } from '../../common/time.ts';
import { PruneLimitSchema, type LargePrune, type PruneLimit } from '../../contract/bundles.ts';
import { describeObject, identityOf, objectId, type Identity } from '../../manifests/manifests.ts';
import { pruneCandidates, type DraftRevision } from '../../reconcile/prune/count.ts';
import { startJob, takeResult } from '../../work/jobs.ts';

export const Count = v.pipe(v.number(), v.safeInteger(), v.minValue(0));

/** Conditions of one request. They are not kept with the revision. */
export const GUARDS = { maxPrune: v.optional(PruneLimitSchema), ifRevision: v.optional(Count) };
export type Guards = v.InferOutput<v.ObjectSchema<typeof GUARDS, undefined>>;

/** A plan lists the prunes that are over this limit and does not refuse them, so that the client can ask its user. */
export const ReportPrune = v.optional(PruneLimitSchema);

const ANSWER_WAIT = 15 * SECOND;
const CONCURRENCY = 16;

/** Refuses a revision that would follow another one than the caller expects, or delete more than the caller allows. */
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
 * The clusters in which the revision would delete more than `limit`. The table gives the most that could go. A cluster
 * is asked only if that is over the limit, and if it does not answer, that number stands:
 *
 *   8 are dropped, 6 of them marked live to be kept, and the limit is 3  →  2 if the cluster answers, and else 8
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
    const going = [...new Map([...(answer ?? written), ...unwritten].map((one) => [objectId(one), one])).values()];
    if (going.length <= allowed) return [];
    const message = [
      `${going.length} of ${plural(total, 'object')} in ${cluster.name} (${listSome(going.map(describeObject))})`,
      ...(unwritten.length > 0 ? [`counting ${unwritten.length} that revision ${current.number} may yet write`] : []),
      ...(answer === undefined ? ['or fewer, since the cluster could not be asked which are gone or kept'] : []),
    ].join(', ');
    return [{ cluster: cluster.name, count: going.length, message }];
  };
  const clusters = (await listClusters(services.table)).filter((cluster) => targets(desired.target, cluster));
  return (await pMap(clusters, check, { concurrency: CONCURRENCY })).flat();
}
