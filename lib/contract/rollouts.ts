import * as v from 'valibot';
import { DAY, MINUTE, SECOND } from '../common/time.ts';
import type { HealthState } from '../health/health.ts';
import { describeObject, type Identity } from '../manifests/manifests.ts';
import type { RolloutEvidence } from './evidence.ts';

export const MAX_STAGES = 30;
export const DEFAULT_HEALTH_TIMEOUT = 10 * MINUTE;

function duration(least: number, message: string): v.GenericSchema<number> {
  return v.pipe(v.number(), v.safeInteger(), v.minValue(least, message), v.maxValue(30 * DAY, message));
}

/** A revision that has these options is written in order of health. */
export const RolloutOptionsSchema = v.strictObject({
  /** How long one cluster may wait at one step. */
  healthTimeoutMs: v.optional(duration(SECOND, 'must be from 1s to 30d'), DEFAULT_HEALTH_TIMEOUT),
  /** A label selector for each stage. The clusters that match none form a last stage. */
  stages: v.optional(
    v.pipe(
      v.array(v.pipe(v.string(), v.trim(), v.minLength(1, 'cannot be empty'), v.maxLength(1000))),
      v.maxLength(MAX_STAGES, `a rollout has at most ${MAX_STAGES} stages`),
    ),
    [],
  ),
  soakMs: v.optional(duration(0, 'must be at most 30d'), 0),
  manual: v.optional(v.boolean(), false),
  rollbackOnFailure: v.optional(v.boolean(), false),
});
export type RolloutOptions = v.InferOutput<typeof RolloutOptionsSchema>;

/**
 * Progressing         Some cluster of the current stage is not healthy at this revision yet.
 * Soaking             All are, and must stay so until `soakEndsAt`.
 * AwaitingPromotion   The stage is over, and the next one starts at `promote`.
 * Finished, Failed    The rollout has ended.
 *
 * A rollout that a newer revision replaced keeps the phase that it had then.
 */
export type RolloutPhase = 'Progressing' | 'Soaking' | 'AwaitingPromotion' | 'Finished' | 'Failed';

export interface Stage {
  /** Absent for the last stage, if that holds the clusters that no selector matched. */
  selector?: string | undefined;
  clusters: string[];
}

/** Something that keeps a cluster from going on. It has no `object` if it concerns the whole cluster, as a pause does. */
export interface Holdup {
  object?: Identity | undefined;
  health: Exclude<HealthState, 'Healthy' | 'Unjudged'>;
  reason: string;
  /** One of the object's pods crashes or cannot start. Kubernetes calls such a workload Progressing for ever. */
  podsFail?: true | undefined;
}

export interface RolloutFailure {
  /** Absent if the stage has no cluster left. */
  cluster?: string | undefined;
  /** One line that names the cluster, the object and the cause. */
  reason: string;
  /** `--health-timeout` passed. Otherwise something was Degraded. */
  timedOut: boolean;
  holdups: Holdup[];
  evidence?: RolloutEvidence | undefined;
  /** The revision that `--rollback-on-failure` goes back to. Absent without it, or if no revision had finished. */
  restores?: number | undefined;
}

export interface RolloutInfo {
  revision: number;
  phase: RolloutPhase;
  /** Fixed when the revision is made. */
  stages: Stage[];
  /** The stage that has been reached, counted from 1. */
  stage: number;
  stageStartedAt: number;
  soakEndsAt?: number | undefined;
  /** When it finished or failed. */
  endedAt?: number | undefined;
  failure?: RolloutFailure | undefined;
}

/** Where one cluster stands in the rollout of the bundle's current revision. */
export interface ClusterRollout {
  /** Counted from 1. Absent for a cluster that joined after the rollout began. */
  stage?: number | undefined;
  /**
   * Waiting   It keeps its earlier revision, until its stage starts or, if it has none, until the rollout finishes.
   * Rolling   It is at `step`, or has passed every step and is no longer healthy.
   * Halted    The rollout failed while it was at `step`, or while it was not healthy.
   * Done      It has passed every step.
   */
  state: 'Waiting' | 'Rolling' | 'Halted' | 'Done';
  /** Such as `pre hooks` or `wave 1`. */
  step?: string | undefined;
  /** The first few things that it waits for. */
  holdups: Holdup[];
}

export const PromoteRequestSchema = v.strictObject({
  /** Refuse unless this is the current revision. */
  ifRevision: v.optional(v.pipe(v.number(), v.safeInteger(), v.minValue(1))),
  /** Refuse unless the rollout is at this stage, so that a request that is sent twice ends one stage. */
  ifStage: v.optional(v.pipe(v.number(), v.safeInteger(), v.minValue(1))),
});
export type PromoteRequest = v.InferOutput<typeof PromoteRequestSchema>;

export interface Promoted {
  bundle: string;
  rollout: RolloutInfo;
}

export function hasEnded({ phase }: Pick<RolloutInfo, 'phase'>): boolean {
  return phase === 'Finished' || phase === 'Failed';
}

/** Whether this is more than a delay. It then counts even at a gate or a stage that has been passed. */
export function isFailing({ health, podsFail }: Holdup): boolean {
  return health === 'Degraded' || podsFail === true;
}

export function describeHoldup({ object, health, reason }: Holdup): string {
  return object === undefined ? reason : `${describeObject(object)} is ${health}: ${reason}`;
}

/** Names the stage that a rollout has reached, as in `stage 1 of 3 (env=canary)`. */
export function describeStage({ stage, stages }: Pick<RolloutInfo, 'stage' | 'stages'>): string {
  if (stages.length === 1) return 'its only stage';
  return `stage ${stage} of ${stages.length} (${stages[stage - 1]?.selector ?? 'the rest'})`;
}
