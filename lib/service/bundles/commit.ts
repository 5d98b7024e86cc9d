// This folder has the use cases for bundles. An apply, a rollback and a deletion each end here, as a new revision.
import { checkCovers } from '../../auth/policy.ts';
import { authorOf } from '../../auth/tokens.ts';
import { commitRevision, targets, type NewRevision, type Revision, type Rollout } from '../../bundles/bundles.ts';
import { pauseOver, readPauses } from '../../bundles/pauses.ts';
import { listClusters } from '../../clusters/clusters.ts';
import type { Committed, Notices, RevisionInfo } from '../../contract/bundles.ts';
import { describePause } from '../../contract/pauses.ts';
import type { RolloutInfo } from '../../contract/rollouts.ts';
import { newRollout } from '../../rollouts/stages.ts';
import { queueRevision } from '../../work/rollout.ts';
import type { Caller } from '../caller.ts';

/** Strips the fields of a revision that replies do not show. */
export function infoOf(revision: Revision): RevisionInfo {
  const { index: _index, namespaces: _namespaces, confinedTo: _confinedTo, ...rest } = revision;
  const { atOnce: _atOnce, prunesCreatedAfter: _after, expired: _expired, ...info } = rest;
  return { ...info, rollout: revision.rollout && rolloutInfoOf(revision.rollout) };
}

export function rolloutInfoOf(rollout: Rollout): RolloutInfo {
  const { revision, phase, stages, stage, stageStartedAt, soakEndsAt, endedAt, failure } = rollout;
  return { revision, phase, stages, stage, stageStartedAt, soakEndsAt, endedAt, failure };
}

interface CommitDecision {
  /** Absent when the current revision is to stay. */
  change?: Omit<NewRevision, 'author' | 'createdAt'>;
  notices: Notices;
}

/**
 * Stores the next revision and queues a check in each cluster that it concerns now. Apply, rollback and deletion all end
 * here.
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
    if (change === undefined) return undefined;
    const [confinedTo, createdAt] = [token.namespaces ?? change.confinedTo, services.now()];
    const rollout =
      change.options.rollout && newRollout(change, current, await listClusters(services.table), createdAt);
    return { ...change, confinedTo, rollout, author: authorOf(token), createdAt };
  });
  const askedAt = services.now();
  const [clusters, pauses] = await Promise.all([listClusters(services.table), readPauses(services)]);
  const keepsHolds =
    !changed && token.namespaces !== undefined && token.namespaces.join() !== revision.confinedTo?.join();
  await queueRevision(services, { revision, before, clusters }, `revision ${revision.number} ${askedAt}`, {
    askedAt,
    keepsHolds,
  });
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
