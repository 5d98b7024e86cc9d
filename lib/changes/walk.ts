// Walks through one stream's changes in a range of time, oldest first.
import { firstOf } from '../common/streams.ts';
import { readLog } from '../history/model/log-reader.ts';
import { baselinesAfter, requireSnapshot, snapshotByTime, type Snapshot } from '../history/model/snapshots.ts';
import type { Stream } from '../history/model/streams.ts';
import { gapBefore } from '../history/read/gaps.ts';
import { snapshotEntry } from '../history/read/view.ts';
import { apiVersionOf } from '../kube/resource.ts';
import { compareVersions, versionBefore, type Version } from '../kube/version.ts';
import type { Table } from '../store/table.ts';
import { compareKeys, type Change } from '../wire/entries.ts';
import { stepsBetween } from './between.ts';
import { comparePositions, type TimelinePosition } from './position.ts';
import { costOf, isWanted, stateOf, type TimelineStep, type ObjectFilter } from './steps.ts';

export interface TimeWindow extends ObjectFilter {
  /** Both ends are inclusive. */
  since: number;
  until: number;
  /** Where the previous page ended. */
  after?: TimelinePosition;
}

/**
 * A stream is a series of spans, each a baseline and the log that follows it:
 *
 *   baseline@10 (10,25] (25,31] ···lost··· baseline@70 (70,75]
 *   gives the changes 11 to 31, a gap, what differs between 31 and 70, and the changes 71 to 75.
 */
export async function* walkStream(table: Table, stream: Stream, window: TimeWindow): AsyncGenerator<TimelineStep> {
  const { epoch, resource } = stream.id;
  let start = await snapshotByTime(table, stream, (window.after?.time ?? window.since) - 1);
  while (start.time <= window.until) {
    const next = await firstOf(baselinesAfter(table, stream.id, start.version));
    const reached = yield* walkSpan(table, stream, start, next?.version ?? stream.logEnd, window);
    if (next === undefined || reached > window.until) return;
    const gap = await gapBefore(table, stream, next);
    if (gap !== undefined && gap.from.time <= window.until) {
      const { from, to } = gap;
      const position = {
        time: Math.max(from.time, reached, window.since),
        epoch,
        version: to.version,
        resource,
        key: '',
      };
      yield {
        position,
        cost: 0,
        item: { type: 'gap', time: from.time, until: to.time, resource, reason: 'watch expired' },
      };
      if (to.time > window.until) return;
      const versions = { stream, ...to, beforeVersion: from.version, summarises: 'gap' as const, earliest: from.time };
      yield* stepsBetween(table, versions, { ...position, time: Math.max(position.time, to.time) }, window);
    }
    start = await requireSnapshot(table, stream.id, next.version);
  }
}

/** Yields the changes of one span, and returns the time of the last change that it read. */
async function* walkSpan(
  table: Table,
  stream: Stream,
  start: Snapshot,
  upTo: Version,
  window: TimeWindow,
): AsyncGenerator<TimelineStep, number> {
  const { id } = stream;
  const apiResource = start.shape;
  const latest = new Map<string, Change>();
  let time = start.time;
  const range = { apiVersion: apiVersionOf(apiResource), after: start.version, upTo };
  for await (const { changes } of readLog(table, id, range)) {
    for (const change of changes.toSorted(inOrder)) {
      const { key, version, type } = change;
      // The clocks of two forwarders can differ, but the times in a timeline must never go backwards.
      time = Math.max(time, change.time);
      if (time > window.until) return time;
      const position = { time, epoch: id.epoch, version, resource: id.resource, key };
      const isNew = window.after === undefined ? time >= window.since : comparePositions(position, window.after) > 0;
      if (!isWanted(stream, key, window)) {
        if (isNew) yield { position, cost: costOf([change]) };
        continue;
      }
      const previous = latest.get(key);
      latest.set(key, change);
      if (!isNew) continue;
      const was = type === 'ADDED' ? undefined : (previous ?? (await snapshotEntry(table, id, start, key)));
      const states = {
        before: stateOf(was, apiResource),
        after: stateOf(type === 'DELETED' ? undefined : change, apiResource),
      };
      const item = {
        type: 'transition' as const,
        stream,
        key,
        time,
        version,
        beforeVersion: versionBefore(version),
        ...states,
      };
      yield { position, cost: costOf([was, change]), item };
    }
  }
  return time;
}

/** Deletions can share a version, so the key breaks the tie. */
function inOrder(a: Change, b: Change): number {
  return compareVersions(a.version, b.version) || compareKeys(a.key, b.key);
}
