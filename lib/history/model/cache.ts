import { Cache } from '../../common/cache.ts';
import { getBlob } from '../../store/blobs.ts';
import type { Table } from '../../store/table.ts';
import { blobId, openBlob, type BlobRef } from '../../wire/blob.ts';
import { streamName, type StreamId } from './keys.ts';

export const CACHE_BYTES = 128 * 2 ** 20;
/** The approximate memory that a decoded entry needs in addition to its body. */
const ROW_BYTES = 500;

/** The approximate memory that an ApiResource or a Snapshot needs. */
export const SMALL_BYTES = 2000;

// The cache is never invalidated, so it holds only immutable values, such as blobs by their hash and the batch that
// follows a version. (The one exception is `retime` in write/clock-return.ts, which clears it.)
const caches = new WeakMap<Table, Cache<object>>();

export function cacheOf(table: Table): Cache<object> {
  const cache = caches.get(table) ?? new Cache(CACHE_BYTES);
  caches.set(table, cache);
  return cache;
}

/** Estimates the memory that the entries of one blob need in the cache. */
export function cachedSize(entries: readonly { body: Buffer }[]): number {
  return entries.reduce((sum, { body }) => sum + body.length + ROW_BYTES, 0);
}

/** Reads and decodes a blob through the cache. `stored` holds the blob's bytes if they were inline in an item. */
export async function cachedRows<Row>(
  table: Table,
  id: StreamId,
  blob: { ref: BlobRef; stored?: Buffer },
  decode: (raw: Buffer) => Row[],
): Promise<Row[]> {
  const { ref, stored } = blob;
  return cacheOf(table).read(`${streamName(id)}#${blobId(ref)}`, async () => {
    const raw = stored === undefined ? await getBlob(table, streamName(id), ref) : openBlob({ ref, stored });
    const rows = decode(raw);
    return { value: rows, size: raw.buffer.byteLength + ROW_BYTES * (rows.length + 1) };
  }) as Promise<Row[]>;
}
