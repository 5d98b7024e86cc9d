// One object's changes, newest first. Trails say where they are, so its neighbours' are read only since the last snapshot.
import { pMapIterable } from 'p-map';
import { StatusError } from '../common/errors.ts';
import { collect } from '../common/streams.ts';
import type { GapItem } from '../contract/changes.ts';
import { readKeyIndex } from '../history/model/key-index.ts';
import { changeAt, changesIn, walkLog } from '../history/model/log.ts';
import { baselinesAfter, requireSnapshot, type Snapshot } from '../history/model/snapshots.ts';
import type { Stream } from '../history/model/streams.ts';
import { gapBefore } from '../history/read/gaps.ts';
import { snapshotEntry } from '../history/read/view.ts';
import { apiVersionOf } from '../kube/resource.ts';
import { isBefore, versionBefore, type Version } from '../kube/version.ts';
import type { Table } from '../store/table.ts';
import type { Change, Entry } from '../wire/entries.ts';
import { requireView } from './between.ts';
import { endOf, type LoadedEpoch } from './epochs.ts';
import { compareOrder, type Order } from './position.ts';
import { costOf, stateOf, type TimelineStep } from './steps.ts';

/** Each version is a request of its own, however small. */
const LOOKUP_COST = 32 * 2 ** 10;

/** At one version, a change in the log is the earliest, then the gap, then what differed after the gap. */
const [IN_LOG, GAP, AT_BASELINE] = ['1', '2', '3'];

function orderOf({ id }: Stream, version: Version, key: string): Order {
  return { time: 0, epoch: id.epoch, version, resource: '', key };
}

export async function* objectHistory(
  table: Table,
  eras: readonly LoadedEpoch[],
  resource: string,
  key: string,
  before: Order | undefined,
): AsyncGenerator<TimelineStep> {
  const isOlder = ({ order }: TimelineStep): boolean => before === undefined || compareOrder(order, before) < 0;
  for (const [i, era] of [...eras.entries()].reverse()) {
    const stream = era.streams.find(({ id }) => id.resource === resource);
    if (stream === undefined || (before !== undefined && before.epoch < stream.id.epoch)) continue;
    const top =
      before?.epoch === stream.id.epoch && isBefore(before.version, stream.logEnd) ? before.version : stream.logEnd;
    for await (const step of historyIn(table, stream, key, top)) if (isOlder(step)) yield step;
    const previous = eras[i - 1];
    if (previous === undefined) continue;
    const item: GapItem = { type: 'gap', time: endOf(previous), until: stream.floorTime, reason: 'new epoch' };
    yield* [{ order: orderOf(stream, stream.floor, GAP), cost: 0, item }].filter(isOlder);
  }
}

async function* historyIn(table: Table, stream: Stream, key: string, top: Version): AsyncGenerator<TimelineStep> {
  const { id, floor } = stream;
  const baselines = (await collect(baselinesAfter(table, id, floor))).map(({ version }) => version);
  let upTo = top;
  for (const version of [floor, ...baselines].filter((one) => !isBefore(top, one)).reverse()) {
    const start = await requireSnapshot(table, id, version);
    const entry = await snapshotEntry(table, id, start, key);
    yield* segment(table, stream, key, { start, entry, upTo });
    const atStart = {
      type: 'transition',
      stream,
      key,
      time: start.time,
      version,
      after: stateOf(entry, start.shape),
    } as const;
    const order = orderOf(stream, version, AT_BASELINE);
    if (version === floor) return yield { order, cost: 0, item: entry && atStart };

    const gap = await gapBefore(table, stream, start);
    upTo = gap?.from.version ?? version;
    if (gap === undefined) continue;
    const view = await requireView(table, stream, upTo);
    const was = await view.get(key);
    const item = {
      ...atStart,
      beforeVersion: upTo,
      before: stateOf(was, view.apiResource),
      summarises: 'gap',
    } as const;
    yield { order, cost: LOOKUP_COST, item: was?.version === entry?.version ? undefined : item };
    // An object with the same version on both sides was not touched, so nothing of it is lost.
    if (entry !== undefined && was?.version === entry.version) continue;
    const lost: GapItem = {
      type: 'gap',
      time: gap.from.time,
      until: start.time,
      resource: id.resource,
      reason: 'watch expired',
    };
    yield { order: orderOf(stream, version, GAP), cost: 0, item: lost };
  }
}

/** A baseline, or the floor, with the object as it has it, and the log from there to `upTo`. */
interface HistorySpan {
  start: Snapshot;
  entry: Entry | undefined;
  upTo: Version;
}

async function* segment(table: Table, stream: Stream, key: string, part: HistorySpan): AsyncGenerator<TimelineStep> {
  const { shape } = part.start;
  const read = async (version: Version): Promise<Change> => {
    const change = await changeAt(table, stream.id, key, version);
    if (change === undefined) throw new StatusError(`version ${version} of ${key} is no longer kept`, 410);
    return change;
  };
  const stepOf = (change: Change, earlier: Entry | undefined): TimelineStep => {
    const { time, version, type } = change;
    const before = stateOf(type === 'ADDED' ? undefined : earlier, shape);
    const after = stateOf(type === 'DELETED' ? undefined : change, shape);
    const item = {
      type: 'transition',
      stream,
      key,
      time,
      version,
      beforeVersion: versionBefore(version),
      before,
      after,
    } as const;
    return { order: orderOf(stream, version, IN_LOG), cost: LOOKUP_COST + costOf([change, earlier]), item };
  };
  let later: Change | undefined;
  for await (const change of pMapIterable(versionsIn(table, stream, key, part), read, { concurrency: 4 })) {
    if (later !== undefined) yield stepOf(later, change);
    later = change;
  }
  if (later !== undefined) yield stepOf(later, part.entry);
}

/** Newest first, each once: from the log since the last snapshot, that snapshot's page, and the stored trails. */
async function* versionsIn(
  table: Table,
  { id }: Stream,
  key: string,
  { start, upTo }: HistorySpan,
): AsyncGenerator<Version> {
  // Where the log runs into the next baseline, that baseline knows nothing of the versions before it.
  const last = upTo === start.version ? start : await requireSnapshot(table, id, versionBefore(upTo));
  async function* trails(): AsyncGenerator<Version[]> {
    const recent: Version[] = [];
    for await (const link of walkLog(table, id, { apiVersion: apiVersionOf(last.shape), after: last.version, upTo })) {
      const changes = await changesIn(table, id, link.batch, link.after, upTo);
      recent.push(...changes.filter((change) => change.key === key).map(({ version }) => version));
    }
    yield recent;
    if (last.version === start.version) return;
    yield (await snapshotEntry(table, id, last, key))?.trail ?? [];
    yield* readKeyIndex(table, id, key, last.version);
  }
  let ceiling = upTo;
  for await (const trail of trails()) {
    for (const version of trail.toReversed()) {
      if (!isBefore(start.version, version)) return;
      if (isBefore(ceiling, version)) continue;
      ceiling = versionBefore(version);
      yield version;
    }
  }
}
