import { createHash } from 'node:crypto';
import * as v from 'valibot';
import { compress, decompress } from './format.ts';

/** In base64, a part is just under four of the 64 KB units by which EventBridge and SQS bill. */
export const PART_BYTES = 190_000;
export const MAX_PARTS = 999;

/**
 * Names immutable bytes of any size. With its owner, `version` and `hash` are the blob's id: two writers' parts
 * never mix, and bytes written again for a later version are another blob, safe from the deletion of the first.
 */
export const BlobRefSchema = v.object({
  /** What the blob was written for. An owner's blobs sort by it. */
  version: v.pipe(v.string(), v.regex(/^[\w.-]{1,80}$/)),
  hash: v.pipe(v.string(), v.regex(/^[0-9a-f]{32}$/)),
  /** As stored, that is, compressed. */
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

export function openBlob({ ref, stored }: Blob): Buffer {
  if (hashOf(stored) !== ref.hash) throw new Error(`the blob ${blobId(ref)} is damaged: its hash does not match`);
  return decompress(stored);
}
