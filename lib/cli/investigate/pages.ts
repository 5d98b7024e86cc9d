// Reads the pages of a timeline, from one cluster or from several.
import pMap from 'p-map';
import { StatusError } from '../../common/errors.ts';
import { NO_FORWARDER_YET, type TimelineItem, type TimelinePage } from '../../contract/changes.ts';
import { route, type ApiClient } from '../api-client.ts';

const PAGE_SIZE = 500;

export interface TimelineRequest {
  what: 'changes' | 'history';
  query: Record<string, string | undefined>;
  /** The most changes to read. */
  limit: number;
}

/** `cluster` is set when there are several. */
export type ClusterItem = TimelineItem & { cluster?: string };

export interface ReadPage {
  items: ClusterItem[];
  warnings: string[];
  /** There may be changes after this page. */
  hasMore: boolean;
}

export function countChanges(items: readonly TimelineItem[]): number {
  return items.filter(({ type }) => type === 'change').length;
}

export async function* pagesOf(
  api: ApiClient,
  cluster: string,
  { what, query, limit }: TimelineRequest,
): AsyncGenerator<ReadPage> {
  let [count, next]: [number, string | undefined] = [0, undefined];
  do {
    const asked = { ...query, limit: String(Math.min(PAGE_SIZE, limit - count)), continue: next };
    const page: TimelinePage = await api.get(route`/v1/clusters/${cluster}/${what}`, asked);
    [count, next] = [count + countChanges(page.items), page.continue];
    yield { items: page.items, warnings: page.warnings, hasMore: next !== undefined };
  } while (next !== undefined && count < limit);
}

interface ClusterReader {
  cluster: string;
  pages: AsyncIterator<ReadPage>;
  unread: TimelineItem[];
  hasMore: boolean;
  error?: StatusError;
}

/**
 * Merges the clusters' changes by time. A cluster that lacks the kind, or has never been recorded, gives a warning
 * unless all are like it. Any other failure ends the reading, since the list would have holes.
 */
export async function* mergedPagesOf(
  api: ApiClient,
  clusters: readonly string[],
  request: TimelineRequest,
): AsyncGenerator<ReadPage> {
  const readers = clusters.map((cluster): ClusterReader => ({
    cluster,
    pages: pagesOf(api, cluster, request),
    unread: [],
    hasMore: true,
  }));
  const isWaiting = ({ unread, hasMore }: ClusterReader): boolean => hasMore && unread.length === 0;
  for (let left = request.limit, hasMore = true; hasMore && left > 0;) {
    const warnings = (await pMap(readers.filter(isWaiting), readOn, { concurrency: 8 })).flat();
    const errors = readers.flatMap(({ error }) => error ?? []);
    if (errors[0] !== undefined && errors.length === readers.length) throw errors[0];

    // A cluster whose next page is not here yet may have an earlier change than all that are.
    const items: ClusterItem[] = [];
    for (let first; left > 0 && !readers.some(isWaiting) && (first = earliestOf(readers));) {
      const taken = first.unread.splice(0, 1);
      items.push(...taken.map((item) => ({ cluster: first.cluster, ...item })));
      left -= countChanges(taken);
    }
    hasMore = readers.some((reader) => reader.hasMore || reader.unread.length > 0);
    yield { items, warnings, hasMore };
  }
}

/** Reads a cluster's next page, and returns its warnings. */
async function readOn(reader: ClusterReader): Promise<string[]> {
  const named = (text: string): string => `${reader.cluster}: ${text}`;
  try {
    const next = await reader.pages.next();
    const { items, warnings, hasMore }: ReadPage = next.done ? { items: [], warnings: [], hasMore: false } : next.value;
    Object.assign(reader, { unread: items, hasMore });
    return warnings.map(named);
  } catch (error) {
    if (!(error instanceof StatusError)) throw error;
    if (error.code !== 404 && !error.message.endsWith(NO_FORWARDER_YET))
      throw new StatusError(named(error.message), error.code);
    Object.assign(reader, { error, hasMore: false });
    return [named(error.message)];
  }
}

function earliestOf(readers: readonly ClusterReader[]): ClusterReader | undefined {
  const timeOf = (reader: ClusterReader | undefined): number => reader?.unread[0]?.time ?? Infinity;
  return readers.reduce<ClusterReader | undefined>((a, b) => (timeOf(b) < timeOf(a) ? b : a), undefined);
}
