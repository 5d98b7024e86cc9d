import { Cache } from '../../common/cache.ts';
import { getBlob } from '../../store/blobs.ts';
import type { Table } from '../../store/table.ts';
import { blobId, openBlob, type BlobRef } from '../../wire/blob.ts';
import { streamName, type StreamId } from './keys.ts';

export const CACHE_BYTES = 128 * 2 ** 20;
/** About what a decoded entry takes beside its body. */
const ROW_BYTES = 500;

/** About what a shape or a snapshot's record takes. */
export const SMALL_BYTES = 2000;

// Only what never changes is kept, such as blobs by their hash, and which batch follows a version.
const caches = new WeakMap<Table, Cache<object>>();

export function cacheOf(table: Table): Cache<object> {
  const cache = caches.get(table) ?? new Cache(CACHE_BYTES);
  caches.set(table, cache);
  return cache;
}

/** What entries that came from one blob take in the cache. */
export function cachedSize(entries: readonly { body: Buffer }[]): number {
  return entries.reduce((sum, { body }) => sum + body.length + ROW_BYTES, 0);
}

/** A blob's rows, decoded once. `stored` is the blob itself, where an item holds it inline. */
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
