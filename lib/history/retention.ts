import { blobId, blobIdOf, blobPartition } from '../aws/blobs.ts';
import { FORMAT } from '../aws/format.ts';
import type { Key, Table } from '../aws/table.ts';
import { DAY, HOUR } from '../common/time.ts';
import { isBefore, padVersion, type Version } from '../kube/version.ts';
import { headKey, type Head } from './head.ts';
import {
  clockKey,
  epochPartition,
  padTime,
  pulseKey,
  STREAM_PARTITIONS,
  streamName,
  streamPartition,
  type EpochId,
  type StreamId,
} from './keys.ts';
import { deleteSnapshotsBelow, pointAtTime, readIndex, snapshotsFrom } from './snapshots.ts';
import { shapeKey } from './streams.ts';

/** Longer than any function runs, so that whoever read the old floor has finished. */
export const GRACE = HOUR;

/** Upkeep is a snapshot, a look at the floor and a sweep. History outlives its retention by about two periods. */
export function needsUpkeep(head: Head, retentionMs: number, now: number): boolean {
  return (
    now - head.maintainedAt >= Math.min(DAY, retentionMs / 4) || (head.sweep !== undefined && head.sweep.at <= now)
  );
}

/**
 * Raises the floor to the newest snapshot that is older than the retention, and deletes what lay below an earlier
 * floor once the grace has passed. Returns the number of items deleted.
 *
 *   snapshot@10 (40 days old)   snapshot@50 (31 days)   snapshot@90 (2 days)      floor: 50
 */
export async function retain(table: Table, head: Head, retentionMs: number, now: number): Promise<number> {
  const key = headKey(head.id);
  let { sweep } = head;
  let deleted = 0;
  if (sweep !== undefined && sweep.at <= now) {
    deleted = await sweepBelow(table, head, sweep.to);
    const done = padVersion(sweep.to);
    sweep = isBefore(sweep.to, head.floor) ? { to: head.floor, at: now + GRACE } : undefined;
    const set = { sweepTo: sweep && padVersion(sweep.to), sweepAt: sweep?.at };
    await table.update(key, { set }, { equals: ['sweepTo', done] });
  }

  const point = await pointAtTime(table, head.id, now - retentionMs);
  if (point !== undefined && isBefore(head.floor, point.version) && !isBefore(head.logEnd, point.version)) {
    const floor = padVersion(point.version);
    const scheduled = sweep === undefined ? { sweepTo: floor, sweepAt: now + GRACE } : {};
    // A slower worker must not lower the floor over what a faster one deletes.
    await table.update(key, { set: { floor, floorTime: point.time, ...scheduled } }, { below: ['floor', floor] });
  }
  await table.update(key, { set: { maintainedAt: now } }, { present: 'floor' });
  return deleted;
}

async function sweepBelow(table: Table, head: Head, floor: Version): Promise<number> {
  const { id } = head;
  // A snapshot holds older pages only through its parent, so those whose parent goes name all that must stay.
  const needed = new Set<string>();
  let floorTime = 0;
  for await (const snapshot of snapshotsFrom(table, id, floor)) {
    floorTime ||= snapshot.time;
    if (snapshot.parent === undefined || !isBefore(snapshot.parent, floor)) continue;
    for (const { ref } of await readIndex(table, id, snapshot)) needed.add(blobId(ref));
  }
  const to = padVersion(floor);
  const counts = [
    await deleteSnapshotsBelow(table, id, floor),
    await table.deleteAll({ pk: streamPartition('log', id), to }),
    await table.deleteAll({ pk: streamPartition('pending', id), to }),
    await table.deleteAll({ pk: streamPartition('away', id), to: padTime(floorTime) }),
    await table.deleteAll({ pk: streamPartition('trails', id) }, ({ sk }) => sk.slice(-to.length) > to),
    await table.deleteAll({ pk: blobPartition(streamName(id)), to }, (part) => needed.has(blobIdOf(part))),
  ];
  return counts.reduce((sum, count) => sum + count);
}

function markerKey(id: StreamId): Key {
  return { pk: epochPartition('streams', id), sk: id.resource };
}

/** Comes before a stream's first item, so that a purge finds even a stream whose baseline was never completed. */
export async function markStream(table: Table, id: StreamId): Promise<void> {
  await table.put({ ...markerKey(id), format: FORMAT });
}

export async function purgeEpoch(table: Table, id: EpochId): Promise<void> {
  for await (const { sk } of table.query({ pk: epochPartition('streams', id) })) {
    await purgeStream(table, { ...id, resource: sk });
  }
  for (const key of [clockKey(id), pulseKey(id)]) await table.delete(key);
}

/** The shape goes first, which hides the stream from readers. The head and the marker, by which it is found, go last. */
export async function purgeStream(table: Table, id: StreamId): Promise<void> {
  await table.delete(shapeKey(id));
  for (const kind of STREAM_PARTITIONS) await table.deleteAll({ pk: streamPartition(kind, id) });
  await table.deleteAll({ pk: blobPartition(streamName(id)) });
  for (const key of [headKey(id), markerKey(id)]) await table.delete(key);
}
