import { collect } from '../common/streams.ts';
import { snapshotByTime } from '../history/model/snapshots.ts';
import type { Stream } from '../history/model/streams.ts';
import { gapsOf } from '../history/read/gaps.ts';
import { followLog } from '../history/read/version-at-time.ts';
import type { Version } from '../kube/version.ts';
import type { Table } from '../store/table.ts';
import { stepsBetween } from './between.ts';
import type { TimelineStep } from './steps.ts';
import type { TimeWindow } from './walk.ts';

/** The version at `time`. In a gap it is the last version before the gap, and before all history it is the first. */
async function lastKnownAt(table: Table, stream: Stream, time: number): Promise<Version> {
  return (await followLog(table, stream, await snapshotByTime(table, stream, time), time)).version;
}

/** Yields what differs between the two ends of the window. A gap matters, and is shown, only if an end lies in it. */
export async function* netOfStream(
  table: Table,
  stream: Stream,
  window: TimeWindow,
  newFrom: number | undefined,
): AsyncGenerator<TimelineStep> {
  const { since, until } = window;
  const { epoch, resource } = stream.id;
  if (until < stream.floorTime) return;
  for (const { from, to } of await collect(gapsOf(table, stream, since))) {
    if (![since, until].some((end) => from.time < end && end < to.time)) continue;
    const item = { type: 'gap', time: from.time, until: to.time, resource, reason: 'watch expired' } as const;
    yield { position: { time: since, epoch, version: to.version, resource, key: '' }, cost: 0, item };
  }
  const [beforeVersion, version] = await Promise.all([
    lastKnownAt(table, stream, since - 1),
    lastKnownAt(table, stream, until),
  ]);
  if (version === beforeVersion && newFrom === undefined) return;
  const versions = { stream, time: until, version, beforeVersion, newFrom, summarises: 'range' as const };
  yield* stepsBetween(table, versions, { time: until + 1, epoch, version: '1', resource }, window);
}
