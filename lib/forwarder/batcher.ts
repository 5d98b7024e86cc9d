import { FIELD_MANAGER } from '../kube/annotations.ts';
import type { Change } from '../wire/entries.ts';
import { MANAGED_WINDOW_MS } from './windows.ts';

const FULL_BYTES = 2 ** 20;
/** The window for a change to an object that Tidemark has written. It may be drift, whose repair should not wait. */
const URGENT_WINDOW_MS = 5;
const WRITTEN_BY_US = Buffer.from(`"manager":"${FIELD_MANAGER}"`);
/** How long the watch must be silent before a deletion is taken to be the last at its version. */
export const SILENCE_MS = 100;

/**
 * Decides when changes are sent. The first change after an idle period is sent at once, and later ones wait for the end
 * of the window. A batch must hold every change at a version, and Events that expire together share one:
 *
 *   MODIFIED@7  DELETED@8  DELETED@8      7 can be sent; 8 waits for a later version, or for the watch to fall silent
 */
export class Batcher {
  readonly #windowMs: () => number;
  readonly #minWindowMs: () => number;
  #pending: Change[] = [];
  #bytes = 0;
  /** The shortest window that any waiting change asks for. */
  #limitMs = Infinity;
  #sentAt = -Infinity;
  /** When the first and the last of the waiting changes were added. */
  #addedAt = { first: 0, last: 0 };

  /** `minWindowMs` is a lower limit on the window, even for urgent changes. */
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

  /** Whether a change to an object that Tidemark has written is waiting. */
  get isUrgent(): boolean {
    return this.#limitMs === URGENT_WINDOW_MS;
  }

  /** The window for the changes that are waiting now. */
  get windowMs(): number {
    const usual = Math.min(this.#limitMs, this.#windowMs());
    return this.#bytes >= FULL_BYTES ? 0 : Math.max(usual, this.#minWindowMs());
  }

  add(change: Change): void {
    const now = performance.now();
    this.#addedAt = { first: this.#pending.length === 0 ? now : this.#addedAt.first, last: now };
    this.#pending.push(change);
    this.#bytes += change.body.length;
    if (this.isUrgent || !change.body.includes(WRITTEN_BY_US)) return;
    // An ADDED object with our field manager is our own create, and not drift. But a rollout may be waiting to see it.
    this.#limitMs = change.type === 'ADDED' ? MANAGED_WINDOW_MS : URGENT_WINDOW_MS;
  }

  /** Returns how many changes to send next, and when. The watch has delivered nothing since `silentSince`. */
  next(silentSince: number): { at: number; count: number } | undefined {
    if (this.#pending.length === 0) return undefined;
    const at = this.#sentAt + this.windowMs;
    const [all, closed] = [this.#pending.length, this.closed()];
    if (closed === all || at >= silentSince + SILENCE_MS) return { at, count: all };
    return closed > 0 ? { at, count: closed } : { at: silentSince + SILENCE_MS, count: all };
  }

  /** Counts the changes whose version is complete: all except trailing deletions, which more deletions may join. */
  closed(): number {
    const { last } = this;
    if (last?.type !== 'DELETED') return this.#pending.length;
    return this.#pending.findLastIndex(({ version }) => version !== last.version) + 1;
  }

  /** How long the first change has waited. */
  heldFor(now: number): number {
    return now - this.#addedAt.first;
  }

  peek(count: number = this.#pending.length): Change[] {
    return this.#pending.slice(0, count);
  }

  sent(count: number, now: number): void {
    // What is left are deletions at one version, which came together.
    const [left, { last }] = [this.#pending.slice(count), this.#addedAt];
    this.clear();
    for (const change of left) this.add(change);
    [this.#sentAt, this.#addedAt] = [now, { first: last, last }];
  }

  clear(): void {
    [this.#pending, this.#bytes, this.#limitMs] = [[], 0, Infinity];
  }
}
