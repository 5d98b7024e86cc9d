// A blob that holds a purged value is not edited, and neither is anything that points to it. A copy without the value
// is stored under the blob's id, and the blob is then deleted. Whoever misses a blob reads its replacement. So a warm
// cache, a running read and a snapshot that is being written from old pages all stay right.
//
//   blob#<stream>#erased   <version>#<hash>#<purged>#<size>#<hash of the copy>#<part>
//
// `purged` counts the purges that were applied. Of several whole copies the highest is read.
import { getBlob, blobPartition, MissingBlob, putBlob } from '../../store/blobs.ts';
import type { Key, Query, Table } from '../../store/table.ts';
import { blobId, blobOf, partCount, type BlobRef } from '../../wire/blob.ts';
import { streamName, type StreamId } from './keys.ts';

export interface Replacement {
  /** The id of the blob that it replaces. */
  of: string;
  purged: number;
  ref: BlobRef;
  /** The parts that are stored. A crash may have left some out. */
  parts: Key[];
}

/** A later purge can replace a replacement between the two requests of a read. */
const ATTEMPTS = 3;

function ownerOf(id: StreamId): string {
  return `${streamName(id)}#erased`;
}

export function replacementsPartition(id: StreamId): string {
  return blobPartition(ownerOf(id));
}

export function replacedIdOf({ sk }: Key): string {
  return sk.split('#', 2).join('#');
}

export async function putReplacement(
  table: Table,
  id: StreamId,
  of: string,
  purged: number,
  stored: Buffer,
): Promise<void> {
  await putBlob(table, ownerOf(id), blobOf(`${of}#${String(purged).padStart(6, '0')}#${stored.length}`, stored));
}

/** Yields the copies of one blob at a time, the oldest first. */
export async function* listReplacements(
  table: Table,
  id: StreamId,
  range: Pick<Query, 'prefix' | 'from'>,
): AsyncGenerator<Replacement[]> {
  let copies: Replacement[] = [];
  for await (const part of table.query({ pk: replacementsPartition(id), ...range, only: [] })) {
    const [, , purged, size, hash = ''] = part.sk.split('#');
    const of = replacedIdOf(part);
    const ref = { version: `${of}#${purged}#${size}`, hash, size: Number(size) };
    if (copies.length > 0 && copies[0]?.of !== of) {
      yield copies;
      copies = [];
    }
    const last = copies.at(-1);
    if (last !== undefined && blobId(last.ref) === blobId(ref)) last.parts.push(part);
    else copies.push({ of, purged: Number(purged), ref, parts: [part] });
  }
  if (copies.length > 0) yield copies;
}

export function newestWhole(copies: readonly Replacement[]): Replacement | undefined {
  return copies.findLast(({ ref, parts }) => parts.length === partCount(ref));
}

export async function findReplacement(table: Table, id: StreamId, of: string): Promise<Replacement | undefined> {
  for await (const copies of listReplacements(table, id, { prefix: `${of}#` })) return newestWhole(copies);
  return undefined;
}

export function openReplacement(table: Table, id: StreamId, { ref }: Replacement): Promise<Buffer> {
  return getBlob(table, ownerOf(id), ref);
}

/** Returns the uncompressed bytes that `open` gives, or those of the blob's replacement if it is missing. */
export async function openOrReplacement(
  table: Table,
  id: StreamId,
  ref: BlobRef,
  open: () => Promise<Buffer>,
): Promise<Buffer> {
  for (let attempt = 0, next = open; ; attempt++) {
    try {
      return await next();
    } catch (error) {
      const mayBeReplaced = error instanceof MissingBlob && attempt < ATTEMPTS;
      const replacement = mayBeReplaced ? await findReplacement(table, id, blobId(ref)) : undefined;
      if (replacement === undefined) throw error;
      next = () => openReplacement(table, id, replacement);
    }
  }
}
