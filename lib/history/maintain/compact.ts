// history/maintain keeps reads cheap and storage bounded. This file folds the log into snapshots, retention.ts deletes
// old versions, and purge.ts deletes whole streams and epochs. workers/compact.ts calls all three. It may import
// history/model, common, kube, wire and store.
import pMap from 'p-map';
import { apiVersionOf } from '../../kube/resource.ts';
import { padVersion, type Version } from '../../kube/version.ts';
import { putBlob } from '../../store/blobs.ts';
import type { Item, Table } from '../../store/table.ts';
import { compareKeys, cutPages, type Change, type PageEntry } from '../../wire/entries.ts';
import type { PageRef } from '../../wire/messages.ts';
import { makeIndex, makePage } from '../../wire/pages.ts';
import { headKey, type Head } from '../model/head.ts';
import { MAX_VERSIONS_IN_PAGE, keyIndexItems } from '../model/key-index.ts';
import { streamName, type StreamId } from '../model/keys.ts';
import { snapshotThreshold } from '../model/log-size.ts';
import { changesIn, walkLog } from '../model/log.ts';
import {
  putSnapshot,
  readSnapshotIndex,
  readPage,
  sizeOfPages,
  snapshotAt,
  type Point,
  type Snapshot,
} from '../model/snapshots.ts';

/** An object's changes since the last snapshot. */
interface ObjectChanges {
  last: Change;
  versions: Version[];
}

export interface CompactionOptions {
  /** Write a snapshot even if the log is still short, so that retention can later delete that log. */
  force: boolean;
  /** This is checked after each snapshot. */
  hasTime: () => boolean;
}

/** Writes a snapshot each time the log since the last one reaches `snapshotThreshold`. Returns how many it wrote. */
export async function compactStream(table: Table, head: Head, { force, hasTime }: CompactionOptions): Promise<number> {
  const { id } = head;
  let snapshot = await snapshotAt(table, id, head.logEnd);
  if (snapshot === undefined) return 0;
  let touched = new Map<string, ObjectChanges>();
  let at: Point = snapshot;
  let logBytes = 0;
  let written = 0;

  const walk = { apiVersion: apiVersionOf(snapshot.shape), after: snapshot.version, upTo: head.logEnd };
  for await (const { batch, after } of walkLog(table, id, walk)) {
    for (const last of await changesIn(table, id, batch, after, head.logEnd)) {
      const versions = touched.get(last.key)?.versions ?? [];
      versions.push(last.version);
      touched.set(last.key, { last, versions });
      at = { version: last.version, time: Math.max(at.time, last.time) };
    }
    logBytes += batch.weight;
    if (logBytes < snapshotThreshold(snapshot.bytes) || touched.size === 0) continue;
    snapshot = await writeSnapshot(table, id, snapshot, touched, at);
    [touched, logBytes, written] = [new Map(), 0, written + 1];
    // `compactAt` has not moved, so `sync` queues the stream again.
    if (!hasTime()) return written;
  }
  if (force && touched.size > 0) {
    snapshot = await writeSnapshot(table, id, snapshot, touched, at);
    [logBytes, written] = [0, written + 1];
  }
  const compactAt = head.weight + Math.max(1, snapshotThreshold(snapshot.bytes) - logBytes);
  // If a newer baseline has arrived, it has set its own `compactAt`, which must not be overwritten.
  await table.update(
    headKey(id),
    { set: { compactAt, snapshotBytes: snapshot.bytes } },
    { equals: ['baseline', padVersion(head.baseline)] },
  );
  return written;
}

/** A run of neighbouring pages that are rewritten together, so that pages which have shrunk merge. */
interface PageRun {
  pages: PageRef[];
  touched: ObjectChanges[];
}

const MAX_PAGES_PER_RUN = 4;

/** Each change goes to the first page that ends at or after its key, or else to the last. */
function planRuns(pages: readonly PageRef[], touched: Iterable<ObjectChanges>): PageRun[] {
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

async function writeSnapshot(
  table: Table,
  id: StreamId,
  parent: Snapshot,
  touched: Map<string, ObjectChanges>,
  at: Point,
): Promise<Snapshot> {
  const runs = planRuns(await readSnapshotIndex(table, id, parent), touched.values());
  const rewritten = await pMap(runs, (run) => rewrite(table, id, run, at.version), { concurrency: 2 });
  const pages = rewritten.flat();
  const index = await putBlob(table, streamName(id), makeIndex(at.version, pages));
  const snapshot = { ...at, parent: parent.version, shape: parent.shape, index, bytes: sizeOfPages(pages) };
  return putSnapshot(table, id, snapshot);
}

async function rewrite(table: Table, id: StreamId, run: PageRun, version: Version): Promise<PageRef[]> {
  if (run.touched.length === 0) return run.pages;
  const before = await Promise.all(run.pages.map((page) => readPage(table, id, page)));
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
  const sorted = [...entries.values()].sort((a, b) => compareKeys(a.key, b.key));
  return pMap(
    cutPages(sorted),
    async (some) => {
      const { page, blob } = await makePage(version, some);
      await putBlob(table, streamName(id), blob);
      return page;
    },
    { concurrency: 2 },
  );
}
