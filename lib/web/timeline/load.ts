import { useInfiniteQuery } from '@tanstack/preact-query';
import { useEffect, useMemo, useRef } from 'preact/hooks';
import { rfc3339 } from '../../common/time.ts';
import type { Absence, TimelineItem, TimelinePage } from '../../contract/changes.ts';
import { cache, get, urlOf, type SearchParameters } from '../api.ts';
import { covers, sequelOf, type AskedRange } from './coverage.ts';

export interface Pages {
  items: TimelineItem[];
  absences: Absence[];
  warnings: string[];
  /** `cut` means that loading stopped at its limit, and the server has more. */
  state: 'loading' | 'whole' | 'cut' | 'failed';
  error?: string;
  /** When the first page was asked for. */
  askedAt?: number;
}

export interface TimelineSource {
  path: string[];
  query: SearchParameters;
  /** No more pages are asked for once there are this many items. */
  most: number;
  /** If this is set, the pages are loaded again only when it changes, and not by `refreshAll`. */
  round?: number;
}

const MOST_REQUESTS = 200;

/** Follows `continue` tokens, and returns the items that have arrived so far. Without a source, it stays `loading`. */
export function usePages(source: TimelineSource | undefined): Pages {
  const { path = [], query, most = 0, round } = source ?? {};
  const { data, error, hasNextPage, isFetching, fetchNextPage } = useInfiniteQuery(
    {
      queryKey: ['pages', urlOf(path, query), round],
      queryFn: async ({ pageParam, signal }) => ({
        askedAt: Date.now(),
        ...(await get<TimelinePage>(urlOf(path, { ...query, continue: pageParam }), signal)),
      }),
      initialPageParam: '',
      getNextPageParam: (page) => page.continue,
      enabled: source !== undefined,
      staleTime: round === undefined ? Infinity : 'static',
      // A view can hold tens of megabytes.
      gcTime: 0,
    },
    cache,
  );
  const pages = data?.pages ?? [];
  const count = pages.reduce((sum, { items }) => sum + items.length, 0);
  const wantsMore = hasNextPage && error === null && count < most && pages.length < MOST_REQUESTS;
  useEffect(() => {
    if (wantsMore && !isFetching) void fetchNextPage();
  }, [wantsMore, isFetching, data]);
  // A page with no items leaves the lists as they are, so that the chart is not built again.
  const lists = useMemo(
    () => ({
      items: pages.flatMap(({ items }) => items),
      absences: pages[0]?.absences ?? [],
      askedAt: pages[0]?.askedAt,
    }),
    [pages[0], count],
  );
  const state = error ? 'failed' : data === undefined || wantsMore ? 'loading' : hasNextPage ? 'cut' : 'whole';
  return { ...lists, warnings: [...new Set(pages.flatMap(({ warnings }) => warnings))], state, error: error?.message };
}

export interface ChangesRequest extends AskedRange {
  cluster: string;
  filters: SearchParameters;
  /** The time of the user's last refresh. */
  now: number;
}

const MOST_CHANGES = 50_000;

function sourceOf({ cluster, filters, from, to, now }: ChangesRequest): TimelineSource {
  const range = { since: rfc3339(from), until: to === undefined ? to : rfc3339(to) };
  const query = { ...filters, ...range, roots: 'true', fields: 'false', limit: '5000' };
  return { path: ['clusters', cluster, 'changes'], query, most: MOST_CHANGES, round: now };
}

/** Loads the changes that can have happened in a range. Zooming into a range that is fully loaded makes no request. */
export function useChanges(wanted: ChangesRequest | undefined): Pages {
  const whole = useRef<{ request: ChangesRequest; askedAt: number } | undefined>(undefined);
  const had = whole.current;
  const isLoaded =
    wanted &&
    had &&
    had.request.now === wanted.now &&
    subjectOf(had.request) === subjectOf(wanted) &&
    covers(had.request, had.askedAt, wanted);
  const asked = isLoaded ? had.request : wanted;
  const inRange = usePages(asked && sourceOf(asked));
  const { askedAt = 0 } = inRange;
  const sequel = asked && inRange.state === 'whole' ? sequelOf(asked, askedAt, inRange) : undefined;
  const late = usePages(asked && sequel && sourceOf({ ...asked, ...sequel }));
  const items = useMemo(
    () => inRange.items.concat(late.items.filter((item) => item.type === 'change' && item.earliest !== undefined)),
    [inRange.items, late.items],
  );
  const { state, error } = sequel ? late : inRange;
  whole.current = asked && state === 'whole' ? { request: asked, askedAt } : undefined;
  return { ...inRange, items, state, error };
}

/** Requests with the same subject differ only in time. */
export function subjectOf({ cluster, filters }: ChangesRequest): string {
  return JSON.stringify([cluster, filters]);
}
