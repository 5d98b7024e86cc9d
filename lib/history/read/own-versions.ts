// Events can be kept in a separate etcd, and so can an aggregated API. Their resourceVersions then come from another
// counter than the cluster's. No API reports this, but history shows it: two streams reached one version at two times.
import pMap from 'p-map';
import { firstOf } from '../../common/streams.ts';
import { MINUTE, SECOND } from '../../common/time.ts';
import { apiVersionOf } from '../../kube/resource.ts';
import { isBefore, laterOf, type Version } from '../../kube/version.ts';
import type { Table } from '../../store/table.ts';
import { disconnectsAfter } from '../model/disconnects.ts';
import { changesIn, walkLog } from '../model/log.ts';
import { baselinesAfter, snapshotAt, type Point } from '../model/snapshots.ts';
import { listStreams, type Stream } from '../model/streams.ts';

/** Two watches may deliver changes of the same instant this far apart. */
const SLACK = 2 * SECOND;
/** A watch may take this long to catch up after a disconnect. */
const CATCH_UP = 10 * SECOND;
/** Only this many logs are read. The busiest are chosen, because they show most exactly when a version was reached. */
const STREAMS_READ = 8;

/** The stream shows that its etcd reached a version no earlier than `from` and no later than `to`. */
interface Reached {
  stream: Stream;
  from: number;
  to: number;
}

function mayCountApart({ apiResource: { group, name, custom } }: Stream): boolean {
  const isAggregated = custom === undefined && group.includes('.') && !group.endsWith('.k8s.io');
  return isAggregated || (name === 'events' && custom === undefined);
}

/**
 * Whether `version` means another time in this stream than in the rest of the cluster.
 *
 *   configmaps   change@500 at 03:00
 *   events       change@499 at 07:00       in one etcd, 499 would have come before 500
 */
export async function countsApart(table: Table, stream: Stream, version: Version): Promise<boolean> {
  if (!mayCountApart(stream)) return false;
  const others = (await listStreams(table, stream.id)).filter((other) => !mayCountApart(other));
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
  for await (const segment of walkLog(table, id, {
    apiVersion: apiVersionOf(snapshot.shape),
    after: snapshot.version,
  })) {
    for (const change of await changesIn(table, id, segment.batch, segment.after)) see(change, false);
    if (reached.to !== Infinity) return reached;
  }
  const next = await firstOf(baselinesAfter(table, id, version));
  if (next !== undefined) see(next, true);
  return reached;
}
