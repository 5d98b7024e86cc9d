import type { Key } from '../../store/table.ts';

export interface EpochId {
  cluster: string;
  epoch: number;
}

export interface StreamId extends EpochId {
  /** A resource's id, such as `apps/deployments`. */
  resource: string;
}

export function padEpoch(epoch: number): string {
  return String(epoch).padStart(6, '0');
}

export function padTime(time: number): string {
  return String(Math.max(0, time)).padStart(15, '0');
}

/** The stream's name in keys, and the owner of its blobs. */
export function streamName(id: StreamId): string {
  return `${id.cluster}#${padEpoch(id.epoch)}#${id.resource}`;
}

/** Each stream has a partition of each of these, and one of blobs. */
export const STREAM_PARTITIONS = ['log', 'snapshots', 'pending', 'trails', 'away'] as const;

export function streamPartition(kind: (typeof STREAM_PARTITIONS)[number], id: StreamId): string {
  return `${kind}#${streamName(id)}`;
}

/** An item per stream in each. */
export function epochPartition(kind: 'streams' | 'heads' | 'shapes', id: EpochId): string {
  return `${kind}#${id.cluster}#${padEpoch(id.epoch)}`;
}

export function forwarderStatusKey(id: EpochId): Key {
  return { pk: `pulses#${id.cluster}`, sk: padEpoch(id.epoch) };
}

export function clockKey(id: EpochId): Key {
  return { ...forwarderStatusKey(id), sk: `${padEpoch(id.epoch)}#clock` };
}
