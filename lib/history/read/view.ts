import { apiVersionOf } from '../../kube/resource.ts';
import { isBefore, type Version } from '../../kube/version.ts';
import type { Table } from '../../store/table.ts';
import { compareKeys, type Change, type Entry, type PageEntry } from '../../wire/entries.ts';
import type { ApiResource } from '../../wire/messages.ts';
import { CACHE_BYTES, cachedSize, cacheOf, SMALL_BYTES } from '../model/cache.ts';
import type { HeadId } from '../model/head.ts';
import { streamName } from '../model/keys.ts';
import { readSegments } from '../model/log-reader.ts';
import type { Segment } from '../model/log.ts';
import {
  readSnapshotIndex,
  readPage,
  readPageOnce,
  snapshotAt,
  type Snapshot,
  type StoredPage,
} from '../model/snapshots.ts';
import type { Stream } from '../model/streams.ts';
import { segmentsBetween, expired, type Unreadable } from './ranges.ts';

/** The keys that start with `prefix` and sort after `after`. The prefix of a namespace is `name/`. */
export interface KeyRange {
  prefix?: string;
  after?: string;
}

/**
 * Opens a view of a stream at one version, or says why that version cannot be read.
 *
 *   baseline@10   (10,25] (25,31] (28,40]   ···lost···   baseline@70   (70,75]
 *   9: expired    30: a view    41: expired    75: a view    76: future
 */
export async function openView(
  table: Table,
  stream: Stream,
  version: Version,
): Promise<{ kind: 'view'; view: View } | Unreadable> {
  if (isBefore(version, stream.floor)) return expired(stream, version);
  if (isBefore(stream.watermark, version)) return { kind: 'future', watermark: stream.watermark };
  if (version !== stream.watermark)
    return openFrom(table, stream, await snapshotAt(table, stream.id, version), version);
  // An older snapshot gives the same answers at a higher cost, so the cached one is used until the head shows that a
  // newer one was written. The head does not show a baseline that the log overtook, and a walk can end before one.
  const { values } = cacheOf(table);
  const key = `newest#${streamName(stream.id)}#${stream.baseline}#${stream.floor}#${stream.compactAt}`;
  const known = values.get(key) as Snapshot | undefined;
  if (known !== undefined && !isBefore(version, known.version)) {
    const opened = await openFrom(table, stream, known, version);
    if (opened.kind === 'view') return opened;
  }
  const snapshot = await snapshotAt(table, stream.id, version);
  if (snapshot !== undefined) values.set(key, snapshot, { size: SMALL_BYTES });
  return openFrom(table, stream, snapshot, version);
}

async function openFrom(
  table: Table,
  stream: Stream,
  snapshot: Snapshot | undefined,
  version: Version,
): Promise<{ kind: 'view'; view: View } | Unreadable> {
  if (snapshot === undefined) return expired(stream, version);
  const log = await segmentsBetween(table, stream, apiVersionOf(snapshot.shape), snapshot.version, version);
  return log.kind === 'segments'
    ? { kind: 'view', view: new View(table, stream.id, snapshot, log.segments, version) }
    : log;
}

const MAX_PAGES_AHEAD = 4;
/** This many pages cover one page of a LIST. They are cached because the next request starts in the last of them. */
const PAGES_ALWAYS_CACHED = 8;

/**
 * A stream's objects at one version: the nearest earlier snapshot, with the log's later changes applied. Only the pages
 * that a call needs are read.
 */
export class View {
  readonly version: Version;
  readonly apiResource: ApiResource;
  readonly #table: Table;
  readonly #id: HeadId;
  readonly #snapshot: Snapshot;
  readonly #segments: readonly Segment[];

  constructor(table: Table, id: HeadId, snapshot: Snapshot, segments: readonly Segment[], version: Version) {
    this.version = version;
    this.apiResource = snapshot.shape;
    this.#table = table;
    this.#id = id;
    this.#snapshot = snapshot;
    this.#segments = segments;
  }

