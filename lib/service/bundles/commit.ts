// This folder has the use cases for bundles. An apply, a rollback and a deletion each end here, as a new revision.
import { checkCovers } from '../../auth/policy.ts';
import { authorOf } from '../../auth/tokens.ts';
import { commitRevision, targets, type NewRevision, type Revision } from '../../bundles/bundles.ts';
import { pauseOver, readPauses } from '../../bundles/pauses.ts';
import { listClusters } from '../../clusters/clusters.ts';
import type { Committed, Notices, RevisionInfo } from '../../contract/bundles.ts';
import { describePause } from '../../contract/pauses.ts';
import { queueBundles } from '../../work/reconcile.ts';
import type { Caller } from '../caller.ts';

/** Strips the fields of a revision that replies do not show. */
export function infoOf({
  index: _index,
  namespaces: _namespaces,
  confinedTo: _confinedTo,
  ...info
}: Revision): RevisionInfo {
  return info;
}

interface CommitDecision {
  /** Absent when the current revision is to stay. */
  change?: Omit<NewRevision, 'author' | 'createdAt'>;
  notices: Notices;
}

/**
 * Stores the next revision and queues a check in each cluster that it or the previous revision targets. Apply, rollback
 * and deletion all end here.
 *
 * `decide` runs again after a write conflict, so its checks always hold for the revision that is replaced. The checks
 * are queued even when nothing changed, so that applying again makes up for a lost message.
 */
export async function commit(
  { services, token }: Caller,
  bundle: string,
  decide: (current: Revision | undefined) => Promise<CommitDecision>,
): Promise<Committed> {
  let before: Revision | undefined;
  let notices = noNotices();
  const { revision, changed } = await commitRevision(services.table, bundle, async (current) => {
    checkCovers(token, (before = current));
    const { change, ...decision } = await decide(current);
    notices = decision.notices;
    const confinedTo = token.namespaces ?? change?.confinedTo;
    return change && { ...change, confinedTo, author: authorOf(token), createdAt: services.now() };
  });
  const askedAt = services.now();
  const [clusters, pauses] = await Promise.all([listClusters(services.table), readPauses(services)]);
  const keepsHolds =
    !changed && token.namespaces !== undefined && token.namespaces.join() !== revision.confinedTo?.join();
  const checks = clusters
    .filter((cluster) => [revision, before].some((one) => one !== undefined && targets(one.target, cluster)))
    .map(({ name }) => ({ cluster: name, bundle, askedAt, keepsHolds }));
  await queueBundles(services, checks, `revision ${revision.number} ${askedAt}`);
  if (changed)
    services.log.info('new revision', {
      bundle,
      revision: revision.number,
      action: revision.action,
      author: revision.author,
    });
  const targeted = clusters.filter((cluster) => targets(revision.target, cluster));
  const inForce = new Set(targeted.flatMap(({ name }) => pauseOver(pauses, name, bundle) ?? []));
  const delays = targeted.length === 0 ? ['it targets no cluster at present'] : [...inForce].map(describePause);
  return { ...infoOf(revision), changed, askedAt, ...notices, warnings: [...notices.warnings, ...delays] };
}

export function noNotices(): Notices {
  return { ends: [], leftOut: [], warnings: [] };
}
