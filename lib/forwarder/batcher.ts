import type { Change } from '../wire/entries.ts';

const FULL_BYTES = 2 ** 20;
/** For objects that Tidemark has written: a repair is waiting for these. */
const URGENT_WINDOW_MS = 5;
const WRITTEN_BY_US = Buffer.from('"manager":"tidemark"');
/** How long the watch must be silent before a deletion is taken to be the last at its version. */
const SILENCE_MS = 100;

/**
 * Decides when changes go out. The first after a quiet spell goes at once, and later ones wait out the window.
 * Events that expire together share a version, and a batch must hold all of a version:
 *
 *   MODIFIED@7  DELETED@8  DELETED@8      7 may go; 8 waits for a later version, or for silence
 */
export class Batcher {
  readonly #windowMs: () => number;
  readonly #minWindowMs: () => number;
  #pending: Change[] = [];
  #bytes = 0;
  #urgent = false;
  #sentAt = -Infinity;

  /** `leastWindowMs` holds for urgent changes too. */
  constructor(windowMs: () => number, minWindowMs: () => number = () => 0) {
    this.#minWindowMs = minWindowMs;
    this.#windowMs = windowMs;
  }

  get first(): Change | undefined {
    return this.#pending[0];
  }

  get last(): Change | undefined {
    return this.#pending.at(-1);
  }

  add(change: Change): void {
    this.#pending.push(change);
    this.#bytes += change.body.length;
    // What is new and in our name, we made.
    this.#urgent ||= change.type !== 'ADDED' && change.body.includes(WRITTEN_BY_US);
  }

  /** What to send next and when, given since when the watch has been silent. */
  next(silentSince: number): { at: number; count: number } | undefined {
    if (this.#pending.length === 0) return undefined;
    const usual = this.#urgent ? URGENT_WINDOW_MS : this.#windowMs();
    const window = this.#bytes >= FULL_BYTES ? 0 : Math.max(usual, this.#minWindowMs());
    const at = this.#sentAt + window;
    const [all, closed] = [this.#pending.length, this.closed()];
    if (closed === all || at >= silentSince + SILENCE_MS) return { at, count: all };
    return closed > 0 ? { at, count: closed } : { at: silentSince + SILENCE_MS, count: all };
  }

  /** How many changes come before the deletions that may still have siblings. */
  closed(): number {
    const { last } = this;
    if (last?.type !== 'DELETED') return this.#pending.length;
    return this.#pending.findLastIndex(({ version }) => version !== last.version) + 1;
  }

  peek(count: number = this.#pending.length): Change[] {
    return this.#pending.slice(0, count);
  }

  sent(count: number, now: number): void {
    const left = this.#pending.slice(count);
    this.clear();
    for (const change of left) this.add(change);
    this.#sentAt = now;
  }

  clear(): void {
    [this.#pending, this.#bytes, this.#urgent] = [[], 0, false];
  }
}
