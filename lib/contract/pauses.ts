import { oneLine } from '../common/text.ts';
import { rfc3339 } from '../common/time.ts';

/** What is left out means all: `{}` is everything, and `{cluster}` is every bundle and stamp in that cluster. */
export interface PauseScope {
  cluster?: string | undefined;
  bundle?: string | undefined;
}

export interface Pause extends PauseScope {
  author: string;
  reason?: string | undefined;
  since: number;
  until?: number | undefined;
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
  /** Other pauses that still hold some of it. */
  remaining: Pause[];
}
