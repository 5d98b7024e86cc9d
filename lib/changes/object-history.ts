// Lists one object's changes, newest first. The key index gives their versions, so the changes of other objects are
// read only in the part of the log after the last snapshot.
import { pMapIterable } from 'p-map';
import { StatusError } from '../common/errors.ts';
import { collect } from '../common/streams.ts';
import type { GapItem } from '../contract/changes.ts';
import { readKeyIndex } from '../history/model/key-index.ts';
import { readLog } from '../history/model/log-reader.ts';
import { changeAt } from '../history/model/log.ts';
import { baselinesAfter, requireSnapshot, type Snapshot } from '../history/model/snapshots.ts';
import type { Stream } from '../history/model/streams.ts';
import { gapBefore } from '../history/read/gaps.ts';
import { requireView } from '../history/read/read.ts';
import { snapshotEntry } from '../history/read/view.ts';
import type { JsonObject } from '../kube/json.ts';
import { apiVersionOf } from '../kube/resource.ts';
import { isBefore, versionBefore, type Version } from '../kube/version.ts';
import type { Table } from '../store/table.ts';
import { objectOf, type Change, type Entry } from '../wire/entries.ts';
import type { ApiResource } from '../wire/messages.ts';
import { endOf, type LoadedEpoch } from './epochs.ts';
import { comparePositions, type TimelinePosition } from './position.ts';
import { costOf, stateOf, type TimelineStep, type Transition } from './steps.ts';

/** Each version takes a request of its own, so it adds this much to a page's cost however small it is. */
const LOOKUP_COST = 32 * 2 ** 10;

/**
 * These stand in for the key of a position, to order the items at one version: first a change in the log, then the gap,
 * then the end of an object of the other scope, then what differed after the gap.
 */
const [IN_LOG, GAP, OTHER_SCOPE, AT_BASELINE] = ['1', '2', '2a', '3'];

/** The object's key, which depends on the scope that its resource had at the time. */
type KeyIn = (apiResource: ApiResource) => string;

function positionOf({ id }: Stream, version: Version, key: string): TimelinePosition {
  return { time: 0, epoch: id.epoch, version, resource: '', key };
}

/** The position from which an object's history starts with its change at `version`. */
export function positionAbove(epoch: number, version: Version): TimelinePosition {
  return { time: 0, epoch, version, resource: '', key: `${AT_BASELINE}+` };
}

export async function* objectHistory(
  table: Table,
  epochs: readonly LoadedEpoch[],
  resource: string,
  keyIn: KeyIn,
  before: TimelinePosition | undefined,
): AsyncGenerator<TimelineStep> {
  const isOlder = ({ position }: TimelineStep): boolean =>
    before === undefined || comparePositions(position, before) < 0;
  for (const [i, loaded] of [...epochs.entries()].reverse()) {
    const stream = loaded.streams.find(({ id }) => id.resource === resource);
    if (stream === undefined || (before !== undefined && before.epoch < stream.id.epoch)) continue;
    const top =
      before?.epoch === stream.id.epoch && isBefore(before.version, stream.logEnd) ? before.version : stream.logEnd;
    for await (const step of historyIn(table, stream, keyIn, top)) if (isOlder(step)) yield step;
    const previous = epochs[i - 1];
    if (previous === undefined) continue;
    const item: GapItem = { type: 'gap', time: endOf(previous), until: stream.floorTime, reason: 'new epoch' };
    yield* [{ position: positionOf(stream, stream.floor, GAP), cost: 0, item }].filter(isOlder);
  }
}

/** The object's newest state in this stream, even if it was deleted afterwards. */
export async function lastStateOf(table: Table, stream: Stream, key: string): Promise<JsonObject | undefined> {
  for await (const { item } of historyIn(table, stream, () => key, stream.logEnd)) {
    const state = item?.type === 'transition' ? (item.after ?? item.before) : undefined;
    if (item !== undefined) return state && objectOf(state.entry, state.apiResource);
  }
  return undefined;
}

/** The object's newest change at or before a version. */
export async function lastChangeOf(
  table: Table,
  stream: Stream,
  key: string,
  upTo: Version,
): Promise<Transition | undefined> {
  const top = isBefore(upTo, stream.logEnd) ? upTo : stream.logEnd;
  for await (const { item } of historyIn(table, stream, () => key, top)) {
    if (item !== undefined) return item.type === 'transition' ? item : undefined;
  }
  return undefined;
}

