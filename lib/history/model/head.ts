import { collect } from '../../common/streams.ts';
import { HOUR } from '../../common/time.ts';
import { unpadVersion, type Version } from '../../kube/version.ts';
import type { Attributes, Item, Key, Table } from '../../store/table.ts';
import { checkFormat } from '../../wire/format.ts';
import { epochPartition, type EpochId, type StreamId } from './keys.ts';

/** A stream's id as its head gives it. Entries can be read only with this: see mask.ts. */
export interface HeadId extends StreamId {
  /** How many purges of the resource a read must apply, if any. */
  purged: number | undefined;
}

/**
 * A stream's mutable state: the only item that is updated for every batch. It is kept below 1 KB, so that an update
 * costs one DynamoDB write unit. The members are named after the stored attributes.
 */
export interface Head {
  id: HeadId;
  /**
   * The version up to which batches follow the newest baseline without a hole. Only stored data moves it (see
   * write/log-end.ts), so it stands still on an idle stream. The watermark also counts bookmarks (see streams.ts).
   */
  logEnd: Version;
  /** When the forwarder saw the stream at `logEnd`. */
  time: number;
  /** The apiVersion and the resourceVersion of the newest baseline. */
  apiVersion: string;
  baseline: Version;
  /** The oldest version that may be read (etcd's compact revision), and its time. */
  floor: Version;
  floorTime: number;
  /** The time of the first baseline. The next three are totals since then, for compaction and for cost estimates. */
  since: number;
  /** The log's size in bytes, as `logBytesOf` counts them. */
  weight: number;
  events: number;
  batches: number;
  /** The `weight` at which the next snapshot is due. */
  compactAt: number;
  /** The size of the newest snapshot, for estimating cost. */
  snapshotBytes: number;
  /** When retention last ran. */
  maintainedAt: number;
  /** The latest periods in which nothing happened: see quiet.ts. */
  quiet?: string;
  /**
   * A scheduled deletion: items below the version `to` may be deleted from the time `at` on. If a sweep ran out of
   * time, `resume` is the key at which it stopped.
   */
  sweep?: { to: Version; at: number; resume?: Key };
  /** The `to` of the last sweep that finished. */
  sweptTo?: Version;
  /** How many of the purges have been erased. */
  erased: number;
  /** The padded version from which another pass of erasing is due, and the pass under way: see maintain/erase.ts. */
  eraseFrom?: string;
  erasing?: string;
}

export function headKey(id: StreamId): Key {
  return { pk: epochPartition('heads', id), sk: id.resource };
}

export function toHead(id: EpochId, item: Item): Head {
  checkFormat(item['format'], `the head of ${item.sk}`);
  const version = (name: keyof Attributes): Version => unpadVersion(String(item[name]));
  const number = (name: keyof Attributes): number => Number(item[name] ?? 0);
  const { sweepPk: pk, sweepSk: sk, quiet, purged, eraseFrom, erasing } = item;
  const resume = typeof pk === 'string' && typeof sk === 'string' ? { pk, sk } : undefined;
  return {
    id: {
      cluster: id.cluster,
      epoch: id.epoch,
      resource: item.sk,
      purged: typeof purged === 'number' ? purged : undefined,
    },
    logEnd: version('logEnd'),
    time: number('time'),
    apiVersion: String(item['apiVersion']),
    baseline: version('baseline'),
    floor: version('floor'),
    floorTime: number('floorTime'),
    since: number('since'),
    weight: number('weight'),
    events: number('events'),
    batches: number('batches'),
    compactAt: number('compactAt'),
    snapshotBytes: number('snapshotBytes'),
    maintainedAt: number('maintainedAt'),
    quiet: typeof quiet === 'string' ? quiet : undefined,
    sweep: item['sweepTo'] === undefined ? undefined : { to: version('sweepTo'), at: number('sweepAt'), resume },
    sweptTo: item['sweptTo'] === undefined ? undefined : version('sweptTo'),
    erased: number('erased'),
    eraseFrom: typeof eraseFrom === 'string' ? eraseFrom : undefined,
    erasing: typeof erasing === 'string' ? erasing : undefined,
  };
}

/** Returns undefined until the stream's first baseline is complete. */
export async function readHead(table: Table, id: StreamId): Promise<Head | undefined> {
  const item = await table.get(headKey(id));
  return item && toHead(id, item);
}

/** Lists the heads of an epoch: all of them, or those of the given resources. */
export async function listHeads(table: Table, id: EpochId, resources?: readonly string[]): Promise<Head[]> {
  return (await streamItems(table, epochPartition('heads', id), resources)).map((item) => toHead(id, item));
}

/** Reads a partition that has an item for each stream, or only the items of some resources. */
export async function streamItems(table: Table, pk: string, resources: readonly string[] | undefined): Promise<Item[]> {
  if (resources === undefined) return collect(table.query({ pk }));
  return resources.length === 0 ? [] : table.getMany([...new Set(resources)].map((sk) => ({ pk, sk })));
}

/** How long deletion waits after data becomes unreadable. No function runs this long, so every reader has finished. */
export const GRACE = HOUR;
