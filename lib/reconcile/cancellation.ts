import { readAssignment } from '../bundles/assignment.ts';
import { valuesDigestOf } from '../bundles/cluster-index.ts';
import { pauseOver, readPauses } from '../bundles/pauses.ts';
import { findCluster } from '../clusters/clusters.ts';
import { SECOND } from '../common/time.ts';
import type { WritingContext } from './context.ts';

const RECHECK_MS = 200;
const LONGEST_MARGIN = 30 * SECOND;

/**
 * Tells a check or a repair when to stop: at a new revision or value, when its rollout halts, at the start or end of a
 * pause, or near the deadline.
 */
export class Cancellation {
  reason: 'deadline' | 'superseded' | undefined;
  readonly #context: WritingContext;
  readonly #deadline: number;
  readonly #stopAt: number;
  #checkedAt: number;
  #checking = Promise.resolve();
  #admitted = 0;

  constructor(context: WritingContext, deadline: number) {
    this.#context = context;
    this.#deadline = deadline;
    this.#checkedAt = context.readAt;
    this.#stopAt = deadline - Math.min(LONGEST_MARGIN, (deadline - context.services.now()) / 3);
  }

  /** For work that cannot resume. If it runs out of time it ends there, and the check does not count as interrupted. */
  fork(): Cancellation {
    return new Cancellation(this.#context, this.#deadline);
  }

  async allowsNext(): Promise<boolean> {
    await this.isCurrent();
    // The first object is always allowed, so that a worker with little time still makes progress.
    if (this.#admitted++ > 0 && this.#context.services.now() >= this.#stopAt) this.reason ??= 'deadline';
    return this.reason === undefined;
  }

  /**
   * Whether the revision and the pauses are still as they were at the start. They are read again if the last
   * reading is `maxAgeMs` old.
   */
  async isCurrent(maxAgeMs: number = RECHECK_MS): Promise<boolean> {
    if (performance.now() - this.#checkedAt >= maxAgeMs) {
      this.#checkedAt = performance.now();
      this.#checking = this.#recheck();
    }
    await this.#checking;
    return this.reason !== 'superseded';
  }

  async #recheck(): Promise<void> {
    const { services, cluster, bundle, revision, paused, halted } = this.#context;
    const [assigned, pauses] = await Promise.all([
      readAssignment(services.table, bundle, cluster),
      readPauses(services),
    ]);
    const isPaused = pauseOver(pauses, cluster.name, bundle) !== undefined;
    const isSame = assigned?.revision?.number === revision && assigned.halted === halted && isPaused === paused;
    if (!isSame || (await hasNewValues(this.#context))) this.reason = 'superseded';
  }
}

/** Whether a label or a value that the revision uses has changed. Whoever changed it has queued another check. */
async function hasNewValues({ services, cluster, desired, index }: WritingContext): Promise<boolean> {
  if (!desired.options.substitute) return false;
  const latest = await findCluster(services.table, cluster.name);
  return latest === undefined || valuesDigestOf(index, latest) !== valuesDigestOf(index, cluster);
}
