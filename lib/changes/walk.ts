// One stream's changes in a range of time, oldest first.
import { firstOf } from '../common/streams.ts';
import { changesIn, walkLog } from '../history/model/log.ts';
import { baselinesAfter, requireSnapshot, snapshotByTime, type Snapshot } from '../history/model/snapshots.ts';
import type { Stream } from '../history/model/streams.ts';
import { gapBefore } from '../history/read/gaps.ts';
import { snapshotEntry } from '../history/read/view.ts';
import { apiVersionOf } from '../kube/resource.ts';
import { compareVersions, versionBefore, type Version } from '../kube/version.ts';
import type { Table } from '../store/table.ts';
import { compareKeys, type Change } from '../wire/entries.ts';
import { stepsBetween } from './between.ts';
import { compareOrder, type Order } from './position.ts';
import { costOf, isWanted, stateOf, type TimelineStep, type ObjectFilter } from './steps.ts';

export interface Window extends ObjectFilter {
  /** Both ends are inside. */
  since: number;
  until: number;
  /** Where the last page ended. */
  after?: Order;
}

/**
 * A stream is a run of segments, each a baseline and the log that follows it:
 *
 *   baseline@10 (10,25] (25,31] ···lost··· baseline@70 (70,75]
 *   gives the changes 11 to 31, a gap, what differs between 31 and 70, and the changes 71 to 75.
 */
export async function* walkStream(table: Table, stream: Stream, window: Window): AsyncGenerator<TimelineStep> {
  const { epoch, resource } = stream.id;
  let start = await snapshotByTime(table, stream, (window.after?.time ?? window.since) - 1);
  while (start.time <= window.until) {
    const next = await firstOf(baselinesAfter(table, stream.id, start.version));
    const reached = yield* walkSegment(table, stream, start, next?.version ?? stream.logEnd, window);
    if (next === undefined || reached > window.until) return;
    const gap = await gapBefore(table, stream, next);
    if (gap !== undefined && gap.from.time <= window.until) {
      const { from, to } = gap;
      const order = { time: Math.max(from.time, reached, window.since), epoch, version: to.version, resource, key: '' };
      yield {
        order,
        cost: 0,
        item: { type: 'gap', time: from.time, until: to.time, resource, reason: 'watch expired' },
      };
      if (to.time > window.until) return;
      const span = { stream, ...to, beforeVersion: from.version, summarises: 'gap' as const };
      yield* stepsBetween(table, span, { ...order, time: Math.max(order.time, to.time) }, window);
    }
    start = await requireSnapshot(table, stream.id, next.version);
  }
}

/** Returns the time of the last change that it read. */
async function* walkSegment(
  table: Table,
  stream: Stream,
  start: Snapshot,
  upTo: Version,
  window: Window,
): AsyncGenerator<TimelineStep, number> {
  const { id } = stream;
  const { shape } = start;
  const latest = new Map<string, Change>();
  let time = start.time;
  for await (const link of walkLog(table, id, { apiVersion: apiVersionOf(shape), after: start.version, upTo })) {
    for (const change of (await changesIn(table, id, link.batch, link.after, upTo)).toSorted(inOrder)) {
      const { key, version, type } = change;
      // Two forwarders' clocks differ, and a timeline never goes back.
      time = Math.max(time, change.time);
      if (time > window.until) return time;
      const order = { time, epoch: id.epoch, version, resource: id.resource, key };
      const isNew = window.after === undefined ? time >= window.since : compareOrder(order, window.after) > 0;
      if (!isWanted(stream, key, window)) {
        if (isNew) yield { order, cost: costOf([change]) };
        continue;
      }
      const previous = latest.get(key);
      latest.set(key, change);
      if (!isNew) continue;
      const was = type === 'ADDED' ? undefined : (previous ?? (await snapshotEntry(table, id, start, key)));
      const states = { before: stateOf(was, shape), after: stateOf(type === 'DELETED' ? undefined : change, shape) };
      const item = {
        type: 'transition' as const,
        stream,
        key,
        time,
        version,
        beforeVersion: versionBefore(version),
        ...states,
      };
      yield { order, cost: costOf([was, change]), item };
    }
  }
  return time;
}

/** Deletions can share a version. */
function inOrder(a: Change, b: Change): number {
  return compareVersions(a.version, b.version) || compareKeys(a.key, b.key);
}
