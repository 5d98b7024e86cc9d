import type { ComponentChildren, VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { formatDuration, SECOND } from '../common/time.ts';
import type { Fetched } from './api.ts';
import { localTime, sentence } from './format.ts';
import { IconButton } from './icons.tsx';

/** How long a refresh may take before the data that it is to replace counts as old. */
const GRACE = 15 * SECOND;

interface FreshnessProps {
  /** The view's heading. Its age and the Refresh button stand beside it. */
  heading: ComponentChildren;
  /** All that the view is drawn from. The view is as old as the oldest. */
  of: readonly Fetched<unknown>[];
  children: ComponentChildren;
}

/**
 * Frames a view that refreshes. When a refresh fails or is overdue, it says so and takes the colour out of the view.
 * A failure with no earlier data is left to `Loaded`.
 */
export function Freshness({ heading, of, children }: FreshnessProps): VNode {
  const now = useNow();
  const loaded = of.flatMap(({ at, every = Infinity, error }) => (at === undefined ? [] : [{ at, every, error }]));
  const oldest = Math.min(...loaded.map(({ at }) => at));
  const failure = loaded.find(({ error }) => error !== undefined)?.error;
  const isOld = failure !== undefined || loaded.some(({ at, every }) => now - at > every + GRACE);
  const isBusy = of.some((each) => each.isBusy);
  const seconds = Math.floor((now - oldest) / SECOND);
  return (
    <>
      <div class="heading">
        {heading}
        <span class="freshness muted">
          {isBusy && <span class="spinner" role="img" aria-label="Refreshing" />}
          {loaded.length > 0 && `Updated ${seconds < 5 ? 'just now' : `${formatDuration(seconds * SECOND)} ago`}`}
        </span>
        <IconButton icon="refresh" label="Refresh" onClick={() => of.forEach(({ reload }) => reload())} />
      </div>
      {isOld && (
        <p class="notice bad outdated" role="alert">
          <span>
            <strong>Out of date.</strong> This is how things stood at {localTime(oldest)}.{' '}
            {sentence(failure ?? 'Tidemark has not answered since')} The page keeps trying.
          </span>
        </p>
      )}
      <div class={isOld ? 'refreshed old' : 'refreshed'}>{children}</div>
    </>
  );
}

/** Returns the time, and renders again each second. */
export function useNow(): number {
  const [, tick] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => tick((count) => count + 1), SECOND);
    return () => clearInterval(timer);
  }, []);
  return Date.now();
}
