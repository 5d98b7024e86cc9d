import { findBundle } from '../bundles/bundles.ts';
import { pauseOver, readPauses } from '../bundles/pauses.ts';
import { SECOND } from '../common/time.ts';
import type { WritingContext } from './context.ts';

const RECHECK_MS = 200;
const LONGEST_MARGIN = 30 * SECOND;

/** Asked before each object, so that a pause, a newer revision or the deadline stops a long pass. */
export class Gate {
  closed: 'deadline' | 'outdated' | undefined;
  readonly #pass: WritingContext;
  readonly #stopAt: number;
  #checkedAt: number;
  #checking = Promise.resolve();
  #admitted = 0;

  constructor(pass: WritingContext, deadline: number) {
    this.#pass = pass;
    this.#checkedAt = pass.readAt;
    this.#stopAt = deadline - Math.min(LONGEST_MARGIN, (deadline - pass.services.now()) / 3);
  }

  async admits(): Promise<boolean> {
    await this.isCurrent();
    // The first object is always let through, so that every pass makes progress.
    if (this.#admitted++ > 0 && this.#pass.services.now() >= this.#stopAt) this.closed ??= 'deadline';
    return this.closed === undefined;
  }

  /** Whether the revision and the pauses are still as the pass found them. Asked again before each write. */
  async isCurrent(): Promise<boolean> {
    if (performance.now() - this.#checkedAt > RECHECK_MS) {
      this.#checkedAt = performance.now();
      this.#checking = this.#recheck();
    }
    await this.#checking;
    return this.closed !== 'outdated';
  }

  async #recheck(): Promise<void> {
    const { services, cluster, bundle, revision, paused } = this.#pass;
    const [current, pauses] = await Promise.all([findBundle(services.table, bundle), readPauses(services)]);
    const isPaused = pauseOver(pauses, cluster.name, bundle) !== undefined;
    if (current?.number !== revision || isPaused !== paused) this.closed = 'outdated';
  }
}
