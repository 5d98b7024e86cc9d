import * as v from 'valibot';
import { oneLine } from '../common/text.ts';
import { DAY, rfc3339 } from '../common/time.ts';
import { Name } from '../common/validate.ts';
import { ClusterName } from './clusters.ts';

/**
 * What a pause stops. `{}` stops everything, `{cluster}` stops every bundle and stamp in that cluster, and `{bundle}`
 * stops that bundle in every cluster.
 */
export interface PauseScope {
  cluster?: string | undefined;
  bundle?: string | undefined;
}

export const PauseScopeSchema = v.strictObject({ cluster: v.optional(ClusterName), bundle: v.optional(Name) });
export const PauseRequestSchema = v.strictObject({
  ...PauseScopeSchema.entries,
  forMs: v.optional(v.pipe(v.number(), v.safeInteger(), v.minValue(1), v.maxValue(3650 * DAY))),
  reason: v.optional(v.pipe(v.string(), v.maxLength(500))),
});
export type PauseRequest = v.InferOutput<typeof PauseRequestSchema>;

export interface Pause extends PauseScope {
  author: string;
  reason?: string | undefined;
  since: number;
  until?: number | undefined;
}

/** Names a scope, as in `prod#*`. It is the stored sort key, so the server lists pauses in this order. */
export function scopeId({ cluster = '*', bundle = '*' }: PauseScope): string {
  return `${cluster}#${bundle}`;
}

export function hasScope(scope: PauseScope): (other: PauseScope) => boolean {
  return ({ cluster, bundle }) => cluster === scope.cluster && bundle === scope.bundle;
}

/** The other pauses that stop a part of what a pause at `scope` stops. */
export function overlappingPauses(pauses: readonly Pause[], scope: PauseScope): Pause[] {
  return pauses.filter(
    (other) =>
      !hasScope(scope)(other) &&
      (['cluster', 'bundle'] as const).every((part) => !other[part] || !scope[part] || other[part] === scope[part]),
  );
}

export function describeScope({ cluster, bundle }: PauseScope): string {
  if (bundle === undefined) return cluster === undefined ? 'everything' : `the cluster ${cluster}`;
  return `the bundle ${bundle}${cluster === undefined ? '' : ` in ${cluster}`}`;
}

export function describePause(pause: Pause): string {
  const until = pause.until === undefined ? '' : ` until ${rfc3339(pause.until)}`;
  return `${describeScope(pause)} is paused by ${pause.author}${until}${pause.reason ? `: ${oneLine(pause.reason)}` : ''}`;
}

export interface Paused extends Pause {
  /** Set when this is not the pause that was asked for, but a longer one that was there already. */
  outlasted?: true | undefined;
}

export interface Resumed {
  /** Absent if there was no such pause. */
  ended?: Pause | undefined;
  /** Other pauses that still stop a part of what was resumed. */
  remaining: Pause[];
}
