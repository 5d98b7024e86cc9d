import { assignedNumber } from '../bundles/assignment.ts';
import {
  attachEvidence,
  findBundle,
  hasRollout,
  replaceRollout,
  targets,
  type RevisionWithRollout,
  type Rollout,
} from '../bundles/bundles.ts';
import { listClusters } from '../clusters/clusters.ts';
import { messageOf } from '../common/errors.ts';
import { MINUTE } from '../common/time.ts';
import { describeStage, hasEnded, isFailing, type RolloutFailure } from '../contract/rollouts.ts';
import type { Services } from '../store/services.ts';
import { queueBundles, type RolloutMessage } from '../work/reconcile.ts';
import { queueRollout, queueRolloutAt } from '../work/rollout.ts';
import { afterStage, decide, rulesOf, type RolloutDecision } from './decide.ts';
import { gatherEvidence } from './evidence.ts';
import { rollBackAfterFailure, revisionToRestore } from './roll-back.ts';
import { readStandings } from './standing.ts';

const EVIDENCE_WINDOW = 15 * MINUTE;

/**
 * Takes a bundle's rollout one step further, if it can go on. Whoever wins the conditional write queues what follows.
 * If it crashes before that, the schedule queues the same work.
 */
export async function advanceRollout(services: Services, { bundle, cluster }: RolloutMessage): Promise<void> {
  const revision = await findBundle(services.table, bundle);
  if (revision === undefined || !hasRollout(revision)) return;
  if (hasEnded(revision.rollout)) return followUpFailure(services, revision);
  if (cluster !== undefined && (await canSkipReport(services, revision, cluster))) return;

  const decision = decide(revision, await readStandings(services, revision), services.now());
  switch (decision.kind) {
    case 'pass':
      await passStage(services, revision);
      return;
    case 'fail':
      return fail(services, revision, decision.failure);
    case 'wait':
      return wait(services, revision, decision);
  }
}

/**
 * Each of a stage's 100 clusters reports that it is healthy, and reading all 100 each time would be 10,000 reads. So the
 * rollout remembers one cluster that it waits for. While that one still holds the stage, only a failure is news.
 */
async function canSkipReport(services: Services, revision: RevisionWithRollout, reporter: string): Promise<boolean> {
  const { waitsFor, soakEndsAt = 0 } = revision.rollout;
  if (waitsFor === undefined || waitsFor === reporter) return false;
  const standings = await readStandings(services, revision, [reporter, waitsFor]);
  const { healthTimeoutMs } = rulesOf(revision);
  const hasFailed = standings.some(
    (one) => one.holdups.some(isFailing) || (one.holdups.length > 0 && one.seenAt >= one.since + healthTimeoutMs),
  );
  const awaited = standings.find(({ cluster }) => cluster === waitsFor);
  return !hasFailed && awaited !== undefined && (awaited.holdups.length > 0 || awaited.seenAt < soakEndsAt);
}

/** Starts the next stage, or finishes the rollout. Returns undefined if the rollout has changed since it was read. */
export async function passStage(services: Services, revision: RevisionWithRollout): Promise<Rollout | undefined> {
  const { bundle, number } = revision;
  const rollout = await store(services, revision, afterStage(revision.rollout, services.now()));
  if (rollout === undefined) return undefined;
  const news = hasEnded(rollout) ? 'rollout finished' : 'rollout went on';
  services.log.info(news, { bundle, revision: number, stage: describeStage(rollout) });
  // When the rollout finishes, these are the clusters that joined meanwhile.
  const reached = (await listClusters(services.table)).filter(
    (one) =>
      targets(revision.target, one) && assignedNumber({ ...revision, rollout }, one) !== assignedNumber(revision, one),
  );
  const cause = `rollout ${number}.${rollout.writes}`;
  await queueBundles(
    services,
    reached.map(({ name }) => ({ cluster: name, bundle })),
    cause,
  );
  if (!hasEnded(rollout)) await queueRollout(services, { bundle }, cause);
  return rollout;
}

async function fail(services: Services, revision: RevisionWithRollout, found: RolloutFailure): Promise<void> {
  const failure = { ...found, restores: await revisionToRestore(services, revision) };
  const rollout = await store(services, revision, {
    ...revision.rollout,
    phase: 'Failed',
    soakEndsAt: undefined,
    endedAt: services.now(),
    failure,
  });
  if (rollout === undefined) return;
  services.log.warn('rollout failed', { bundle: revision.bundle, revision: revision.number, reason: failure.reason });
  services.log.metric('FailedRollouts', 1, 'Count');
  await followUpFailure(services, { ...revision, rollout });
}

/** This runs again if a worker crashed after it stored the failure. Much later, history would show another state. */
async function followUpFailure(services: Services, revision: RevisionWithRollout): Promise<void> {
  const { failure, endedAt = 0 } = revision.rollout;
  if (failure === undefined) return;
  const lacksEvidence = failure.evidence === undefined && services.now() < endedAt + EVIDENCE_WINDOW;
  // The rollback does not wait for the evidence. The evidence is kept even if the rollback has to be tried again.
  const keeping = lacksEvidence ? keepEvidence(services, revision, failure) : undefined;
  await rollBackAfterFailure(services, revision).finally(() => keeping);
}

async function keepEvidence(services: Services, revision: RevisionWithRollout, failure: RolloutFailure): Promise<void> {
  try {
    const evidence = await gatherEvidence(services, revision, failure);
    if (evidence !== undefined) await attachEvidence(services.table, revision, evidence);
  } catch (error) {
    services.log.warn('evidence was not stored', { bundle: revision.bundle, error: messageOf(error) });
  }
}

async function wait(
  services: Services,
  revision: RevisionWithRollout,
  { phase, soakEndsAt, waitsFor, recheckedAt, until, recheck }: Extract<RolloutDecision, { kind: 'wait' }>,
): Promise<void> {
  const { bundle, rollout } = revision;
  const state = { phase, soakEndsAt, waitsFor, recheckedAt };
  const isNews = Object.entries(state).some(([field, value]) => rollout[field as keyof Rollout] !== value);
  if (isNews && !(await store(services, revision, { ...rollout, ...state }))) return;
  await queueBundles(
    services,
    recheck.map((cluster) => ({ cluster, bundle, mustReport: true })),
    `recheck ${revision.number} ${soakEndsAt ?? until}`,
  );
  if (until !== undefined) queueRolloutAt(services, bundle, until);
}

async function store(services: Services, seen: RevisionWithRollout, next: Rollout): Promise<Rollout | undefined> {
  const stored = await replaceRollout(services.table, seen, next);
  // Whoever came first may have read older placements, so the decision is made again.
  if (stored === undefined) await queueRollout(services, { bundle: seen.bundle }, `again ${crypto.randomUUID()}`);
  return stored;
}
