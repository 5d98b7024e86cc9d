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
interface Touched {
  last: Change;
  versions: Version[];
}

export interface Compaction {
  /** Also write a snapshot of a log that is still short, so that retention can free it. */
  force: boolean;
  /** Asked after each snapshot. */
  hasTime: () => boolean;
}

/** Writes a snapshot wherever the log has outgrown the one before. Returns how many it wrote. */
export async function compactStream(table: Table, head: Head, { force, hasTime }: Compaction): Promise<number> {
  const { id } = head;
  let snapshot = await snapshotAt(table, id, head.logEnd);
  if (snapshot === undefined) return 0;
  let touched = new Map<string, Touched>();
  let at: Point = snapshot;
  let weight = 0;
  let written = 0;

  const walk = { apiVersion: apiVersionOf(snapshot.shape), after: snapshot.version, upTo: head.logEnd };
  for await (const { batch, after } of walkLog(table, id, walk)) {
    for (const last of await changesIn(table, id, batch, after, head.logEnd)) {
      const versions = touched.get(last.key)?.versions ?? [];
      versions.push(last.version);
      touched.set(last.key, { last, versions });
      at = { version: last.version, time: Math.max(at.time, last.time) };
    }
    weight += batch.weight;
    if (weight < snapshotThreshold(snapshot.bytes) || touched.size === 0) continue;
    snapshot = await writeSnapshot(table, id, snapshot, touched, at);
    [touched, weight, written] = [new Map(), 0, written + 1];
    // The head still says that a snapshot is due, so the work will be taken up again.
    if (!hasTime()) return written;
  }
  if (force && touched.size > 0) {
    snapshot = await writeSnapshot(table, id, snapshot, touched, at);
    [weight, written] = [0, written + 1];
  }
  const compactAt = head.weight + Math.max(1, snapshotThreshold(snapshot.bytes) - weight);
  // A newer baseline has set its own mark.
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
  touched: Touched[];
}

const MAX_PAGES_PER_RUN = 4;

/** Each change goes to the first page that ends at or after its key, or else to the last. */
function planRuns(pages: readonly PageRef[], touched: Iterable<Touched>): PageRun[] {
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
  touched: Map<string, Touched>,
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
  const trails: Item[] = [];
  for (const { last, versions } of run.touched) {
    const trail = [...(entries.get(last.key)?.trail ?? []), ...versions];
    const spills = last.type === 'DELETED' || trail.length > MAX_VERSIONS_IN_PAGE;
    if (spills) trails.push(...keyIndexItems(id, last.key, trail));
    if (last.type === 'DELETED') entries.delete(last.key);
    else entries.set(last.key, { ...last, trail: spills ? [] : trail });
  }
  await table.putMany(trails);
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
