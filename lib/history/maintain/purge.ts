import type { HasTime } from '../../common/deadline.ts';
import { blobPartition } from '../../store/blobs.ts';
import type { Table } from '../../store/table.ts';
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
import { apiResourceKey, markerKey } from '../model/streams.ts';

/** False if the time was up first. Another call goes on. */
export async function purgeEpoch(table: Table, id: EpochId, hasTime: HasTime): Promise<boolean> {
  for await (const { sk } of table.query({ pk: epochPartition('streams', id) })) {
    if (!(await purgeStream(table, { ...id, resource: sk }, hasTime)) || !hasTime()) return false;
  }
  for (const key of [clockKey(id), forwarderStatusKey(id)]) await table.delete(key);
  return true;
}

/**
 * The shape goes first, which hides the stream from readers. The head and the marker, by which it is found, go last.
 * False if the time was up first.
 */
export async function purgeStream(table: Table, id: StreamId, hasTime: HasTime): Promise<boolean> {
  await table.delete(apiResourceKey(id));
  const partitions = [...STREAM_PARTITIONS.map((kind) => streamPartition(kind, id)), blobPartition(streamName(id))];
  if (
    !(await table.clear(
      hasTime,
      partitions.map((pk) => ({ pk })),
    ))
  )
    return false;
  for (const key of [headKey(id), markerKey(id)]) await table.delete(key);
  return true;
}
