import { collect } from '../../common/streams.ts';
import { laterOf, type Version } from '../../kube/version.ts';
import { queryDocs, readDoc, toDoc } from '../../store/documents.ts';
import type { Key, Table } from '../../store/table.ts';
import { NO_BASELINE_YET, type Quiet, type Shape } from '../../wire/messages.ts';
import { cacheOf, SMALL_BYTES } from './cache.ts';
import { readPulse, type Pulse } from './forwarder-status.ts';
import { headKey, listHeads, toHead, type Head } from './head.ts';
import { epochPartition, pulseKey, streamName, type EpochId, type StreamId } from './keys.ts';

/** A stream as a reader needs it. It is read first, and the immutable items that it points to afterwards. */
export interface Stream extends Head {
  /** As of the newest baseline. A view has the shape at its own version. */
  shape: Shape;
  /** `logEnd`, or further if a heartbeat says that nothing has happened since. */
  watermark: Version;
  /** When the stream was last known to be at the watermark. */
  seenAt: number;
  quiet?: Quiet;
  /** Why it is not being recorded now. */
  problem?: string;
  /** Since when the cluster no longer has this resource. */
  goneAt?: number;
  pulse?: Pulse;
}

export function shapeKey(id: StreamId): Key {
  return { pk: epochPartition('shapes', id), sk: id.resource };
}

/** It changes only with a new baseline. */
export async function shapeOf(table: Table, { id, baseline }: Head): Promise<Shape | undefined> {
  const { values } = cacheOf(table);
  const key = `shape#${streamName(id)}#${baseline}`;
  const shape = (values.get(key) as Shape | undefined) ?? (await readDoc<Shape>(table, shapeKey(id)))?.value;
  if (shape !== undefined) values.set(key, shape, { size: SMALL_BYTES });
  return shape;
}

/** The reason that the forwarder gave for not recording a resource, or its whole group. */
export function problemOf(pulse: Pulse | undefined, resource: string): string | undefined {
  const group = `${resource.slice(0, resource.indexOf('/') + 1)}*`;
  return pulse?.problems.find(([name]) => name === resource || name === group)?.[1];
}

function toStream(head: Head, shape: Shape, pulse: Pulse | undefined): Stream {
  const isThis = ([name]: [string, unknown]): boolean => name === head.id.resource;
  const quiet = pulse?.streams.find(isThis)?.[1];
  const problem = problemOf(pulse, head.id.resource);
  return {
    ...head,
    shape,
    watermark: laterOf(head.logEnd, quiet?.version ?? head.logEnd),
    seenAt: Math.max(head.time, quiet?.time ?? 0),
    quiet,
    problem: problem === NO_BASELINE_YET ? undefined : problem,
    goneAt: pulse?.gone.find(isThis)?.[1],
    pulse,
  };
}

/** Undefined until its first baseline is complete. */
export async function readStream(table: Table, id: StreamId): Promise<Stream | undefined> {
  const keys = [headKey(id), shapeKey(id), pulseKey(id)];
  const items = await table.getMany(keys);
  const [head, shape, pulse] = keys.map(({ pk }) => items.find((item) => item.pk === pk));
  return head && shape && toStream(toHead(id, head), toDoc<Shape>(shape).value, pulse && toDoc<Pulse>(pulse).value);
}

export async function listStreams(table: Table, id: EpochId): Promise<Stream[]> {
  const [heads, docs, pulse] = await Promise.all([
    listHeads(table, id),
    collect(queryDocs<Shape>(table, { pk: epochPartition('shapes', id) })),
    readPulse(table, id),
  ]);
  const shapes = new Map(docs.map(({ key, value }) => [key.sk, value]));
  return heads.flatMap((head) => {
    const shape = shapes.get(head.id.resource);
    return shape === undefined ? [] : toStream(head, shape, pulse);
  });
}
