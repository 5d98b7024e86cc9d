// Makes a snapshot from its parent and the changes since. It rewrites only the pages that changed.
import pMap from 'p-map';
import type { Version } from '../../kube/version.ts';
import { putBlob } from '../../store/blobs.ts';
import type { Item, Table } from '../../store/table.ts';
import { storedBytes } from '../../wire/blob.ts';
import { compareKeys, cutPages, type Change, type PageEntry } from '../../wire/entries.ts';
import { makeIndex, makePage } from '../../wire/pages.ts';
import { getFromBucket, nameInBucket } from '../model/bucket.ts';
import type { HeadId } from '../model/head.ts';
import { MAX_VERSIONS_IN_PAGE, keyIndexItems } from '../model/key-index.ts';
import { streamName } from '../model/keys.ts';
import {
  putSnapshot,
  readPageOnce,
  readSnapshotIndex,
  sizeOfPages,
  type Point,
  type Snapshot,
  type StoredPage,
} from '../model/snapshots.ts';
import { Packer } from './packer.ts';

/** An object's changes since the last snapshot. */
export interface ObjectChanges {
  last: Change;
  versions: Version[];
}

/** A run of neighbouring pages that are rewritten together, so that pages which have shrunk merge. */
interface PageRun {
  pages: StoredPage[];
  touched: ObjectChanges[];
}

const MAX_PAGES_PER_RUN = 4;

/** Each change goes to the first page that ends at or after its key, or else to the last. */
function planRuns(pages: readonly StoredPage[], touched: Iterable<ObjectChanges>): PageRun[] {
  const sorted = [...touched].sort((a, b) => compareKeys(a.last.key, b.last.key));
  if (pages.length === 0) return [{ pages: [], touched: sorted }];
  const runs: PageRun[] = [];
  let next = 0;
  for (const page of pages) {
    const start = next;
    const belongs = (key: string): boolean => page === pages.at(-1) || compareKeys(key, page.last) <= 0;
    for (let one; (one = sorted[next]) && belongs(one.last.key);) next++;
    const own = sorted.slice(start, next);
    const previous = runs.at(-1);
    if (own.length > 0 && previous?.touched.length && previous.pages.length < MAX_PAGES_PER_RUN) {
      runs[runs.length - 1] = { pages: [...previous.pages, page], touched: [...previous.touched, ...own] };
    } else {
      runs.push({ pages: [page], touched: own });
    }
  }
  return runs;
}

export async function writeSnapshot(
  table: Table,
  id: HeadId,
  parent: Snapshot,
  touched: Map<string, ObjectChanges>,
  at: Point,
): Promise<Snapshot> {
  const runs = planRuns(await readSnapshotIndex(table, id, parent), touched.values());
  const changed = runs.filter((run) => run.touched.length > 0);
  const unchanged = runs.flatMap((run) => (run.touched.length > 0 ? [] : run.pages));
  const packer = new Packer(table, id, at.version);
  const rewrite = async (run: PageRun): Promise<void> => {
    const made = await pMap(cutPages(await applyChanges(table, id, run)), (some) => makePage(at.version, some), {
      concurrency: 2,
    });
    for (const { page, blob } of made) await packer.add(page, blob.stored);
  };
  await pMap(changed, rewrite, { concurrency: 2 });
  const replaced = changed.flatMap((run) => run.pages);
  const kept = await moveOutOfBrokenPacks(table, id, { unchanged, replaced }, new Packer(table, id, at.version));
  const pages = [...kept, ...(await packer.finish())].sort((a, b) => compareKeys(a.first, b.first));

  const index = await putBlob(table, streamName(id), makeIndex(at.version, pages));
  const hasPacks = pages.some(({ pack }) => pack !== undefined) || undefined;
  const { version, shape } = parent;
  return putSnapshot(table, id, { ...at, parent: version, shape, index, bytes: sizeOfPages(pages), hasPacks });
}

/**
 * Returns the unchanged pages, after copying those whose pack also has a replaced page. A pack can only be deleted
 * whole, so otherwise a page that never changes would keep its old neighbours past their retention. The copies are
 * packed apart from the rewritten pages, which are the likeliest to change again.
 *
 *   parent:      pack 1 = A B C   pack 2 = D E
 *   B changes:   pack 3 = B'      pack 4 = A C     pack 2 = D E       pack 1 goes when the parent does
 */
async function moveOutOfBrokenPacks(
  table: Table,
  id: HeadId,
  { unchanged, replaced }: Record<'unchanged' | 'replaced', StoredPage[]>,
  packer: Packer,
): Promise<StoredPage[]> {
  const packOf = ({ pack }: StoredPage): string | undefined => pack && nameInBucket(pack.ref);
  const broken = new Set(replaced.flatMap((page) => packOf(page) ?? []));
  for (const name of broken) {
    let bytes: Buffer | undefined;
    for (const { pack, ...page } of unchanged.filter((one) => packOf(one) === name)) {
      if (pack === undefined) continue;
      if (id.purged !== undefined) {
        // The stored bytes may hold a purged value, or the pack may have been erased.
        const copy = await makePage(page.ref.version, await readPageOnce(table, id, { ...page, pack }));
        await packer.add(copy.page, copy.blob.stored);
        continue;
      }
      bytes ??= storedBytes({ ref: pack.ref, stored: await getFromBucket(table.bucket, 'packs', id, pack.ref) });
      await packer.add(page, bytes.subarray(pack.offset, pack.offset + page.ref.size));
    }
  }
  return [...unchanged.filter((page) => !broken.has(packOf(page) ?? '')), ...(await packer.finish())];
}

/** Returns the run's entries after its changes, in key order, and writes the key index items that this calls for. */
async function applyChanges(table: Table, id: HeadId, run: PageRun): Promise<PageEntry[]> {
  // These pages are about to be replaced, so they are not worth a place in the cache.
  const before = await Promise.all(run.pages.map((page) => readPageOnce(table, id, page)));
  const entries = new Map<string, PageEntry>(before.flat().map((entry) => [entry.key, entry]));
  const indexItems: Item[] = [];
  for (const { last, versions } of run.touched) {
    const unindexed = [...(entries.get(last.key)?.unindexedVersions ?? []), ...versions];
    // The versions move from the page to the key index if there are too many, or if the object leaves the page.
    const spills = last.type === 'DELETED' || unindexed.length > MAX_VERSIONS_IN_PAGE;
    if (spills) indexItems.push(...keyIndexItems(id, last.key, unindexed));
    if (last.type === 'DELETED') entries.delete(last.key);
    else entries.set(last.key, { ...last, unindexedVersions: spills ? [] : unindexed });
  }
  await table.putMany(indexItems);
  return [...entries.values()].sort((a, b) => compareKeys(a.key, b.key));
}
