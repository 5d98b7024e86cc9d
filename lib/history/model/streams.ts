import { collect } from '../../common/streams.ts';
import { laterOf, type Version } from '../../kube/version.ts';
import { queryDocs, readDoc, toDoc } from '../../store/documents.ts';
import type { Key, Table } from '../../store/table.ts';
import { FORMAT } from '../../wire/format.ts';
import { NO_BASELINE_YET, type ApiResource, type Bookmark } from '../../wire/messages.ts';
import { cacheOf, SMALL_BYTES } from './cache.ts';
import { readForwarderStatus, type ForwarderStatus } from './forwarder-status.ts';
import { headKey, listHeads, toHead, type Head } from './head.ts';
import { epochPartition, forwarderStatusKey, streamName, type EpochId, type StreamId } from './keys.ts';

/** A stream as a reader needs it. It is read first, and the immutable items that it points to afterwards. */
export interface Stream extends Head {
  /** As of the newest baseline. A view has the shape at its own version. */
  apiResource: ApiResource;
  /** `logEnd`, or further if a heartbeat says that nothing has happened since. */
  watermark: Version;
  /** When the stream was last known to be at the watermark. */
  seenAt: number;
  bookmark?: Bookmark;
  /** Why it is not being recorded now. */
  problem?: string;
  /** Since when the cluster no longer has this resource. */
  goneAt?: number;
  forwarder?: ForwarderStatus;
}

export function apiResourceKey(id: StreamId): Key {
  return { pk: epochPartition('shapes', id), sk: id.resource };
}

/** It changes only with a new baseline. */
export async function apiResourceOf(table: Table, { id, baseline }: Head): Promise<ApiResource | undefined> {
  const { values } = cacheOf(table);
  const key = `shape#${streamName(id)}#${baseline}`;
  const shape =
    (values.get(key) as ApiResource | undefined) ?? (await readDoc<ApiResource>(table, apiResourceKey(id)))?.value;
  if (shape !== undefined) values.set(key, shape, { size: SMALL_BYTES });
  return shape;
}

/** The reason that the forwarder gave for not recording a resource, or its whole group. */
export function problemOf(pulse: ForwarderStatus | undefined, resource: string): string | undefined {
  const group = `${resource.slice(0, resource.indexOf('/') + 1)}*`;
  return pulse?.problems.find(([name]) => name === resource || name === group)?.[1];
}

function toStream(head: Head, shape: ApiResource, pulse: ForwarderStatus | undefined): Stream {
  const isThis = ([name]: [string, unknown]): boolean => name === head.id.resource;
  const quiet = pulse?.streams.find(isThis)?.[1];
  const problem = problemOf(pulse, head.id.resource);
  return {
    ...head,
    apiResource: shape,
    watermark: laterOf(head.logEnd, quiet?.version ?? head.logEnd),
    seenAt: Math.max(head.time, quiet?.time ?? 0),
    bookmark: quiet,
    problem: problem === NO_BASELINE_YET ? undefined : problem,
    goneAt: pulse?.gone.find(isThis)?.[1],
    forwarder: pulse,
  };
}

/** Undefined until its first baseline is complete. */
export async function readStream(table: Table, id: StreamId): Promise<Stream | undefined> {
  const keys = [headKey(id), apiResourceKey(id), forwarderStatusKey(id)];
  const items = await table.getMany(keys);
  const [head, shape, pulse] = keys.map(({ pk }) => items.find((item) => item.pk === pk));
  return (
    head &&
    shape &&
    toStream(toHead(id, head), toDoc<ApiResource>(shape).value, pulse && toDoc<ForwarderStatus>(pulse).value)
  );
}

export async function listStreams(table: Table, id: EpochId): Promise<Stream[]> {
  const [heads, docs, pulse] = await Promise.all([
    listHeads(table, id),
    collect(queryDocs<ApiResource>(table, { pk: epochPartition('shapes', id) })),
    readForwarderStatus(table, id),
  ]);
  const shapes = new Map(docs.map(({ key, value }) => [key.sk, value]));
  return heads.flatMap((head) => {
    const shape = shapes.get(head.id.resource);
    return shape === undefined ? [] : toStream(head, shape, pulse);
  });
}

export function markerKey(id: StreamId): Key {
  return { pk: epochPartition('streams', id), sk: id.resource };
}

/** Comes before a stream's first item, so that a purge finds even a stream whose baseline was never completed. */
export async function markStream(table: Table, id: StreamId): Promise<void> {
  await table.put({ ...markerKey(id), format: FORMAT });
}
