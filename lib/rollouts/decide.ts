import type { RevisionWithRollout, Rollout } from '../bundles/bundles.ts';
import { listSome } from '../common/text.ts';
import { formatDuration, MINUTE } from '../common/time.ts';
import { describeHoldup, describeStage, type RolloutFailure, type RolloutOptions } from '../contract/rollouts.ts';
import { isDegraded, type Standing } from './standing.ts';

/** After a timeout, a cluster's check gets this long to have a last look. */
const LAST_LOOK = 2 * MINUTE;

export type RolloutDecision =
  | { kind: 'fail'; failure: RolloutFailure }
  /** The stage is over. */
  | { kind: 'pass' }
  | ({
      kind: 'wait';
      /** When a timeout or the soak ends. */
      until?: number | undefined;
      /** These clusters must be checked before there is more to decide. */
      recheck: string[];
    } & Pick<Rollout, 'phase' | 'soakEndsAt' | 'waitsFor'>);

/** A rollback to a revision that finished has no stages to protect, and must never start another rollback. */
export function rulesOf({ options, atOnce }: RevisionWithRollout): Omit<RolloutOptions, 'stages'> {
  const { healthTimeoutMs = Infinity, ...rules } = options.rollout ?? {};
  return { soakMs: 0, manual: false, rollbackOnFailure: false, ...(!atOnce && rules), healthTimeoutMs };
}

/**
 * Time alone never passes or fails a stage. When a soak or a timeout ends, each cluster that it concerns is checked
 * once more, since the workers may have been down meanwhile:
 *
 *   healthy since 3:00, soak 10m, last seen 3:02   →  at 3:10 it is checked; the stage passes on that check's word
 *   waiting since 3:00, timeout 10m                →  at 3:10 it is checked; it fails if it still waits, or at 3:12
 */
export function decide(revision: RevisionWithRollout, standings: readonly Standing[], now: number): RolloutDecision {
  const { rollout } = revision;
  const { healthTimeoutMs, soakMs, manual } = rulesOf(revision);
  const degraded = standings.find(isDegraded);
  if (degraded !== undefined) return fail(degraded, `${degraded.cluster}: `, false);
  if (rollout.phase === 'AwaitingPromotion') return { kind: 'wait', phase: rollout.phase, recheck: [] };

  const members = standings.filter(({ stage }) => stage === rollout.stage);
  if (members.length === 0) {
    const reason = `every cluster of ${describeStage(rollout)} was removed or lost its labels, so none was seen healthy`;
    return { kind: 'fail', failure: { reason, timedOut: false, holdups: [] } };
  }

  const waiting = members.filter(({ holdups }) => holdups.length > 0);
  if (waiting.length > 0) {
    const endOf = ({ since }: Standing): number => since + healthTimeoutMs;
    const overdue = waiting.filter((one) => endOf(one) <= now);
    const late = overdue.find((one) => one.seenAt >= endOf(one) || now >= endOf(one) + LAST_LOOK);
    if (late !== undefined) {
      const others = namesOf(waiting.filter((one) => one !== late));
      const also = others.length === 0 ? '' : ` (nor ${listSome(others)})`;
      return fail(late, `${late.cluster} was not healthy after ${formatDuration(healthTimeoutMs)}${also}: `, true);
    }
    const until = Math.min(...waiting.map((one) => endOf(one) + (endOf(one) <= now ? LAST_LOOK : 0)));
    return { kind: 'wait', phase: 'Progressing', until, recheck: namesOf(overdue), waitsFor: waiting.at(-1)?.cluster };
  }

  const soakEndsAt = Math.max(...members.map(({ since }) => since)) + soakMs;
  const unseen = soakMs === 0 ? [] : namesOf(members.filter(({ seenAt }) => seenAt < soakEndsAt));
  if (unseen.length > 0) {
    const next = now < soakEndsAt ? { until: soakEndsAt, recheck: [] } : { recheck: unseen, waitsFor: unseen.at(-1) };
    return { kind: 'wait', phase: 'Soaking', soakEndsAt, ...next };
  }
  const isLast = rollout.stage === rollout.stages.length;
  return manual && !isLast ? { kind: 'wait', phase: 'AwaitingPromotion', recheck: [] } : { kind: 'pass' };
}

function fail({ cluster, holdups }: Standing, prefix: string, timedOut: boolean): RolloutDecision {
  const cause = holdups.find(({ health }) => health === 'Degraded') ?? holdups[0];
  return {
    kind: 'fail',
    failure: { cluster, reason: prefix + (cause ? describeHoldup(cause) : ''), timedOut, holdups },
  };
}

function namesOf(standings: readonly Standing[]): string[] {
  return standings.map(({ cluster }) => cluster);
}

/** The rollout once its current stage is over. */
export function afterStage(rollout: Rollout, now: number): Rollout {
  const cleared = { ...rollout, soakEndsAt: undefined, waitsFor: undefined };
  return rollout.stage === rollout.stages.length
    ? { ...cleared, phase: 'Finished', endedAt: now }
    : { ...cleared, phase: 'Progressing', stage: rollout.stage + 1, stageStartedAt: now };
}
