import { firstOf } from '../../common/streams.ts';
import { isBefore, padVersion, unpadVersion, type Version } from '../../kube/version.ts';
import { getBlob } from '../../store/blobs.ts';
import { IS_NEW, LAST, type Attributes, type Item, type Table } from '../../store/table.ts';
import { openBlob, type BlobRef } from '../../wire/blob.ts';
import { unpackChanges, type Change } from '../../wire/entries.ts';
import { BUCKET_FORMAT, checkFormat, CODEC, FORMAT } from '../../wire/format.ts';
import { getFromBucket, putInBucket } from './bucket.ts';
import { cachedRows, cacheOf } from './cache.ts';
import type { HeadId } from './head.ts';
import { streamName, streamPartition, type StreamId } from './keys.ts';
import { masked } from './mask.ts';
import { openOrReplacement } from './replacements.ts';
import { baselinesAfter } from './snapshots.ts';

/** A batch holds every watch event of a stream with a version in (from, to]. A stream's batches are its log. */
export interface Batch {
  from: Version;
  to: Version;
  /** The apiVersion of the objects. It is '' in an empty batch made from a bookmark, which suits any apiVersion. */
  apiVersion: string;
  /** When the forwarder saw the stream at `to`. */
  time: number;
  /** If this is set, the times in the body came from a wrong clock, and every change gets the batch's `time`. */
  retimed?: true;
  count: number;
  /** The batch's size in bytes, as `logBytesOf` counts them. */
  weight: number;
  body?: BatchBody;
}

/** A small body is in the batch's item, and a large one in the bucket. One that came in parts is a blob in the table. */
interface BatchBody {
  ref: BlobRef;
  /** The bytes, if they are at hand. */
  stored?: Buffer;
  inBucket?: true;
  /** The size before compression. It is stored only for a body in the bucket. */
  rawSize?: number;
}

/** Stores a batch. If one with the same range and apiVersion exists, it is kept, so that its times never change. */
export async function putBatch(table: Table, id: StreamId, batch: Batch): Promise<void> {
  const { from, to, apiVersion, time, retimed, count, weight, body } = batch;
  const key = { pk: streamPartition('log', id), sk: `${padVersion(to)}#${padVersion(from)}#${apiVersion}` };
  const content = { retimed, hash: body?.ref.hash, size: body?.ref.size, ...(await placeBody(table, id, body)) };
  const isFirst = await table.put({ ...key, codec: CODEC, time, count, weight, ...content }, IS_NEW);
  // In local mode the readers share this process, so this saves them a query.
  if (isFirst) cacheSegment(table, id, apiVersion, { after: from, batch });
}

/** Puts a large body in the bucket, and returns the attributes that say where the body is. */
async function placeBody({ bucket }: Table, id: StreamId, body: BatchBody | undefined): Promise<Attributes> {
  if (body?.stored === undefined || body.stored.length < bucket.minBytes)
    return { format: FORMAT, bytes: body?.stored };
  await putInBucket(bucket, 'batches', id, { ref: body.ref, stored: body.stored });
  return { format: BUCKET_FORMAT, inBucket: true, rawSize: body.rawSize };
}

function toBatch(item: Item): Batch {
  const { format, time, count, weight, hash, size, rawSize, bytes } = item;
  checkFormat(format, `the batch ${item.pk} ${item.sk}`);
  const [to = '', from = '', apiVersion = ''] = item.sk.split('#');
  const place = {
    stored: Buffer.isBuffer(bytes) ? bytes : undefined,
    inBucket: item['inBucket'] === true || undefined,
    rawSize: typeof rawSize === 'number' ? rawSize : undefined,
  };
  return {
    from: unpadVersion(from),
    to: unpadVersion(to),
    apiVersion,
    time: Number(time),
    retimed: item['retimed'] === true || undefined,
    count: Number(count),
    weight: Number(weight),
    body: typeof hash === 'string' ? { ref: { version: to, hash, size: Number(size) }, ...place } : undefined,
  };
}

/** Returns the batch's changes in (after, upTo]. */
export async function changesIn(
  table: Table,
  id: HeadId,
  batch: Batch,
  after: Version = batch.from,
  upTo: Version = batch.to,
): Promise<Change[]> {
  const { body } = batch;
  if (body === undefined) return [];
  const load = (): Promise<Buffer> => openOrReplacement(table, id, body.ref, () => openBody(table, id, body));
  const stored = await masked(table, id, await cachedRows(table, id, body.ref, load, unpackChanges));
  const changes = batch.retimed ? stored.map((change) => ({ ...change, time: batch.time })) : stored;
  if (!isBefore(batch.from, after) && !isBefore(upTo, batch.to)) return changes;
  return changes.filter(({ version }) => isBefore(after, version) && !isBefore(upTo, version));
}

