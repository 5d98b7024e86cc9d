import { MINUTE, SECOND } from '../common/time.ts';
import { backoff } from '../common/wait.ts';

const EVERY = MINUTE;
/** Discovery takes a moment to reflect a changed CRD, so it is run after each of these delays. */
const AFTER_A_CHANGE = [200, 2 * SECOND];
/** This is a rate limit. Discovery costs a request per API group, and an operator installs dozens of CRDs in a row. */
const BURST = { count: 3, ms: 3 * SECOND };

/** Decides when to ask the server which resources it has. */
export class DiscoverySchedule {
  #due: number[] = [];
  #latest: number[];
  #failures = 0;

  constructor(now: number) {
    this.#latest = [now];
  }

  /** Schedules extra discoveries, because a resource may have been added or removed. */
  soon(now: number, delays: readonly number[] = AFTER_A_CHANGE): void {
    this.#due = [...this.#due.slice(0, 1), ...delays.map((delay) => now + delay)].sort((a, b) => a - b);
  }

  /** Retries an incomplete discovery with backoff, because a group is not recorded until it has answered. */
  ended(isWhole: boolean, now: number): void {
    if (isWhole) this.#failures = 0;
    else this.soon(now, [backoff(this.#failures++, SECOND, EVERY)]);
  }

  /** Says whether a discovery is due. If so, it is counted as started. */
  take(now: number): boolean {
    const due = this.#due[0] ?? (this.#latest.at(-1) ?? 0) + EVERY;
    if (now < Math.max(due, (this.#latest.at(-BURST.count) ?? -Infinity) + BURST.ms)) return false;
    this.#due = this.#due.filter((time) => time > now);
    this.#latest = [...this.#latest, now].slice(-BURST.count);
    return true;
  }
}
