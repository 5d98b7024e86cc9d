// The table keys of history. They are stored, so some keep older names: `trails` is the key index, `away` holds
// disconnects, `shapes` holds ApiResources, and `pulses` holds the forwarder's status.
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

/** Names the stream in keys. It is also the owner of the stream's blobs. */
export function streamName(id: StreamId): string {
  return `${id.cluster}#${padEpoch(id.epoch)}#${id.resource}`;
}

/**
 * Each stream has one partition of each kind, and one for blobs. `pending` holds messages that wait for their parts.
 */
export const STREAM_PARTITIONS = ['log', 'snapshots', 'pending', 'trails', 'away'] as const;

export function streamPartition(kind: (typeof STREAM_PARTITIONS)[number], id: StreamId): string {
  return `${kind}#${streamName(id)}`;
}

/** Each of these partitions holds one item per stream of the epoch. */
export function epochPartition(kind: 'streams' | 'heads' | 'shapes', id: EpochId): string {
  return `${kind}#${id.cluster}#${padEpoch(id.epoch)}`;
}

export function forwarderStatusKey(id: EpochId): Key {
  return { pk: `pulses#${id.cluster}`, sk: padEpoch(id.epoch) };
}

export function clockKey(id: EpochId): Key {
  return { ...forwarderStatusKey(id), sk: `${padEpoch(id.epoch)}#clock` };
}
