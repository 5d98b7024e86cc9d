import type { Services } from '../../store/services.ts';
import type { Table } from '../../store/table.ts';
import { NO_BASELINE_YET } from '../../wire/messages.ts';
import { isAhead } from '../model/clock-faults.ts';
import { currentEpoch, type Epoch } from '../model/epochs.ts';
import { isStale, readForwarderStatus, type ForwarderStatus } from '../model/forwarder-status.ts';
import { listStreams, type Stream } from '../model/streams.ts';

export interface RecordingHealth {
  /** Absent until a forwarder has connected. */
  epoch?: Epoch;
  /** Whether heartbeats are arriving. A forwarder sends none while it cannot reach its cluster. */
  alive: boolean;
  /** The time of the last heartbeat. */
  heardAt?: number;
  /** The streams that have a baseline, without those whose resource the cluster no longer serves. */
  streams: Stream[];
  /** Resources, or groups as `group/*`, that are not being recorded. */
  unrecorded: { resource: string; reason: string }[];
}

export async function clusterHealth({ table, now }: Services, cluster: string): Promise<RecordingHealth> {
  const epoch = await currentEpoch(table, cluster);
  if (epoch === undefined) return { alive: false, streams: [], unrecorded: [] };
  const streams = await listStreams(table, epoch);
  const forwarder = streams[0]?.forwarder ?? (await readForwarderStatus(table, epoch));
  const recorded = new Set(streams.filter(({ problem }) => problem === undefined).map(({ id }) => id.resource));
  return {
    epoch,
    alive: forwarder !== undefined && !isStale(forwarder.time, forwarder, now()),
    heardAt: forwarder?.time,
    streams: streams.filter(({ goneAt }) => goneAt === undefined),
    unrecorded: (forwarder?.problems ?? [])
      .filter(([resource]) => !recorded.has(resource))
      .map(([resource, reason]) => ({ resource, reason })),
  };
}

/** Whether no heartbeats are arriving. Unlike `clusterHealth`, this reads no stream. */
export async function isForwarderSilent({ table, now }: Services, cluster: string): Promise<boolean> {
  const forwarder = await currentForwarder(table, cluster);
  return forwarder === undefined || isStale(forwarder.time, forwarder, now());
}

export async function currentForwarder(table: Table, cluster: string): Promise<ForwarderStatus | undefined> {
  const epoch = await currentEpoch(table, cluster);
  return epoch && readForwarderStatus(table, epoch);
}

/**
 * Whether history is out of date because `ingest` has a backlog, and not because the forwarder is silent:
 *
 *   the last heartbeat is 3 min old, and waited 2 min      behind
 *   it is 3 min old, and did not wait                      silent
 *   it is 20 min old, and waited 2 min                     silent: the next should have come through by now
 */
export async function isIngestBehind({ table, now }: Services, cluster: string): Promise<boolean> {
  return showsBacklog(await currentForwarder(table, cluster), now());
}

export function showsBacklog(forwarder: ForwarderStatus | undefined, now: number): boolean {
  if (forwarder?.delayMs === undefined) return false;
  const age = now - forwarder.time;
  return age > 0 && isStale(forwarder.time, forwarder, now) && age < 4 * forwarder.delayMs;
}

/**
 * When the forwarder last reported on this stream. If a wrong clock dated the last change in the future, the time of
 * the bookmark is used instead.
 */
export function lastHeard({ seenAt, bookmark }: Stream, now: number): number {
  return isAhead(seenAt, now) ? (bookmark?.time ?? seenAt) : seenAt;
}

/** Whether the stream is recent enough to stand in for the live cluster. */
export function isCurrent(stream: Stream, now: number): boolean {
  return stream.problem === undefined && !isStale(lastHeard(stream, now), stream.forwarder, now);
}

/** How far the slowest stream lags behind `now`, in milliseconds. Streams with a known problem do not count. */
export function lagOf({ streams }: RecordingHealth, now: number): number | undefined {
  const lags = streams.filter(({ problem }) => problem === undefined).map((one) => now - lastHeard(one, now));
  return lags.length === 0 ? undefined : Math.max(0, ...lags);
}

/**
 * Returns the lag by the bookmarks alone, which needs no stream to be read. It can be higher than `lagOf`, by one
 * heartbeat. It is undefined unless every stream that is being recorded has a recent bookmark.
 */
export function lagOfBookmarks(forwarder: ForwarderStatus, now: number): number | undefined {
  const isStarting = forwarder.problems.some(([, reason]) => reason === NO_BASELINE_YET);
  const unrecorded = new Set([...forwarder.gone, ...forwarder.problems].map(([resource]) => resource));
  const times = forwarder.streams.flatMap(([resource, { time }]) => (unrecorded.has(resource) ? [] : time));
  if (isStarting || times.length === 0 || times.some((time) => isStale(time, forwarder, now))) return undefined;
  return Math.max(0, now - Math.min(...times));
}
