// A stream's large blobs are in the bucket: the bodies of batches, and packs of pages. Like those in the table, they are
// named by version first, so that retention finds the old ones by their names.
//
//   batches/<hash of the stream's name>/<version>-<hash of the bytes>
import type { HasTime } from '../../common/deadline.ts';
import { MissingBlob } from '../../store/blobs.ts';
import { MAX_KEYS_PER_DELETE, type Bucket, type ByteRange } from '../../store/bucket.ts';
import { hashOf, type Blob, type BlobRef } from '../../wire/blob.ts';
import { streamName, type StreamId } from './keys.ts';

/** Each has its own prefix, because `ingest` may write only batches, and `compact` only packs. */
const BUCKET_KINDS = ['batches', 'packs'] as const;
export type BucketKind = (typeof BUCKET_KINDS)[number];

// The name is hashed because it can be too long for a folder, and because macOS would take `Prod` for `prod`.
export function folderOf(kind: BucketKind, id: StreamId): string {
  return `${kind}/${hashOf(Buffer.from(streamName(id)))}`;
}

export function nameInBucket({ version, hash }: BlobRef): string {
  return `${version}-${hash}`;
}

export async function putInBucket(bucket: Bucket, kind: BucketKind, id: StreamId, blob: Blob): Promise<void> {
  await bucket.put(`${folderOf(kind, id)}/${nameInBucket(blob.ref)}`, blob.stored);
}

/** Returns the stored bytes, which the caller must check against their hash. */
export async function getFromBucket(
  bucket: Bucket,
  kind: BucketKind,
  id: StreamId,
  ref: BlobRef,
  range?: ByteRange,
): Promise<Buffer> {
  const key = `${folderOf(kind, id)}/${nameInBucket(ref)}`;
  const stored = await bucket.get(key, range);
  if (stored === undefined) throw new MissingBlob(`the bucket has no ${key}, which ${streamName(id)} needs`);
  return stored;
}

export interface BucketSweep {
  /** Only what was written for an earlier version than this padded one is deleted. Without it, everything is. */
  below?: string;
  /** An earlier sweep left no batch below this padded version. S3 is slow to list past what was deleted lately. */
  sweptTo?: string;
  /** The names of the packs to spare. */
  needed?: ReadonlySet<string>;
}

/** Deletes a stream's blobs until the time is up. A later call starts over, and finds only what is left. */
export async function sweepBucket(
  bucket: Bucket,
  id: StreamId,
  { below, sweptTo, needed }: BucketSweep,
  hasTime: HasTime,
): Promise<{ count: number; isDone: boolean }> {
  let count = 0;
  for (const kind of BUCKET_KINDS) {
    const folder = folderOf(kind, id);
    const keys: string[] = [];
    for await (const name of bucket.list(folder, below, kind === 'batches' ? sweptTo : undefined)) {
      if (needed?.has(name)) continue;
      if (keys.length === MAX_KEYS_PER_DELETE) {
        await bucket.deleteMany(keys.splice(0));
        if (!hasTime()) return { count, isDone: false };
      }
      keys.push(`${folder}/${name}`);
      count++;
    }
    await bucket.deleteMany(keys);
  }
  return { count, isDone: true };
}
