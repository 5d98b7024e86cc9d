// history/model defines the stored items of history, and the functions that get and put them. A stream is the history
// of one resource in one epoch of a cluster: a head (head.ts), a log of batches (log.ts) and snapshots (snapshots.ts).
// It may import common, kube, wire and store, and nothing from history's write, read or maintain.
import { laterOf, type Version } from '../../kube/version.ts';
import { readDoc, toDoc } from '../../store/documents.ts';
import type { Key, Table } from '../../store/table.ts';
import { FORMAT } from '../../wire/format.ts';
import { NO_BASELINE_YET, type ApiResource, type Bookmark } from '../../wire/messages.ts';
import { cacheOf, SMALL_BYTES } from './cache.ts';
import { readForwarderStatus, type ForwarderStatus } from './forwarder-status.ts';
import { headKey, listHeads, streamItems, toHead, type Head } from './head.ts';
import { epochPartition, forwarderStatusKey, streamName, type EpochId, type StreamId } from './keys.ts';

/** A stream's current state. A reader loads this first, and then the immutable items that it points to. */
export interface Stream extends Head {
  /** The resource as of the newest baseline. A view of an older version has the one that applied then. */
  apiResource: ApiResource;
  /** The newest version that can be read. It is never below `logEnd`, and is not stored: see `toStream`. */
  watermark: Version;
  /** When the stream was last known to be at the watermark. */
  seenAt: number;
  bookmark?: Bookmark;
  /** Why the stream is not being recorded now. */
  problem?: string;
  /** When the cluster stopped serving this resource. */
  goneAt?: number;
  forwarder?: ForwarderStatus;
}

export function apiResourceKey(id: StreamId): Key {
  return { pk: epochPartition('shapes', id), sk: id.resource };
}

/** The ApiResource changes only with a new baseline, so it is cached by the baseline's version. */
export async function apiResourceOf(table: Table, { id, baseline }: Head): Promise<ApiResource | undefined> {
  const { values } = cacheOf(table);
  const key = `shape#${streamName(id)}#${baseline}`;
  const apiResource =
    (values.get(key) as ApiResource | undefined) ?? (await readDoc<ApiResource>(table, apiResourceKey(id)))?.value;
  if (apiResource !== undefined) values.set(key, apiResource, { size: SMALL_BYTES });
  return apiResource;
}

/** The reason that the forwarder gave for not recording a resource, or its whole group. */
export function problemOf(status: ForwarderStatus | undefined, resource: string): string | undefined {
  const group = `${resource.slice(0, resource.indexOf('/') + 1)}*`;
  return status?.problems.find(([name]) => name === resource || name === group)?.[1];
}

/**
 * Computes the watermark. `logEnd` is where the stored batches end, and only moves when an object changes. The
 * watermark is how far history is known to be complete. It is higher than `logEnd` when a heartbeat's bookmark says
 * that nothing has happened since:
 *
 *   logEnd 100, no bookmark                       watermark 100
 *   logEnd 100, bookmark "nothing in (100,500]"   watermark 500
 *   logEnd 600, the same bookmark                 watermark 600
 */
function toStream(head: Head, apiResource: ApiResource, status: ForwarderStatus | undefined): Stream {
  const isThis = ([name]: [string, unknown]): boolean => name === head.id.resource;
  const bookmark = status?.streams.find(isThis)?.[1];
  const problem = problemOf(status, head.id.resource);
  return {
    ...head,
    apiResource,
    watermark: laterOf(head.logEnd, bookmark?.version ?? head.logEnd),
    seenAt: Math.max(head.time, bookmark?.time ?? 0),
    bookmark,
    problem: problem === NO_BASELINE_YET ? undefined : problem,
    goneAt: status?.gone.find(isThis)?.[1],
    forwarder: status,
  };
}

/** Returns undefined until the stream's first baseline is complete. */
export async function readStream(table: Table, id: StreamId): Promise<Stream | undefined> {
  const keys = [headKey(id), apiResourceKey(id), forwarderStatusKey(id)];
  const items = await table.getMany(keys);
  const [head, apiResource, status] = keys.map(({ pk }) => items.find((item) => item.pk === pk));
  return (
    head &&
    apiResource &&
    toStream(toHead(id, head), toDoc<ApiResource>(apiResource).value, status && toDoc<ForwarderStatus>(status).value)
  );
}

/** Lists the streams of an epoch: all of them, or those of the given resources. */
export async function listStreams(table: Table, id: EpochId, resources?: readonly string[]): Promise<Stream[]> {
  if (resources?.length === 0) return [];
  const [heads, shapes, status] = await Promise.all([
    listHeads(table, id, resources),
    streamItems(table, epochPartition('shapes', id), resources),
    readForwarderStatus(table, id),
  ]);
  const apiResources = new Map(shapes.map((item) => [item.sk, toDoc<ApiResource>(item).value]));
  return heads.flatMap((head) => {
    const apiResource = apiResources.get(head.id.resource);
    return apiResource === undefined ? [] : toStream(head, apiResource, status);
  });
}

export function markerKey(id: StreamId): Key {
  return { pk: epochPartition('streams', id), sk: id.resource };
}

/** Call this before storing a stream's first item, so that a discard finds the stream even if it never gets a head. */
export async function markStream(table: Table, id: StreamId): Promise<void> {
  await table.put({ ...markerKey(id), format: FORMAT });
}
