// Events are often kept in a separate etcd, and so is an aggregated API. Any other built-in resource can be too. Their
// resourceVersions then come from another counter than the cluster's. No API reports this, but history shows it: two
// streams reached one version at two times.
import pMap from 'p-map';
import { firstOf } from '../../common/streams.ts';
import { MINUTE, SECOND } from '../../common/time.ts';
import { CATCH_UP } from '../../contract/changes.ts';
import { apiVersionOf } from '../../kube/resource.ts';
import { isBefore, laterOf, type Version } from '../../kube/version.ts';
import type { Table } from '../../store/table.ts';
import { clockWarning, isAhead } from '../model/clock-faults.ts';
import { disconnectsAfter } from '../model/disconnects.ts';
import { readLog } from '../model/log-reader.ts';
import { baselinesAfter, snapshotAt, type Point } from '../model/snapshots.ts';
import { listStreams, type Stream } from '../model/streams.ts';

/** Two watches may deliver changes of the same instant this far apart. */
const SLACK = 2 * SECOND;
/** A busy watch may be this far behind the others. */
const MAX_LAG = 5 * MINUTE;
/** Only this many logs are read. The busiest are chosen, because they show most exactly when a version was reached. */
const STREAMS_READ = 8;

/** The stream shows that its etcd reached a version no earlier than `from` and no later than `to`. */
interface Reached {
  stream: Stream;
  from: number;
  to: number;
}

function oftenCountsApart({ apiResource: { group, name, custom } }: Stream): boolean {
  const isAggregated = custom === undefined && group.includes('.') && !group.endsWith('.k8s.io');
  return isAggregated || (name === 'events' && custom === undefined);
}

/**
 * Whether `version` means another time in this stream than in the rest of the cluster.
 *
 *   configmaps   change@500 at 03:00
 *   events       change@499 at 07:00       in one etcd, 499 would have come before 500
 */
export async function countsApart(table: Table, stream: Stream, version: Version, now: number): Promise<boolean> {
  // A custom resource is always in the cluster's own etcd.
  if (stream.apiResource.custom !== undefined) return false;
  const usual = (await listStreams(table, stream.id)).filter((other) => !oftenCountsApart(other));
  const conflictOf = conflictsAmong(usual, now);
  // Any other resource needs this second proof, so that an ordinary read walks no logs and a late watch refuses nothing.
  if (!oftenCountsApart(stream) && !(await isProof(table, conflictOf(stream)))) return false;
  const others = usual.filter((other) => other.id.resource !== stream.id.resource && conflictOf(other) === undefined);
  // No version after the last recorded change has a known time, so that change is compared instead.
  const last = others.reduce((highest, { logEnd }) => laterOf(highest, logEnd), '1');
  const probe = isBefore(last, version) ? last : version;
  if (isBefore(probe, stream.floor)) return false;
  const holding = others.filter(({ floor }) => !isBefore(probe, floor)).sort((a, b) => b.events - a.events);
  // A stream whose log ends at or before the probe costs no request, so all of those are compared.
  const goesOn = ({ logEnd }: Stream): boolean => isBefore(probe, logEnd);
  const asked = [...holding.filter((other) => !goesOn(other)), ...holding.filter(goesOn).slice(0, STREAMS_READ)];
  const ours = await reachedIn(table, stream, probe);
  for (const theirs of await pMap(asked, (other) => reachedIn(table, other, probe), { concurrency: STREAMS_READ })) {
    if ((await isLater(table, ours, theirs)) || (await isLater(table, theirs, ours))) return true;
  }
  return false;
}

/** `behind` has still not reached a version that another stream had reached at `since`, though it has changed since. */
interface Conflict {
  behind: Stream;
  since: number;
}

/**
 * Returns a function that finds, from the heads alone, a sign that a stream has another counter than most of `streams`.
 * Of two streams in conflict, that is the one whose watermark is further from the median. Here it is `pods`:
 *
 *   configmaps   change@900 at 03:00       secrets   watermark 901
 *   pods         change@35 at 07:00, watermark 35
 */
function conflictsAmong(streams: readonly Stream[], now: number): (stream: Stream) => Conflict | undefined {
  // Two streams have no majority.
  if (streams.length < 3) return () => undefined;
  const median = streams.map(({ watermark }) => Number(watermark)).sort((a, b) => a - b)[streams.length >> 1] ?? 0;
  const distance = ({ watermark }: Stream): number => Math.abs(Number(watermark) - median);
  const conflict = (behind: Stream, { floor, floorTime, logEnd, time }: Stream): Conflict | undefined => {
    if (behind.logEnd === behind.baseline || isAhead(behind.time, now)) return undefined;
    const since = isBefore(behind.watermark, floor) ? floorTime : isBefore(behind.watermark, logEnd) ? time : Infinity;
    return behind.time > since + MAX_LAG ? { behind, since } : undefined;
  };
  return (stream) => {
    for (const other of streams) {
      const found = distance(other) < distance(stream) && (conflict(stream, other) ?? conflict(other, stream));
      if (found) return found;
    }
    return undefined;
  };
}

/** A disconnect or a wrong clock explains a conflict too. */
async function isProof(table: Table, conflict: Conflict | undefined): Promise<boolean> {
  if (conflict === undefined) return false;
  const { id, time } = conflict.behind;
  const periods = [time, conflict.since].map((at) => ({ from: at, to: at }));
  const disconnects = await disconnectsAfter(table, id, time - MAX_LAG, time);
  return disconnects.length === 0 && (await clockWarning(table, id, periods)) === undefined;
}

/**
 * Whether the first stream reached the version clearly later than the second. A change that was seen after a disconnect
 * is dated too late, so it proves nothing.
 */
async function isLater(table: Table, { stream, from }: Reached, { to }: Reached): Promise<boolean> {
  return from > to + SLACK && (await disconnectsAfter(table, stream.id, to - CATCH_UP, to + SLACK)).length === 0;
}

async function reachedIn(table: Table, stream: Stream, version: Version): Promise<Reached> {
  const { id, logEnd, time, baseline } = stream;
  const reached = { stream, from: 0, to: Infinity };
  const see = (point: Point, isBaseline: boolean): void => {
    if (!isBefore(point.version, version)) reached.to = Math.min(reached.to, point.time);
    // A baseline is dated when its LIST ends. A LIST can be slow, and in an idle cluster its version can be old.
    if (isBaseline && isBefore(point.version, version)) reached.from = point.time - MINUTE;
    if (!isBaseline && !isBefore(version, point.version)) reached.from = point.time;
  };
  if (!isBefore(version, logEnd)) {
    see({ version: logEnd, time }, logEnd === baseline);
    return reached;
  }
  const snapshot = await snapshotAt(table, id, version);
  if (snapshot === undefined) return reached;
  see(snapshot, snapshot.parent === undefined);
  const range = { apiVersion: apiVersionOf(snapshot.shape), after: snapshot.version };
  for await (const { changes } of readLog(table, id, range)) {
    for (const change of changes) see(change, false);
    if (reached.to !== Infinity) return reached;
  }
  const next = await firstOf(baselinesAfter(table, id, version));
  if (next !== undefined) see(next, true);
  return reached;
}
