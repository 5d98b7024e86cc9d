import { padVersion, type Version } from '../kube/version.ts';
import { blobOf, makeBlob, type Blob } from './blob.ts';
import { packPage, type PageEntry } from './entries.ts';
import { compressAsync } from './format.ts';
import type { PageRef } from './messages.ts';

export async function makePage(
  version: Version,
  entries: readonly PageEntry[],
): Promise<{ page: PageRef; blob: Blob }> {
  const raw = packPage(entries);
  const blob = blobOf(padVersion(version), await compressAsync(raw));
  const [first = '', last = ''] = [entries[0]?.key, entries.at(-1)?.key];
  return { page: { first, last, count: entries.length, ref: blob.ref, rawSize: raw.length }, blob };
}

export function makeIndex(version: Version, pages: readonly PageRef[]): Blob {
  return makeBlob(padVersion(version), Buffer.from(JSON.stringify(pages)));
}
