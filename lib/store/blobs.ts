import { createHash } from 'node:crypto';
import * as v from 'valibot';
import { collect } from '../common/streams.ts';
import { checkFormat, CODEC, compress, decompress, FORMAT } from '../wire/format.ts';
import type { Item, Table } from './table.ts';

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

export class MissingBlob extends Error {}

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

export function blobPartition(owner: string): string {
  return `blob#${owner}`;
}

export function blobId(ref: BlobRef): string {
  return `${ref.version}#${ref.hash}`;
}

/** The id of the blob that an item in a blob partition is a part of. */
export function blobIdOf(part: Item): string {
  return part.sk.slice(0, part.sk.lastIndexOf('#'));
}

function partKey(ref: BlobRef, n: number): string {
  return `${blobId(ref)}#${String(n).padStart(3, '0')}`;
}

export async function putPart(table: Table, owner: string, ref: BlobRef, n: number, bytes: Buffer): Promise<void> {
  await table.put({ pk: blobPartition(owner), sk: partKey(ref, n), format: FORMAT, codec: CODEC, bytes });
}

export async function putBlob(table: Table, owner: string, blob: Blob): Promise<BlobRef> {
  for (const [n, bytes] of partsOf(blob).entries()) await putPart(table, owner, blob.ref, n, bytes);
  return blob.ref;
}

/** The raw bytes. Throws `MissingBlob` unless every part is there. */
export async function getBlob(table: Table, owner: string, ref: BlobRef): Promise<Buffer> {
  const parts = await collect(table.query({ pk: blobPartition(owner), prefix: `${blobId(ref)}#` }));
  const what = `the blob ${owner} ${blobId(ref)}`;
  if (parts.length < partCount(ref)) throw new MissingBlob(`${what} has ${parts.length} of ${partCount(ref)} parts`);
  for (const part of parts) checkFormat(part['format'], what);
  return openBlob({ ref, stored: Buffer.concat(parts.map((part) => part['bytes']).filter((x) => Buffer.isBuffer(x))) });
}

export function openBlob({ ref, stored }: Blob): Buffer {
  if (hashOf(stored) !== ref.hash) throw new Error(`the blob ${blobId(ref)} is damaged: its hash does not match`);
  return decompress(stored);
}

/** Whether every part of these blobs, all written for `version`, is stored. */
export async function hasBlobs(table: Table, owner: string, version: string, refs: BlobRef[]): Promise<boolean> {
  const missing = new Set(refs.flatMap((ref) => Array.from({ length: partCount(ref) }, (_, n) => partKey(ref, n))));
  if (missing.size === 0) return true;
  for await (const { sk } of table.query({ pk: blobPartition(owner), prefix: `${version}#`, only: [] })) {
    missing.delete(sk);
  }
  return missing.size === 0;
}

export async function deleteBlob(table: Table, owner: string, ref: BlobRef): Promise<void> {
  const pk = blobPartition(owner);
  await table.deleteMany(Array.from({ length: partCount(ref) }, (_, n) => ({ pk, sk: partKey(ref, n) })));
}
