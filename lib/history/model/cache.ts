import { Cache } from '../../common/cache.ts';
import type { Table } from '../../store/table.ts';
import { blobId, type BlobRef } from '../../wire/blob.ts';
import { streamName, type StreamId } from './keys.ts';

export const CACHE_BYTES = 128 * 2 ** 20;
/** The approximate memory that a decoded entry needs in addition to its body. */
const ROW_BYTES = 500;

/** The approximate memory that an ApiResource or a Snapshot needs. */
export const SMALL_BYTES = 2000;

// The cache is never invalidated, so it holds only immutable values, such as blobs by their hash and the batch that
// follows a version. (The one exception is `retime` in write/clock-return.ts, which clears it.) It can hold
// purged values, which mask.ts hides on their way out.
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

/** Decodes a blob through the cache. `load` gives its uncompressed bytes. */
export async function cachedRows<Row>(
  table: Table,
  id: StreamId,
  ref: BlobRef,
  load: () => Promise<Buffer>,
  decode: (raw: Buffer) => Row[],
): Promise<Row[]> {
  return cacheOf(table).read(`${streamName(id)}#${blobId(ref)}`, async () => {
    const raw = await load();
    const rows = decode(raw);
    return { value: rows, size: raw.buffer.byteLength + ROW_BYTES * (rows.length + 1) };
  }) as Promise<Row[]>;
}
