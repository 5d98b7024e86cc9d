import { collect } from '../../common/streams.ts';
import { HOUR } from '../../common/time.ts';
import { unpadVersion, type Version } from '../../kube/version.ts';
import type { Attributes, Item, Key, Table } from '../../store/table.ts';
import { checkFormat } from '../../wire/format.ts';
import { epochPartition, type EpochId, type StreamId } from './keys.ts';

/** The one item of a stream that changes with each batch. It is kept under a write unit. */
export interface Head {
  id: StreamId;
  /** The end of the unbroken cover of batches from the newest baseline. */
  logEnd: Version;
  /** When the forwarder saw the stream at `logEnd`. */
  time: number;
  apiVersion: string;
  baseline: Version;
  /** The oldest version that may be read, and its time. */
  floor: Version;
  floorTime: number;
  /** Totals since `since`, for deciding when to compact and for estimating cost. */
  since: number;
  weight: number;
  events: number;
  batches: number;
  /** The `weight` at which the next snapshot is due. */
  compactAt: number;
  /** The size of the newest snapshot, for estimating cost. */
  snapshotBytes: number;
  maintainedAt: number;
  /** What lies below `to` may be deleted from the time `at`. One that ran out of time has a partition and a key to resume at. */
  sweep?: { to: Version; at: number; resume?: Key };
}

export function headKey(id: StreamId): Key {
  return { pk: epochPartition('heads', id), sk: id.resource };
}

export function toHead(id: EpochId, item: Item): Head {
  checkFormat(item['format'], `the head of ${item.sk}`);
  const version = (name: keyof Attributes): Version => unpadVersion(String(item[name]));
  const number = (name: keyof Attributes): number => Number(item[name] ?? 0);
  const { sweepPk: pk, sweepSk: sk } = item;
  const resume = typeof pk === 'string' && typeof sk === 'string' ? { pk, sk } : undefined;
  return {
    id: { cluster: id.cluster, epoch: id.epoch, resource: item.sk },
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
    sweep: item['sweepTo'] === undefined ? undefined : { to: version('sweepTo'), at: number('sweepAt'), resume },
  };
}

/** Undefined until the stream's first baseline is complete. */
export async function readHead(table: Table, id: StreamId): Promise<Head | undefined> {
  const item = await table.get(headKey(id));
  return item && toHead(id, item);
}

export async function listHeads(table: Table, id: EpochId): Promise<Head[]> {
  return (await collect(table.query({ pk: epochPartition('heads', id) }))).map((item) => toHead(id, item));
}

/** Longer than any function runs, so that whoever read the old floor has finished. */
export const GRACE = HOUR;
