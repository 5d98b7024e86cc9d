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
  const shownAt = useShownAt();
  const loaded = of.flatMap(({ at, every = Infinity, error }) => (at === undefined ? [] : [{ at, every, error }]));
  const oldest = Math.min(...loaded.map(({ at }) => at));
  const failure = loaded.find(({ error }) => error !== undefined)?.error;
  const isOld = failure !== undefined || loaded.some(({ at, every }) => now - at > every + GRACE);
  // Nothing is asked for while a view is out of sight, so its age on return is no fault of Tidemark's.
  const isFaulty = isOld && (failure !== undefined || now - shownAt > GRACE);
  const isBusy = of.some((each) => each.isBusy);
  return (
    <>
      <div class="heading">
        {heading}
        <Age at={loaded.length > 0 ? oldest : undefined} isBusy={isBusy} />
        <IconButton icon="refresh" label="Refresh" onClick={() => of.forEach(({ reload }) => reload())} />
      </div>
      {isOld && !isFaulty && (
        <p class="notice outdated" role="status">
          <span>
            <strong>Refreshing.</strong> This is how things stood at {localTime(oldest)}.
          </span>
        </p>
      )}
      {isFaulty && <Outdated at={oldest} cause={failure ?? 'Tidemark has not answered since'} />}
      <div class={isOld ? 'refreshed old' : 'refreshed'}>{children}</div>
    </>
  );
}

interface AgeProps {
  /** The time of the data, if there is any. */
  at: number | undefined;
  isBusy: boolean;
  /** For a view that does not refresh by itself: the age at which it is out of date. */
  oldAfter?: number;
}

export function Age({ at, isBusy, oldAfter = Infinity }: AgeProps): VNode {
  const now = useNow();
  const age = Math.floor((now - (at ?? now)) / SECOND) * SECOND;
  const isOld = age >= oldAfter;
  const updated = `Updated ${age < 5 * SECOND ? 'just now' : `${formatDuration(age)} ago`}`;
  return (
    <span class={isOld ? 'freshness aged' : 'freshness muted'}>
      {isBusy && <span class="spinner" role="img" aria-label="Refreshing" />}
      {at !== undefined && (isOld ? `Out of date: ${formatDuration(age)} old` : updated)}
    </span>
  );
}

/** Says why the data of the time `at` is still shown. A view that does not try again by itself gives `retry`. */
export function Outdated({ at, cause, retry }: { at: number; cause: string; retry?: () => void }): VNode {
  return (
    <p class="notice bad outdated" role="alert">
      <span>
        <strong>Out of date.</strong> This is how things stood at {localTime(at)}. {sentence(cause)}
        {!retry && ' The page keeps trying.'}
      </span>
      {retry && <button onClick={retry}>Try again</button>}
    </p>
  );
}

/** When the view was opened, or its tab last came into sight. */
function useShownAt(): number {
  const [shownAt, setShownAt] = useState(Date.now);
  useEffect(() => {
    const note = (): void => setShownAt(Date.now());
    document.addEventListener('visibilitychange', note);
    return () => document.removeEventListener('visibilitychange', note);
  }, []);
  return shownAt;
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
