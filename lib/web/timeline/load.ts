import { useEffect, useRef, useState } from 'preact/hooks';
import { messageOf } from '../../common/errors.ts';
import type { TimelineItem, TimelinePage } from '../../contract/changes.ts';
import { get, urlOf, type SearchParameters } from '../api.ts';

export interface Pages {
  items: TimelineItem[];
  warnings: string[];
  /** `cut` means that loading stopped at its limit, and the server has more. */
  state: 'loading' | 'whole' | 'cut' | 'failed';
  error?: string;
}

export interface TimelineSource {
  path: string[];
  query: SearchParameters;
  /** No more pages are asked for once there are this many items. */
  most: number;
}

const MOST_REQUESTS = 200;
const NOTHING: Pages = { items: [], warnings: [], state: 'loading' };

async function* pagesOf({ path, query, most }: TimelineSource, signal: AbortSignal): AsyncGenerator<Pages> {
  let pages = NOTHING;
  let next: string | undefined;
  try {
    for (let requests = 1; pages.state === 'loading'; requests++) {
      const page = await get<TimelinePage>(urlOf(path, { ...query, continue: next }), signal);
      const items = pages.items.concat(page.items);
      const isFull = items.length >= most || requests >= MOST_REQUESTS;
      next = page.continue;
      const state = next === undefined ? 'whole' : isFull ? 'cut' : 'loading';
      const hasNews = state !== 'loading' || page.items.length + page.warnings.length > 0;
      if (hasNews) yield (pages = { items, warnings: [...new Set([...pages.warnings, ...page.warnings])], state });
    }
  } catch (error) {
    yield { ...pages, state: 'failed', error: messageOf(error) };
  }
}

/** Follows `continue` tokens, and returns the items that have arrived so far. Changing `round` starts again. */
export function usePages(source: TimelineSource | undefined, round: number): Pages {
  const key = JSON.stringify([source, round]);
  const [loaded, setLoaded] = useState({ key, pages: NOTHING });
  useEffect(() => {
    const unmounted = new AbortController();
    const follow = async (): Promise<void> => {
      for await (const pages of source ? pagesOf(source, unmounted.signal) : []) {
        if (!unmounted.signal.aborted) setLoaded({ key, pages });
      }
    };
    void follow();
    return () => unmounted.abort();
  }, [key]);
  return loaded.key === key ? loaded.pages : NOTHING;
}

export interface ChangesRequest {
  cluster: string;
  filters: SearchParameters;
  from: number;
  /** If this is absent, the range ends at the server's current time. */
  to?: number;
  /** The time of the user's last refresh. */
  now: number;
}

const MOST_CHANGES = 50_000;

/** Loads the changes in a range. Zooming into a range that is fully loaded makes no request. */
export function useChanges(wanted: ChangesRequest | undefined): Pages {
  const whole = useRef<ChangesRequest | undefined>(undefined);
  const asked = wanted && whole.current && contains(whole.current, wanted) ? whole.current : wanted;
  const timeOf = (time?: number): string | undefined => (time === undefined ? time : new Date(time).toISOString());
  const source = asked && {
    path: ['clusters', asked.cluster, 'changes'],
    query: { ...asked.filters, since: timeOf(asked.from), until: timeOf(asked.to), fields: 'false', limit: '5000' },
    most: MOST_CHANGES,
  };
  const pages = usePages(source, asked?.now ?? 0);
  whole.current = pages.state === 'whole' ? asked : undefined;
  return pages;
}

function contains(had: ChangesRequest, wanted: ChangesRequest): boolean {
  const subject = ({ cluster, filters, now }: ChangesRequest): string => JSON.stringify([cluster, filters, now]);
  const isInside = had.from <= wanted.from && (had.to ?? had.now) >= (wanted.to ?? wanted.now);
  return isInside && subject(had) === subject(wanted);
}
