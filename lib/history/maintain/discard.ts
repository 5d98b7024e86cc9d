import type { HasTime } from '../../common/deadline.ts';
import { blobPartition } from '../../store/blobs.ts';
import type { Table } from '../../store/table.ts';
import { sweepBucket } from '../model/bucket.ts';
import { headKey } from '../model/head.ts';
import {
  clockKey,
  epochPartition,
  forwarderStatusKey,
  STREAM_PARTITIONS,
  streamName,
  streamPartition,
  type EpochId,
  type StreamId,
} from '../model/keys.ts';
import { replacementsPartition } from '../model/replacements.ts';
import { apiResourceKey, markerKey } from '../model/streams.ts';

/** Deletes all the history of an epoch. Returns false if time ran out, and the next call then continues. */
export async function discardEpoch(table: Table, id: EpochId, hasTime: HasTime): Promise<boolean> {
  for await (const { sk } of table.query({ pk: epochPartition('streams', id) })) {
    if (!(await discardStream(table, { ...id, resource: sk }, hasTime)) || !hasTime()) return false;
  }
  for (const key of [clockKey(id), forwarderStatusKey(id)]) await table.delete(key);
  return true;
}

/**
 * Deletes a stream, and returns false if time ran out. The ApiResource is deleted first, which hides the stream from
 * readers. The head and the marker are deleted last, because the next call finds the stream by them.
 */
export async function discardStream(table: Table, id: StreamId, hasTime: HasTime): Promise<boolean> {
  await table.delete(apiResourceKey(id));
  const partitions = [
    ...STREAM_PARTITIONS.map((kind) => streamPartition(kind, id)),
    blobPartition(streamName(id)),
    replacementsPartition(id),
  ];
  const queries = partitions.map((pk) => ({ pk }));
  if (!(await table.clear(hasTime, queries))) return false;
  if (!(await sweepBucket(table.bucket, id, {}, hasTime)).isDone) return false;
  for (const key of [headKey(id), markerKey(id)]) await table.delete(key);
  return true;
}