  async get(key: string): Promise<Entry | undefined> {
    for await (const { changes } of readSegments(this.#table, this.#id, this.#segments.toReversed(), this.version)) {
      const change = changes.findLast((candidate) => candidate.key === key);
      if (change !== undefined) return change.type === 'DELETED' ? undefined : change;
    }
    return snapshotEntry(this.#table, this.#id, this.#snapshot, key);
  }

  /** Yields entries in key order, about a page at a time. A chunk may be empty, and the caller must not modify it. */
  async *scan(range: KeyRange = {}): AsyncGenerator<readonly Entry[]> {
    const [pages, overlay] = await Promise.all([this.#pages(range), this.#overlay(range)]);
    const changes = [...overlay.values()].map(({ last }) => last).sort((a, b) => compareKeys(a.key, b.key));
    let next = 0;
    const changesUpTo = (key: string | undefined, into: Entry[]): void => {
      for (let change; (change = changes[next]) && (key === undefined || compareKeys(change.key, key) <= 0); next++) {
        if (change.type !== 'DELETED') into.push(change);
      }
    };
    for await (const page of this.#read(pages)) {
      const merged: Entry[] = [];
      for (const entry of page) {
        if (!inRange(entry.key, range)) continue;
        changesUpTo(entry.key, merged);
        if (!overlay.has(entry.key)) merged.push(entry);
      }
      yield merged;
    }
    const rest: Entry[] = [];
    changesUpTo(undefined, rest);
    yield rest;
  }

  /** Counts from the snapshot's index, so it reads at most the two pages at the ends of the range. */
  async count(range: KeyRange = {}): Promise<number> {
    let count = 0;
    for (const page of await this.#pages(range)) {
      if (inRange(page.first, range) && inRange(page.last, range)) count += page.count;
      else count += (await readPage(this.#table, this.#id, page)).filter(({ key }) => inRange(key, range)).length;
    }
    for (const { existed, last } of (await this.#overlay(range)).values()) {
      count += Number(last.type !== 'DELETED') - Number(existed);
    }
    return count;
  }

  /** For each key that changed since the snapshot: its last change, and whether the snapshot has the object. */
  async #overlay(range: KeyRange): Promise<Map<string, { existed: boolean; last: Change }>> {
    const overlay = new Map<string, { existed: boolean; last: Change }>();
    for await (const { changes } of readSegments(this.#table, this.#id, this.#segments, this.version)) {
      for (const last of changes) {
        if (!inRange(last.key, range)) continue;
        overlay.set(last.key, { existed: overlay.get(last.key)?.existed ?? last.type !== 'ADDED', last });
      }
    }
    return overlay;
  }

  async #pages({ prefix = '', after = '' }: KeyRange): Promise<StoredPage[]> {
    return (await readSnapshotIndex(this.#table, this.#id, this.#snapshot)).filter(
      ({ first, last }) =>
        compareKeys(last, after) > 0 &&
        compareKeys(last, prefix) >= 0 &&
        (first.startsWith(prefix) || compareKeys(first, prefix) < 0),
    );
  }

  // The read-ahead grows with the number of pages consumed, so that a LIST with a small limit reads only one page.
  async *#read(pages: readonly StoredPage[]): AsyncGenerator<PageEntry[]> {
    const ahead: Promise<PageEntry[]>[] = [];
    for (let used = 0, bytes = 0; used < pages.length; used++) {
      // A scan that is larger than the cache bypasses it. It would only displace the log, and then its own pages.
      const fits = used < PAGES_ALWAYS_CACHED || (bytes / used) * pages.length < CACHE_BYTES;
      for (const page of pages.slice(used + ahead.length, used + 1 + Math.min(MAX_PAGES_AHEAD, used >> 1))) {
        const reading = (fits ? readPage : readPageOnce)(this.#table, this.#id, page);
        reading.catch(() => undefined);
        ahead.push(reading);
      }
      const entries = (await ahead.shift()) ?? [];
      bytes += cachedSize(entries);
      yield entries;
    }
  }
}

function inRange(key: string, { prefix, after }: KeyRange): boolean {
  return (prefix === undefined || key.startsWith(prefix)) && (after === undefined || compareKeys(key, after) > 0);
}

export async function snapshotEntry(
  table: Table,
  id: HeadId,
  snapshot: Snapshot,
  key: string,
): Promise<PageEntry | undefined> {
  const page = (await readSnapshotIndex(table, id, snapshot)).find(({ last }) => compareKeys(key, last) <= 0);
  if (page === undefined || compareKeys(key, page.first) < 0) return undefined;
  return (await readPage(table, id, page)).find((entry) => entry.key === key);
}
