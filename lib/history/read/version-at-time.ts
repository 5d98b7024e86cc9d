import { firstOf } from '../../common/streams.ts';
import { rfc3339 } from '../../common/time.ts';
import { apiVersionOf } from '../../kube/resource.ts';
import { isBefore, type Version } from '../../kube/version.ts';
import type { Table } from '../../store/table.ts';
import { clockWarning } from '../model/clock-faults.ts';
import { disconnectAt } from '../model/disconnects.ts';
import type { StreamId } from '../model/keys.ts';
import { readLog } from '../model/log-reader.ts';
import { lastSeenAt } from '../model/log.ts';
import {
  baselinesAfter,
  pointAtTime,
  requireSnapshot,
  snapshotAt,
  type Point,
  type Snapshot,
} from '../model/snapshots.ts';
import type { Stream } from '../model/streams.ts';
import { endVersionOf } from './ranges.ts';

export type VersionAtTime =
  | { kind: 'version'; version: Version; warning?: string }
  | { kind: 'expired'; message: string }
  /** Nothing later than that time has been recorded, so an earlier change may still be on its way. */
  | { kind: 'future'; message: string };

/**
 * The version of the stream's last change that was seen at or before `time`. The stream must be of the epoch that was
 * current at that time (see `epochAt`).
 *
 *   03:00 baseline@10   03:05 change@12   03:20 heartbeat   ···lost···   04:00 baseline@70   04:01 heartbeat
 *   02:59: expired      03:10: 12         03:30: expired    04:00:30: 70      04:02: future
 */
export async function resolveTime(table: Table, stream: Stream, time: number): Promise<VersionAtTime> {
  const { id } = stream;
  const point = time < stream.floorTime ? undefined : await pointAtTime(table, id, time);
  const snapshot = point && (await snapshotAt(table, id, point.version));
  if (snapshot === undefined || isBefore(snapshot.version, stream.floor)) {
    return { kind: 'expired', message: `the history of ${id.resource} starts at ${rfc3339(stream.floorTime)}` };
  }
  return resolveFrom(table, stream, snapshot, time);
}

async function resolveFrom(table: Table, stream: Stream, snapshot: Snapshot, time: number): Promise<VersionAtTime> {
  const { id } = stream;
  const { version, end } = await followLog(table, stream, snapshot, time);
  if (end !== undefined && end.time <= time) {
    const baseline = await firstOf(baselinesAfter(table, id, end.version));
    const seen = rfc3339(end.time);
    if (baseline === undefined) return { kind: 'future', message: `${id.resource} is recorded up to ${seen}` };
    if (baseline.time < snapshot.time && baseline.time <= time && (await isDatedAhead(table, id, snapshot))) {
      // Of the baselines that it hides, the last one before `time` is the right start.
      let last = baseline;
      for await (const next of baselinesAfter(table, id, baseline.version)) {
        if (next.time > time) break;
        last = next;
      }
      return resolveFrom(table, stream, await requireSnapshot(table, id, last.version), time);
    }
    return { kind: 'expired', message: `${id.resource} was not recorded from ${seen} to ${rfc3339(baseline.time)}` };
  }

  const warnings = await Promise.all([
    disconnectWarning(table, id, time),
    clockWarning(table, id, [{ from: time, to: time }]),
  ]);
  const warning = warnings.filter((text) => text !== undefined).join('; ');
  return warning === '' ? { kind: 'version', version } : { kind: 'version', version, warning };
}

/**
 * A snapshot that is dated later than a baseline after it was made while the clock was ahead. Its time is never
 * corrected, so it passes for the newest. Within a clock fault the baseline's time may be the wrong one instead.
 */
async function isDatedAhead(table: Table, id: StreamId, { time }: Snapshot): Promise<boolean> {
  return (await clockWarning(table, id, [{ from: time, to: time }])) === undefined;
}

async function disconnectWarning(table: Table, id: StreamId, time: number): Promise<string | undefined> {
  const disconnect = await disconnectAt(table, id, time);
  if (disconnect === undefined) return undefined;
  const when = `from ${rfc3339(disconnect.from)} to ${rfc3339(disconnect.to)}`;
  return `the forwarder was away ${when}: changes to ${id.resource} in that time appear at its end`;
}

/**
 * Reads the log forward from a snapshot, and returns the version at `time`. If the log does not go past `time`, `end`
 * is the last version and time that are known.
 */
export async function followLog(
  table: Table,
  stream: Stream,
  snapshot: Snapshot,
  time: number,
): Promise<{ version: Version; end?: Point }> {
  const { id, bookmark } = stream;
  let { version, version: logEnd, time: seen } = snapshot;
  for await (const segment of readLog(table, id, { apiVersion: apiVersionOf(snapshot.shape), after: logEnd })) {
    for (const change of segment.changes) {
      if (change.time > time) return { version };
      version = change.version;
    }
    logEnd = segment.batch.to;
    seen = Math.max(seen, segment.batch.time);
    if (seen > time) return { version };
  }
  // An empty batch with from == to advances only the time, and walkLog skips it. Query for it unless the bookmark is
  // late enough, or an idle period would look like a gap.
  const bookmarkTime = bookmark !== undefined && !isBefore(logEnd, bookmark.end) ? bookmark.time : 0;
  if (bookmarkTime <= time) seen = Math.max(seen, await lastSeenAt(table, id, logEnd));
  return { version, end: { version: endVersionOf(stream, logEnd), time: Math.max(seen, bookmarkTime) } };
}