async function openBody(table: Table, id: StreamId, { ref, stored, inBucket, rawSize }: BatchBody): Promise<Buffer> {
  if (stored === undefined && !inBucket) return getBlob(table, streamName(id), ref);
  return openBlob({ ref, stored: stored ?? (await getFromBucket(table.bucket, 'batches', id, ref)) }, rawSize);
}

/** One step of a walk through the log. Batches can overlap, so only the changes above `after` are new. */
export interface Segment {
  after: Version;
  batch: Batch;
}

export interface LogRange {
  apiVersion: string;
  after: Version;
  /** The walk ends with the batch that reaches this version. Without it, the walk goes as far as it can. */
  upTo?: Version;
}

/** How many batches past a hole are searched for one that spans it. */
const LOOKAHEAD = 1000;
const SEGMENT_BYTES = 600;

function segmentKey(id: StreamId, apiVersion: string, after: Version): string {
  return `${streamPartition('log', id)}#${apiVersion}#${after}`;
}

function cacheSegment(table: Table, id: StreamId, apiVersion: string, { after, batch }: Segment): void {
  const size = SEGMENT_BYTES + (batch.body?.stored?.buffer.byteLength ?? 0);
  cacheOf(table).values.set(segmentKey(id, apiVersion, after), batch, { size });
}

/**
 * Yields the batches that follow `after` without a hole. Batches are sorted by (to, from), and they overlap when a
 * forwarder restarts:
 *
 *   after 10:   (10,25]  (30,35]  (20,40]  (38,45]  (50,60]
 *               yielded  skipped  yielded  yielded  follows a hole, so the walk ends at 45
 */
export async function* walkLog(table: Table, id: StreamId, walk: LogRange): AsyncGenerator<Segment> {
  const { values } = cacheOf(table);
  let end = walk.after;
  const done = (): boolean => walk.upTo !== undefined && !isBefore(end, walk.upTo);

  while (!done()) {
    const batch = values.get(segmentKey(id, walk.apiVersion, end)) as Batch | undefined;
    if (batch === undefined) break;
    yield { after: end, batch };
    end = batch.to;
  }
  if (done()) return;

  let skipped = 0;
  let nextBaseline: Version | undefined;
  for await (const batch of batchesAbove(table, id, end, walk.upTo)) {
    if (!isBefore(end, batch.to)) continue;
    if (isBefore(end, batch.from) || ![walk.apiVersion, ''].includes(batch.apiVersion)) {
      if (skipped++ === 0) nextBaseline = (await firstOf(baselinesAfter(table, id, end)))?.version;
      if (skipped > LOOKAHEAD || (nextBaseline !== undefined && !isBefore(batch.from, nextBaseline))) return;
      continue;
    }
    skipped = 0;
    cacheSegment(table, id, walk.apiVersion, { after: end, batch });
    yield { after: end, batch };
    end = batch.to;
    if (done()) return;
  }
}

// The batch that contains `upTo` can end above it. A second query with small pages finds that one, so that a read does
// not pay for the rest of the log.
async function* batchesAbove(table: Table, id: StreamId, after: Version, upTo?: Version): AsyncGenerator<Batch> {
  const pk = streamPartition('log', id);
  const above = (version: Version): string => `${padVersion(version)}#${LAST}`;
  if (upTo !== undefined) {
    for await (const item of table.query({ pk, from: above(after), to: above(upTo) })) yield toBatch(item);
  }
  const pageSize = upTo === undefined ? 100 : 2;
  for await (const item of table.query({ pk, from: above(upTo ?? after), pageSize })) yield toBatch(item);
}

const MAX_OVERLAPS = 50;

/** Finds one change by its object's key and its version, without reading the log around it. */
export async function changeAt(table: Table, id: HeadId, key: string, version: Version): Promise<Change | undefined> {
  let searched = 0;
  for await (const item of table.query({ pk: streamPartition('log', id), from: padVersion(version), pageSize: 1 })) {
    const batch = toBatch(item);
    const changes = isBefore(batch.from, version) ? await changesIn(table, id, batch) : [];
    const change = changes.find((one) => one.version === version && one.key === key);
    if (change !== undefined || ++searched === MAX_OVERLAPS) return change;
  }
  return undefined;
}

/** Returns the latest time of any batch that ends at `version`, including empty batches made from bookmarks. */
export async function lastSeenAt(table: Table, id: StreamId, version: Version): Promise<number> {
  let time = 0;
  const query = { pk: streamPartition('log', id), prefix: `${padVersion(version)}#`, only: ['time'] };
  for await (const item of table.query(query)) time = Math.max(time, Number(item['time']));
  return time;
}
