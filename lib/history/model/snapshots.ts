import { StatusError } from '../../common/errors.ts';
import { firstOf } from '../../common/streams.ts';
import { laterOf, padVersion, type Version } from '../../kube/version.ts';
import { getBlob } from '../../store/blobs.ts';
import { queryDocs, toItem } from '../../store/documents.ts';
import { IS_NEW, LAST, type Query, type Table } from '../../store/table.ts';
import { openBlob, type BlobRef } from '../../wire/blob.ts';
import { unpackPage, type PageEntry } from '../../wire/entries.ts';
import { BUCKET_FORMAT } from '../../wire/format.ts';
import type { PageRef, ApiResource } from '../../wire/messages.ts';
import { getFromBucket } from './bucket.ts';
import { cachedRows } from './cache.ts';
import type { Head, HeadId } from './head.ts';
import { padTime, streamName, streamPartition, type StreamId } from './keys.ts';
import { masked } from './mask.ts';
import { openOrReplacement } from './replacements.ts';

/** A version, and when the forwarder saw the stream at it. */
export interface Point {
  version: Version;
  time: number;
}

/** All objects of a stream at one version, in pages. A baseline comes from a LIST, and the others from compaction. */
export interface Snapshot extends Point {
  /** The snapshot that this one was built from, and shares unchanged pages with. A baseline has none. */
  parent?: Version;
  /** The resource's discovery entry and columns. `shape` is the stored name. */
  shape: ApiResource;
  /** The blob that lists the pages. */
  index: BlobRef;
  /** The total stored size of the pages. */
  bytes: number;
  /** Whether any of the pages is in a pack. */
  hasPacks?: true;
}

/** A row of a snapshot's index. Without `pack`, the page is a blob in the table. */
export interface StoredPage extends PageRef {
  pack?: { ref: BlobRef; offset: number };
}

// A snapshot is stored under the sort key v#<version>. The item t#<time>#<version> points to it, and so does
// b#<version> if it is a baseline.
const [BY_VERSION, BY_TIME, BASELINES] = ['v#', 't#', 'b#'];

/**
 * Stores a snapshot, unless there is one for that version already, and returns the one that is stored. The pointers are
 * written afterwards, so that none points to a missing snapshot.
 */
export async function putSnapshot(table: Table, id: StreamId, offered: Snapshot): Promise<Snapshot> {
  const pk = streamPartition('snapshots', id);
  const padded = padVersion(offered.version);
  const item = toItem({ pk, sk: BY_VERSION + padded }, offered);
  const isFirst = await table.put(offered.hasPacks ? { ...item, format: BUCKET_FORMAT } : item, IS_NEW);
  const snapshot = isFirst ? offered : ((await snapshotAt(table, id, offered.version)) ?? offered);
  const { version, time } = snapshot;
  const pointers = [`${BY_TIME}${padTime(time)}#${padded}`, ...(offered.parent ? [] : [BASELINES + padded])];
  await Promise.all(pointers.map((sk) => table.put(toItem({ pk, sk }, { version, time }), IS_NEW)));
  return snapshot;
}

async function* values<T>(table: Table, id: StreamId, query: Omit<Query, 'pk'>): AsyncGenerator<T> {
  for await (const doc of queryDocs<T>(table, { pk: streamPartition('snapshots', id), ...query })) yield doc.value;
}

/** The newest snapshot at or below `version`. */
export async function snapshotAt(table: Table, id: StreamId, version: Version): Promise<Snapshot | undefined> {
  const to = BY_VERSION + padVersion(version);
  return firstOf(values<Snapshot>(table, id, { prefix: BY_VERSION, to, descending: true, pageSize: 1 }));
}

/** The newest snapshot that is no later than `time`. */
export async function pointAtTime(table: Table, id: StreamId, time: number): Promise<Point | undefined> {
  const to = `${BY_TIME}${padTime(time)}#${LAST}`;
  return firstOf(values<Point>(table, id, { prefix: BY_TIME, to, descending: true, pageSize: 1 }));
}

/** `version` must be at or above the floor. Then only a reader that runs for longer than `GRACE` can get the 410. */
export async function requireSnapshot(table: Table, id: StreamId, version: Version): Promise<Snapshot> {
  const snapshot = await snapshotAt(table, id, version);
  if (snapshot === undefined) throw new StatusError(`version ${version} of ${id.resource} is no longer kept`, 410);
  return snapshot;
}

/** The newest snapshot that is no later than `time`, or else the one at the floor. */
export async function snapshotByTime(table: Table, { id, floor }: Head, time: number): Promise<Snapshot> {
  return requireSnapshot(table, id, laterOf(floor, (await pointAtTime(table, id, time))?.version ?? floor));
}

export function snapshotsFrom(table: Table, id: StreamId, version: Version): AsyncGenerator<Snapshot> {
  return values(table, id, { prefix: BY_VERSION, from: BY_VERSION + padVersion(version) });
}

/** Yields the baselines above `version`, oldest first. */
export function baselinesAfter(table: Table, id: StreamId, version: Version): AsyncGenerator<Point> {
  return values(table, id, { prefix: BASELINES, from: `${BASELINES}${padVersion(version)}#`, pageSize: 10 });
}

export function sizeOfPages(pages: readonly PageRef[]): number {
  return pages.reduce((sum, { ref }) => sum + ref.size, 0);
}

export async function readSnapshotIndex(table: Table, id: StreamId, { index }: Snapshot): Promise<StoredPage[]> {
  const load = (): Promise<Buffer> => openOrReplacement(table, id, index, () => getBlob(table, streamName(id), index));
  return cachedRows(table, id, index, load, (raw) => JSON.parse(raw.toString()) as StoredPage[]);
}

export async function readPage(table: Table, id: HeadId, page: StoredPage): Promise<PageEntry[]> {
  return masked(table, id, await cachedRows(table, id, page.ref, () => openPage(table, id, page), unpackPage));
}

/** Bypasses the cache. Use it for a page that would be pushed out of the cache before it is read again. */
export async function readPageOnce(table: Table, id: HeadId, page: StoredPage): Promise<PageEntry[]> {
  return masked(table, id, unpackPage(await openPage(table, id, page)));
}

function openPage(table: Table, id: StreamId, page: StoredPage): Promise<Buffer> {
  return openOrReplacement(table, id, page.ref, () => openOriginal(table, id, page));
}

async function openOriginal(table: Table, id: StreamId, { ref, pack, rawSize }: StoredPage): Promise<Buffer> {
  if (pack === undefined) return getBlob(table, streamName(id), ref, rawSize);
  const range = { offset: pack.offset, length: ref.size };
  return openBlob({ ref, stored: await getFromBucket(table.bucket, 'packs', id, pack.ref, range) }, rawSize);
}
