import { firstOf } from '../../common/streams.ts';
import { isBefore, padVersion, unpadVersion, type Version } from '../../kube/version.ts';
import { IS_NEW, LAST, type Item, type Table } from '../../store/table.ts';
import type { BlobRef } from '../../wire/blob.ts';
import { unpackChanges, type Change } from '../../wire/entries.ts';
import { checkFormat, CODEC, FORMAT } from '../../wire/format.ts';
import { cachedRows, cacheOf } from './cache.ts';
import { streamPartition, type StreamId } from './keys.ts';
import { baselinesAfter } from './snapshots.ts';

/** Every event of a stream in (from, to]. */
export interface Batch {
  from: Version;
  to: Version;
  /** Of the bodies. Empty for a sealed quiet range, which holds at any apiVersion. */
  apiVersion: string;
  /** When the forwarder saw the stream at `to`. */
  time: number;
  /** The times in the body came from a wrong clock. Every change has the batch's `time` instead. */
  retimed?: true;
  count: number;
  /** What it adds to the cost of a read. */
  weight: number;
  /** `stored` is absent when the bytes are too many for one item, and are a blob. */
  body?: { ref: BlobRef; stored?: Buffer };
}

/** The first of two equal batches stays, so that the times in it never change. */
export async function putBatch(table: Table, id: StreamId, batch: Batch): Promise<void> {
  const { from, to, apiVersion, time, retimed, count, weight, body } = batch;
  const key = { pk: streamPartition('log', id), sk: `${padVersion(to)}#${padVersion(from)}#${apiVersion}` };
  const content = { retimed, hash: body?.ref.hash, size: body?.ref.size, bytes: body?.stored };
  const isFirst = await table.put({ ...key, format: FORMAT, codec: CODEC, time, count, weight, ...content }, IS_NEW);
  // In local mode the next reader is in this process.
  if (isFirst) rememberLink(table, id, apiVersion, { after: from, batch });
}

function toBatch(item: Item): Batch {
  const { format, time, count, weight, hash, size, bytes } = item;
  checkFormat(format, `the batch ${item.pk} ${item.sk}`);
  const [to = '', from = '', apiVersion = ''] = item.sk.split('#');
  const stored = Buffer.isBuffer(bytes) ? bytes : undefined;
  return {
    from: unpadVersion(from),
    to: unpadVersion(to),
    apiVersion,
    time: Number(time),
    retimed: item['retimed'] === true || undefined,
    count: Number(count),
    weight: Number(weight),
    body: typeof hash === 'string' ? { ref: { version: to, hash, size: Number(size) }, stored } : undefined,
  };
}

/** The batch's changes in (after, upTo]. */
export async function changesIn(
  table: Table,
  id: StreamId,
  batch: Batch,
  after: Version = batch.from,
  upTo: Version = batch.to,
): Promise<Change[]> {
  if (batch.body === undefined) return [];
  const stored = await cachedRows(table, id, batch.body, unpackChanges);
  const changes = batch.retimed ? stored.map((change) => ({ ...change, time: batch.time })) : stored;
  if (!isBefore(batch.from, after) && !isBefore(upTo, batch.to)) return changes;
  return changes.filter(({ version }) => isBefore(after, version) && !isBefore(upTo, version));
}

/** A batch of a cover, of which only the changes above `after` are new. */
export interface Segment {
  after: Version;
  batch: Batch;
}

export interface LogRange {
  apiVersion: string;
  after: Version;
  /** Stop at the batch that reaches this. Absent: go as far as the log does. */
  upTo?: Version;
}

/** How many batches past a hole are searched for one that spans it. */
const LOOKAHEAD = 1000;
const LINK_BYTES = 600;

function linkKey(id: StreamId, apiVersion: string, after: Version): string {
  return `${streamPartition('log', id)}#${apiVersion}#${after}`;
}

function rememberLink(table: Table, id: StreamId, apiVersion: string, { after, batch }: Segment): void {
  const size = LINK_BYTES + (batch.body?.stored?.buffer.byteLength ?? 0);
  cacheOf(table).values.set(linkKey(id, apiVersion, after), batch, { size });
}

/**
 * The unbroken cover from `after`. Batches sort by (to, from), and overlap when a forwarder restarts:
 *
 *   after 10:   (10,25]  (30,35]  (20,40]  (38,45]  (50,60]
 *               link     skipped  link     link     a hole: the cover ends at 45
 */
export async function* walkLog(table: Table, id: StreamId, walk: LogRange): AsyncGenerator<Segment> {
  const { values } = cacheOf(table);
  let reach = walk.after;
  const done = (): boolean => walk.upTo !== undefined && !isBefore(reach, walk.upTo);

  while (!done()) {
    const batch = values.get(linkKey(id, walk.apiVersion, reach)) as Batch | undefined;
    if (batch === undefined) break;
    yield { after: reach, batch };
    reach = batch.to;
  }
  if (done()) return;

  let skipped = 0;
  let nextBaseline: Version | undefined;
  for await (const batch of batchesAbove(table, id, reach, walk.upTo)) {
    if (!isBefore(reach, batch.to)) continue;
    if (isBefore(reach, batch.from) || ![walk.apiVersion, ''].includes(batch.apiVersion)) {
      if (skipped++ === 0) nextBaseline = (await firstOf(baselinesAfter(table, id, reach)))?.version;
      if (skipped > LOOKAHEAD || (nextBaseline !== undefined && !isBefore(batch.from, nextBaseline))) return;
      continue;
    }
    skipped = 0;
    rememberLink(table, id, walk.apiVersion, { after: reach, batch });
    yield { after: reach, batch };
    reach = batch.to;
    if (done()) return;
  }
}

// The batch that holds `upTo` ends above it, and is fetched apart so that a read does not pay for all that follows.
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

/** One change, by an object's key and version, without reading the log around it. */
export async function changeAt(table: Table, id: StreamId, key: string, version: Version): Promise<Change | undefined> {
  let looked = 0;
  for await (const item of table.query({ pk: streamPartition('log', id), from: padVersion(version), pageSize: 1 })) {
    const batch = toBatch(item);
    const changes = isBefore(batch.from, version) ? await changesIn(table, id, batch) : [];
    const change = changes.find((one) => one.version === version && one.key === key);
    if (change !== undefined || ++looked === MAX_OVERLAPS) return change;
  }
  return undefined;
}

/** The latest time at which a batch, a sealed quiet range included, saw the stream at `version`. */
export async function lastSeenAt(table: Table, id: StreamId, version: Version): Promise<number> {
  let time = 0;
  const query = { pk: streamPartition('log', id), prefix: `${padVersion(version)}#`, only: ['time'] };
  for await (const item of table.query(query)) time = Math.max(time, Number(item['time']));
  return time;
}
