import { SECOND } from '../common/time.ts';
import type { Positions } from '../wire/positions.ts';
import { isBehind, type Intervals } from './settings.ts';

/** The window for a resource of which a bundle has had objects. It is short because a repair may be waiting. */
export const MANAGED_WINDOW_MS = 250;
const WINDOW_PER_BUSY_STREAM = 2 * SECOND;
const MAX_WINDOW_WHILE_BEHIND = 3 * SECOND;

const WORKLOADS = /^(apps|batch)\//;
/** These explain a workload's health, and are the evidence if its rollout fails. */
const ABOUT_WORKLOADS = ['pods', 'events', 'apps/replicasets'];
const HURRY_MS = 2 * SECOND;

/**
 * On AWS a batch costs about the same whatever its size. So the window grows with the number of busy streams, and
 * together they send about one batch in two seconds:
 *
 *   busy streams    0     1     4     10 or more
 *   window          1 s   3 s   9 s   20 s
 */
export function windowFor(
  busy: number,
  { windowMs, maxWindowMs }: Pick<Intervals, 'windowMs' | 'maxWindowMs'>,
): number {
  return Math.max(windowMs, Math.min(maxWindowMs, windowMs + WINDOW_PER_BUSY_STREAM * busy));
}

/** Decides for how long each stream of a cluster gathers changes. Times are from `performance.now()`. */
export class Windows {
  /** What Tidemark said when it was last asked. */
  told: Pick<Positions, 'managed' | 'maxHeldMs'>;
  readonly #intervals: Intervals;
  readonly #unheardHeartbeats: () => number;
  /** When each unmanaged stream last sent a batch, earliest first. One that did so lately is busy. */
  readonly #sentAt = new Map<string, number>();
  #hurryUntil = -Infinity;

  constructor(intervals: Intervals, told: Windows['told'], unheardHeartbeats: () => number = () => 0) {
    this.told = told;
    this.#intervals = intervals;
    this.#unheardHeartbeats = unheardHeartbeats;
  }

  of(resource: string, now: number): number {
    if (this.told.managed.includes(resource)) return MANAGED_WINDOW_MS;
    const { windowMs, maxWindowMs } = this.#intervals;
    if (now < this.#hurryUntil && ABOUT_WORKLOADS.includes(resource)) return windowMs;
    return windowFor(this.#countBusy(now), { windowMs, maxWindowMs: Math.min(maxWindowMs, this.told.maxHeldMs) });
  }

  /** This holds even for managed objects. While `ingest` is behind, fewer and larger batches help it to catch up. */
  atLeast(): number {
    const unheard = this.#unheardHeartbeats();
    return isBehind(unheard) ? Math.min(unheard * SECOND, MAX_WINDOW_WHILE_BEHIND) : 0;
  }

  /** A bundle's workload is judged when it changes, so what is held back about it should arrive with it. */
  managedObjectChanged(resource: string, now: number): void {
    if (WORKLOADS.test(resource)) this.#hurryUntil = now + HURRY_MS;
  }

  sent(resource: string, now: number): void {
    this.#sentAt.delete(resource);
    if (!this.told.managed.includes(resource)) this.#sentAt.set(resource, now);
  }

  #countBusy(now: number): number {
    for (const [resource, sentAt] of this.#sentAt) {
      // A little longer than the longest window, or a stream would count as idle just before each of its batches.
      if (now - sentAt <= this.#intervals.maxWindowMs + 2 * SECOND) break;
      this.#sentAt.delete(resource);
    }
    return this.#sentAt.size;
  }
}
