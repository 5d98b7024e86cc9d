// A blob is an immutable value that can be larger than one item. It is stored as numbered parts in its owner's
// partition.
import { collect } from '../common/streams.ts';
import { blobId, openBlob, partCount, partsOf, type Blob, type BlobRef } from '../wire/blob.ts';
import { checkFormat, CODEC, FORMAT } from '../wire/format.ts';
import type { Item, Table } from './table.ts';

export class MissingBlob extends Error {}

export function blobPartition(owner: string): string {
  return `blob#${owner}`;
}

/** Returns the id of the blob that a part belongs to. */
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

/** Returns the uncompressed bytes. Throws `MissingBlob` unless every part is there. */
export async function getBlob(table: Table, owner: string, ref: BlobRef, rawSize?: number): Promise<Buffer> {
  const parts = await collect(table.query({ pk: blobPartition(owner), prefix: `${blobId(ref)}#` }));
  const what = `the blob ${owner} ${blobId(ref)}`;
  if (parts.length < partCount(ref)) throw new MissingBlob(`${what} has ${parts.length} of ${partCount(ref)} parts`);
  for (const part of parts) checkFormat(part['format'], what);
  return openBlob(
    { ref, stored: Buffer.concat(parts.map((part) => part['bytes']).filter((x) => Buffer.isBuffer(x))) },
    rawSize,
  );
}

/** Says whether every part of these blobs is stored. All of the blobs must have been written for `version`. */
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
