import type { RevisionWithRollout, Rollout } from '../bundles/bundles.ts';
import { listSome } from '../common/text.ts';
import { formatDuration, MINUTE } from '../common/time.ts';
import {
  describeHoldup,
  describeStage,
  isFailing,
  type RolloutFailure,
  type RolloutOptions,
} from '../contract/rollouts.ts';
import { answerable, isDegraded, type Standing } from './standing.ts';

/** After a timeout, the rollout waits this long for the check that it asks for. */
const RECHECK_WAIT = 2 * MINUTE;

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
    } & Pick<Rollout, 'phase' | 'soakEndsAt' | 'waitsFor' | 'recheckedAt'>);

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
 *   waiting since 3:00, timeout 10m                →  at 3:10 it is checked; it fails if it still waits, or if no check ends by 3:12
 */
export function decide(revision: RevisionWithRollout, standings: readonly Standing[], now: number): RolloutDecision {
  const { rollout } = revision;
  const { soakMs, manual } = rulesOf(revision);
  const degraded = standings.find(isDegraded);
  if (degraded !== undefined) return fail(degraded, `${degraded.cluster}: `, false);
  if (rollout.phase === 'AwaitingPromotion' && !standings.some(({ holdups }) => holdups.some(isFailing))) {
    return { kind: 'wait', phase: rollout.phase, recheck: [] };
  }
  const members = standings.filter(({ stage }) => stage === rollout.stage);
  if (members.length === 0 && rollout.stage === 1) {
    const reason = `every cluster of ${describeStage(rollout)} was removed or lost its labels, so none was seen healthy`;
    return { kind: 'fail', failure: { reason, timedOut: false, holdups: [] } };
  }
  const waiting = answerable(rollout, standings).filter(({ holdups }) => holdups.length > 0);
  if (waiting.length > 0) return waitOrTimeOut(revision, { members, waiting }, now);

  const soakEndsAt = Math.max(0, ...members.map(({ since }) => since)) + soakMs;
  const unseen = soakMs === 0 ? [] : namesOf(members.filter(({ seenAt }) => seenAt < soakEndsAt));
  if (unseen.length > 0) {
    const next = now < soakEndsAt ? { until: soakEndsAt, recheck: [] } : { recheck: unseen, waitsFor: unseen.at(-1) };
    return { kind: 'wait', phase: 'Soaking', soakEndsAt, ...next };
  }
  const isLast = rollout.stage === rollout.stages.length;
  return manual && !isLast ? { kind: 'wait', phase: 'AwaitingPromotion', recheck: [] } : { kind: 'pass' };
}

function waitOrTimeOut(
  revision: RevisionWithRollout,
  { members, waiting }: Record<'members' | 'waiting', readonly Standing[]>,
  now: number,
): RolloutDecision {
  const { healthTimeoutMs, soakMs } = rulesOf(revision);
  // A pod that crashes every few minutes would restart both the soak and the timeout for ever.
  const soakBegan = soakMs === 0 ? Infinity : Math.max(...members.map(({ doneAt = Infinity }) => doneAt));
  const lastChance = members.length === 0 ? Infinity : soakBegan + soakMs + healthTimeoutMs;
  const endOf = ({ since }: Standing): number => Math.min(since + healthTimeoutMs, Math.max(since, lastChance));
  const overdue = waiting.filter((one) => endOf(one) <= now);
  const { recheckedAt: asked = -Infinity } = revision.rollout;
  const isAsked = overdue.some((one) => endOf(one) <= asked) && asked <= now;
  const late = overdue.find((one) => one.seenAt >= endOf(one) || (endOf(one) <= asked && now >= asked + RECHECK_WAIT));
  if (late !== undefined) {
    const others = namesOf(waiting.filter((one) => one !== late));
    const also = others.length === 0 ? '' : ` (nor ${listSome(others)})`;
    const what =
      endOf(late) < late.since + healthTimeoutMs
        ? `did not stay healthy for ${formatDuration(soakMs)}`
        : `was not healthy after ${formatDuration(healthTimeoutMs)}`;
    return fail(late, `${late.cluster} ${what}${also}: `, true);
  }
  const recheckedAt = overdue.length === 0 ? undefined : isAsked ? asked : now;
  const until = Math.min(
    ...waiting.map((one) => (endOf(one) <= now ? (recheckedAt ?? now) + RECHECK_WAIT : endOf(one))),
  );
  return {
    kind: 'wait',
    phase: 'Progressing',
    until,
    recheck: namesOf(overdue),
    recheckedAt,
    waitsFor: waiting.at(-1)?.cluster,
  };
}

function fail({ cluster, holdups }: Standing, prefix: string, timedOut: boolean): RolloutDecision {
  const cause = holdups.find(isFailing) ?? holdups[0];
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
  const cleared = { ...rollout, soakEndsAt: undefined, waitsFor: undefined, recheckedAt: undefined };
  return rollout.stage === rollout.stages.length
    ? { ...cleared, phase: 'Finished', endedAt: now }
    : { ...cleared, phase: 'Progressing', stage: rollout.stage + 1, stageStartedAt: now };
}
