// Decides whether the blobs of a pending message may be pointed to.
import { getBlob, hasBlobs, MissingBlob } from '../../store/blobs.ts';
import type { Table } from '../../store/table.ts';
import { blobId, partCount, type BlobRef } from '../../wire/blob.ts';
import { editEntries } from '../../wire/entries.ts';
import { compressAsync } from '../../wire/format.ts';
import { readHead } from '../model/head.ts';
import { streamName, type StreamId } from '../model/keys.ts';
import { maskOf } from '../model/mask.ts';
import { listReplacements, newestWhole, putReplacement } from '../model/replacements.ts';

/**
 * Says whether every blob is stored whole, and will stay readable. All must have been written for `version`.
 *
 * After a purge, erasing deletes the parts of a blob that it found incomplete, and the last part may have come since.
 * So in a purged stream a blob of several parts first gets a replacement. The head is read after the parts: if it shows
 * no purge, then every pass finds the blob whole.
 */
export async function secureBlobs(table: Table, id: StreamId, version: string, refs: BlobRef[]): Promise<boolean> {
  const owner = streamName(id);
  const isWhole = await hasBlobs(table, owner, version, refs);
  const head = await readHead(table, id);
  if (head?.id.purged === undefined) return isWhole;

  const replaced = new Set<string | undefined>();
  for await (const copies of listReplacements(table, id, { prefix: `${version}#` }))
    replaced.add(newestWhole(copies)?.of);
  const originals = refs.filter((ref) => !replaced.has(blobId(ref)));
  if (!isWhole && !(await hasBlobs(table, owner, version, originals))) return false;
  const mask = await maskOf(table, head.id);
  try {
    for (const ref of originals.filter((one) => partCount(one) > 1)) {
      const raw = await getBlob(table, owner, ref);
      const stored = await compressAsync(editEntries(raw, (entries) => mask.apply(entries)) ?? raw);
      await putReplacement(table, id, blobId(ref), head.id.purged, stored);
    }
  } catch (error) {
    if (error instanceof MissingBlob) return false;
    throw error;
  }
  return true;
}
