import type { Services } from '../../store/services.ts';
import { currentEpoch, type Epoch } from '../model/epochs.ts';
import { isStale, readForwarderStatus } from '../model/forwarder-status.ts';
import { listStreams, type Stream } from '../model/streams.ts';
import { isAhead } from '../write/clock.ts';

export interface RecordingHealth {
  /** Absent until a forwarder has connected. */
  epoch?: Epoch;
  /** Whether heartbeats are arriving. A forwarder sends none while it cannot reach its cluster. */
  alive: boolean;
  /** The last heartbeat's time. */
  heardAt?: number;
  /** The resources that the cluster has and that have a baseline. `shape` is the discovery entry. */
  streams: Stream[];
  /** Resources, or groups as `group/*`, that are not being recorded. */
  unrecorded: { resource: string; reason: string }[];
}

export async function clusterHealth({ table, now }: Services, cluster: string): Promise<RecordingHealth> {
  const epoch = await currentEpoch(table, cluster);
  if (epoch === undefined) return { alive: false, streams: [], unrecorded: [] };
  const streams = await listStreams(table, epoch);
  const pulse = streams[0]?.forwarder ?? (await readForwarderStatus(table, epoch));
  const recorded = new Set(streams.filter(({ problem }) => problem === undefined).map(({ id }) => id.resource));
  return {
    epoch,
    alive: pulse !== undefined && !isStale(pulse.time, pulse, now()),
    heardAt: pulse?.time,
    streams: streams.filter(({ goneAt }) => goneAt === undefined),
    unrecorded: (pulse?.problems ?? [])
      .filter(([resource]) => !recorded.has(resource))
      .map(([resource, reason]) => ({ resource, reason })),
  };
}

/**
 * Whether history is out of date because `ingest` has a backlog, and not because the forwarder is silent:
 *
 *   the last heartbeat is 3 min old, and waited 2 min      behind
 *   it is 3 min old, and did not wait                      silent
 *   it is 20 min old, and waited 2 min                     silent: the next should have come through by now
 */
export async function isIngestBehind({ table, now }: Services, cluster: string): Promise<boolean> {
  const epoch = await currentEpoch(table, cluster);
  const pulse = epoch && (await readForwarderStatus(table, epoch));
  if (pulse?.delayMs === undefined) return false;
  const age = now() - pulse.time;
  return age > 0 && isStale(pulse.time, pulse, now()) && age < 4 * pulse.delayMs;
}

/** A change that a wrong clock dated in the future says nothing of when its stream was last heard. */
export function lastHeard({ seenAt, bookmark: quiet }: Stream, now: number): number {
  return isAhead(seenAt, now) ? (quiet?.time ?? seenAt) : seenAt;
}

/** Whether what history holds of this stream is the cluster as it is now. */
export function isCurrent(stream: Stream, now: number): boolean {
  return stream.problem === undefined && !isStale(lastHeard(stream, now), stream.forwarder, now);
}

/** How far behind now the slowest stream that should be recorded is. */
export function lagOf({ streams }: RecordingHealth, now: number): number | undefined {
  const lags = streams.filter(({ problem }) => problem === undefined).map((one) => now - lastHeard(one, now));
  return lags.length === 0 ? undefined : Math.max(0, ...lags);
}
