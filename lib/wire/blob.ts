import { createHash } from 'node:crypto';
import * as v from 'valibot';
import { compress, decompressAsync } from './format.ts';

/** EventBridge and SQS bill in units of 64 KB. In base64, a part of this size is just under four units. */
export const PART_BYTES = 190_000;
export const MAX_PARTS = 999;

/**
 * Refers to immutable bytes of any size. A blob is identified by its owner, `version` and `hash`. The hash keeps two
 * writers' parts from mixing. The version makes the same bytes a different blob when they are written again later, so
 * deleting the earlier blob does not harm the later one.
 */
export const BlobRefSchema = v.object({
  /** The version that the blob was written for. An owner's blobs are sorted by it. */
  version: v.pipe(v.string(), v.regex(/^[\w.-]{1,80}$/)),
  hash: v.pipe(v.string(), v.regex(/^[0-9a-f]{32}$/)),
  /** The size in bytes after compression. */
  size: v.pipe(v.number(), v.integer(), v.minValue(1), v.maxValue(PART_BYTES * MAX_PARTS)),
});
export type BlobRef = v.InferOutput<typeof BlobRefSchema>;

export interface Blob {
  ref: BlobRef;
  stored: Buffer;
}

export function hashOf(bytes: Buffer): string {
  return createHash('sha256').update(bytes).digest('hex').slice(0, 32);
}

export function makeBlob(version: string, raw: Buffer, quality?: number): Blob {
  return blobOf(version, compress(raw, quality));
}

export function blobOf(version: string, stored: Buffer): Blob {
  return { ref: { version, hash: hashOf(stored), size: stored.length }, stored };
}

export function partCount(ref: BlobRef): number {
  return Math.ceil(ref.size / PART_BYTES);
}

export function partsOf({ ref, stored }: Blob): Buffer[] {
  return Array.from({ length: partCount(ref) }, (_, n) => stored.subarray(n * PART_BYTES, (n + 1) * PART_BYTES));
}

export function blobId(ref: BlobRef): string {
  return `${ref.version}#${ref.hash}`;
}

/** Returns the bytes as they are stored, once they are known to be whole. */
export function storedBytes({ ref, stored }: Blob): Buffer {
  if (hashOf(stored) !== ref.hash) throw new Error(`the blob ${blobId(ref)} is damaged: its hash does not match`);
  return stored;
}

export async function openBlob(blob: Blob, rawSize?: number): Promise<Buffer> {
  return decompressAsync(storedBytes(blob), rawSize);
}
