// How a cluster's progress changes. These functions are pure, but for `saveProgress`.
import type { Revision } from '../../bundles/bundles.ts';
import { SECOND } from '../../common/time.ts';
import { isFailing, type Holdup } from '../../contract/rollouts.ts';
import { updatePlacement, type Placement, type Progress } from '../../inventory/placements.ts';
import type { WritingContext } from '../context.ts';

const CLOCK_SLACK = 5 * SECOND;
const MOST_HOLDUPS = 5;
/** An object that none of this many unfinished revisions wrote is not repaired until its wave is reached. */
const MOST_EARLIER = 8;

/** The progress that a cluster has at a revision, which is new if the revision is. */
export function progressAt(
  { number, options }: Revision,
  placement: Placement | undefined,
  now: number,
): Progress | undefined {
  if (options.rollout === undefined) return undefined;
  const { revision, finished, progress } = placement ?? {};
  if (progress?.revision === number) return progress;
  const unfinished = revision === finished ? [] : [revision, ...(progress?.fallbacks ?? [])];
  const earlier = [...unfinished.slice(0, MOST_EARLIER), finished].filter((one) => one !== number);
  return {
    revision: number,
    step: 0,
    install: installsAt(placement, number),
    fallbacks: [...new Set(earlier.filter((one) => one !== undefined))],
    holdups: [],
    since: now,
    seenAt: 0,
    generations: {},
  };
}

/** Whether a revision is the cluster's install, and not an upgrade. One that is yet to be made has no number. */
export function installsAt(placement: Placement | undefined, revision: number | undefined): boolean {
  const { progress, finished } = placement ?? {};
  return progress !== undefined && progress.revision === revision
    ? progress.install
    : finished === undefined || placement?.uninstalled === true;
}

export function afterStep(progress: Progress, now: number): Progress {
  return { ...progress, step: progress.step + 1, holdups: [], since: now, answersDueAt: undefined };
}

/**
 * Notes what a check found. Once every step is passed, `since` restarts whenever the cluster stops or starts being
 * healthy, which restarts the timeout or the soak.
 */
export function withHoldups(progress: Progress, found: readonly Holdup[], now: number): Progress {
  const rank = ({ health }: Holdup): number => (health === 'Degraded' ? 0 : 1);
  const holdups = found.toSorted((a, b) => rank(a) - rank(b)).slice(0, MOST_HOLDUPS);
  const hasTurned = progress.done === true && (holdups.length === 0) !== (progress.holdups.length === 0);
  // When the clock goes back, either this check's time or the last one's is wrong. So the wait restarts at both.
  const clockWentBack = now < Math.max(progress.since, progress.seenAt) - CLOCK_SLACK || undefined;
  const restarts = hasTurned || clockWentBack || progress.clockWentBack;
  const doneAt = progress.doneAt !== undefined && (clockWentBack || progress.clockWentBack) ? now : progress.doneAt;
  return { ...progress, holdups, seenAt: now, since: restarts ? now : progress.since, doneAt, clockWentBack };
}

/** Whether lib/rollouts must hear of the change. It learns of a cluster that merely goes on waiting by its timers. */
export function isNews(before: Progress | undefined, after: Progress): boolean {
  if (after.holdups.some(({ health }) => health === 'Degraded')) return true;
  return (
    after.done === true &&
    (before?.done !== true ||
      before.since !== after.since ||
      before.holdups.some(isFailing) !== after.holdups.some(isFailing))
  );
}

/** A second worker may be further on, or at a newer revision. Its progress then stands. */
export function laterProgress(stored: Progress | undefined, ours: Progress | undefined): Progress | undefined {
  if (stored === undefined || ours === undefined) return stored ?? ours;
  return (stored.revision - ours.revision || stored.step - ours.step) > 0 ? stored : ours;
}

export async function saveProgress({ services, cluster, bundle }: WritingContext, progress: Progress): Promise<void> {
  await updatePlacement(services.table, cluster.name, bundle, (current) => ({
    progress: laterProgress(current.progress, progress),
  }));
}