async function* historyIn(table: Table, stream: Stream, keyIn: KeyIn, top: Version): AsyncGenerator<TimelineStep> {
  const { id, floor } = stream;
  const baselines = (await collect(baselinesAfter(table, id, floor))).map(({ version }) => version);
  let upTo = top;
  for (const version of [floor, ...baselines].filter((one) => !isBefore(top, one)).reverse()) {
    const start = await requireSnapshot(table, id, version);
    const key = keyIn(start.shape);
    const entry = await snapshotEntry(table, id, start, key);
    yield* stepsInSpan(table, stream, key, { start, entry, upTo });
    const atStart = {
      type: 'transition',
      stream,
      key,
      time: start.time,
      version,
      after: stateOf(entry, start.shape),
    } as const;
    const position = positionOf(stream, version, AT_BASELINE);
    if (version === floor) return yield { position, cost: 0, item: entry && atStart };

    const gap = await gapBefore(table, stream, start);
    upTo = gap?.from.version ?? version;
    if (gap === undefined) continue;
    const view = await requireView(table, stream, upTo);
    const earlierKey = keyIn(view.apiResource);
    const earlier = stateOf(await view.get(earlierKey), view.apiResource);
    const before = earlierKey === key ? earlier : undefined;
    const was = before?.entry;
    const item = { ...atStart, beforeVersion: upTo, before, summarises: 'gap', earliest: gap.from.time } as const;
    yield { position, cost: LOOKUP_COST, item: was?.version === entry?.version ? undefined : item };
    if (earlierKey !== key && earlier !== undefined) {
      const deleted = { ...item, key: earlierKey, before: earlier, after: undefined };
      yield { position: positionOf(stream, version, OTHER_SCOPE), cost: 0, item: deleted };
    }
    // An object with the same version on both sides of the gap did not change in it, so the gap is not shown.
    if (entry !== undefined && was?.version === entry.version) continue;
    const lost: GapItem = {
      type: 'gap',
      time: gap.from.time,
      until: start.time,
      resource: id.resource,
      reason: 'watch expired',
    };
    yield { position: positionOf(stream, version, GAP), cost: 0, item: lost };
  }
}

/** A stretch of history without a gap: a baseline or the floor, the object's entry there, and the log up to `upTo`. */
interface HistorySpan {
  start: Snapshot;
  entry: Entry | undefined;
  upTo: Version;
}

async function* stepsInSpan(
  table: Table,
  stream: Stream,
  key: string,
  part: HistorySpan,
): AsyncGenerator<TimelineStep> {
  const apiResource = part.start.shape;
  const read = async (version: Version): Promise<Change> => {
    const change = await changeAt(table, stream.id, key, version);
    if (change === undefined) throw new StatusError(`version ${version} of ${key} is no longer kept`, 410);
    return change;
  };
  const stepOf = (change: Change, earlier: Entry | undefined): TimelineStep => {
    const { time, version, type } = change;
    const before = stateOf(type === 'ADDED' ? undefined : earlier, apiResource);
    const after = stateOf(type === 'DELETED' ? undefined : change, apiResource);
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
    return { position: positionOf(stream, version, IN_LOG), cost: LOOKUP_COST + costOf([change, earlier]), item };
  };
  let later: Change | undefined;
  for await (const change of pMapIterable(versionsIn(table, stream, key, part), read, { concurrency: 4 })) {
    if (later !== undefined) yield stepOf(later, change);
    later = change;
  }
  if (later !== undefined) yield stepOf(later, part.entry);
}

/**
 * Yields the object's versions newest first, each once. They come from the log after the last snapshot, then from that
 * snapshot's page, and then from the key index.
 */
async function* versionsIn(
  table: Table,
  { id }: Stream,
  key: string,
  { start, upTo }: HistorySpan,
): AsyncGenerator<Version> {
  // `upTo` may be the next baseline, which has no earlier versions of any key. So take the snapshot before it.
  const last = upTo === start.version ? start : await requireSnapshot(table, id, versionBefore(upTo));
  async function* versionLists(): AsyncGenerator<Version[]> {
    const recent: Version[] = [];
    const range = { apiVersion: apiVersionOf(last.shape), after: last.version, upTo };
    for await (const { changes } of readLog(table, id, range)) {
      recent.push(...changes.filter((change) => change.key === key).map(({ version }) => version));
    }
    yield recent;
    if (last.version === start.version) return;
    yield (await snapshotEntry(table, id, last, key))?.unindexedVersions ?? [];
    yield* readKeyIndex(table, id, key, last.version);
  }
  let maxVersion = upTo;
  for await (const versions of versionLists()) {
    for (const version of versions.toReversed()) {
      if (!isBefore(start.version, version)) return;
      if (isBefore(maxVersion, version)) continue;
      maxVersion = versionBefore(version);
      yield version;
    }
  }
}
