// Checks a forwarder's times against `sentAt`, the time that the bus put on the event by its own clock. A time that
// cannot be right is replaced by `sentAt`. A clock fault is stored first, so that reads of that period get a warning.
import { SECOND } from '../../common/time.ts';
import { isBefore, type Version } from '../../kube/version.ts';
import type { Table } from '../../store/table.ts';
import type { Disconnect, Heartbeat } from '../../wire/messages.ts';
import { addClockFault, isAhead, readClockFaults, swapLateHeartbeat } from '../model/clock-faults.ts';
import { findEpoch } from '../model/epochs.ts';
import { isStale, readForwarderStatus, type ForwarderStatus } from '../model/forwarder-status.ts';
import type { Head } from '../model/head.ts';
import type { EpochId, StreamId } from '../model/keys.ts';

/** The normal delay, in which a message is batched, compressed and perhaps retried before it reaches the bus. */
const MAX_DELAY = 10 * SECOND;

function isLate(time: number, sentAt: number): boolean {
  return time < sentAt - MAX_DELAY;
}

/**
 * The clock may have gone wrong at any time since the last heartbeat, so the fault starts there. A heartbeat can
 * overtake a message, so the fault starts at least one heartbeat interval before `sentAt`.
 */
async function recordClockFault(
  table: Table,
  id: EpochId,
  status: ForwarderStatus | undefined,
  sentAt: number,
  since: number = sentAt,
): Promise<void> {
  const startedAt = (await findEpoch(table, id))?.startedAt ?? 0;
  const lastRight = status === undefined ? 0 : Math.min(status.time, sentAt - status.everyMs);
  await addClockFault(table, id, { from: Math.min(since, Math.max(startedAt, lastRight)), to: sentAt });
}

/** The times in a batch or a baseline, and the version that it reaches. */
export interface StatedTimes {
  type: 'batch' | 'baseline';
  version: Version;
  earliest: number;
  latest: number;
  /** How long the forwarder held the earliest change back on purpose. */
  heldMs?: number;
}

/**
 * Returns whether the stated times can be trusted, and stores a clock fault if not. A time well before `sentAt` means
 * either a delayed message or a clock that is behind. Heartbeats tell these apart: while a change is delayed, they keep
 * arriving, but their bookmark for its stream does not move past it.
 *
 *   sent at   stated   stream last seen   last heartbeat
 *   03:10     05:10                                        the clock is ahead
 *   03:10     01:10    03:09              03:09            the clock is behind
 *   03:10     03:05    03:05              03:09            the message was delayed: trusted
 *   03:10     03:05    03:05              03:05            it could be either: not trusted
 */
export async function checkTimes(
  table: Table,
  id: StreamId,
  head: Head | undefined,
  { type, version, earliest, latest, heldMs = 0 }: StatedTimes,
  sentAt: number,
): Promise<boolean> {
  if (!isLate(earliest + heldMs, sentAt)) {
    if (!isAhead(latest, sentAt)) return true;
    await recordClockFault(table, id, await readForwarderStatus(table, id), sentAt);
    return false;
  }
  const [status, epoch, { periods }] = await Promise.all([
    readForwarderStatus(table, id),
    findEpoch(table, id),
    readClockFaults(table, id),
  ]);
  const startedAt = epoch?.startedAt ?? 0;
  const bookmark = status?.streams.find(([resource]) => resource === id.resource)?.[1];
  const seen = head !== undefined && isBefore(head.logEnd, version) ? [head.time, bookmark?.time ?? 0] : [];
  const notBefore = Math.max(0, ...[startedAt, ...seen].filter((time) => !isAhead(time, sentAt)));
  const heardAt = status?.time ?? startedAt;
  // A baseline has the time of its first page, so it is normal for a large one to arrive late.
  const wasHeard = type === 'baseline' ? !isStale(heardAt, status, sentAt) : heardAt > earliest;
  const wasRight = periods.every(({ to }) => to < earliest);
  if (wasHeard && wasRight && !isAhead(notBefore, earliest) && !isAhead(latest, sentAt)) return true;
  await recordClockFault(table, id, status, sentAt, Math.max(earliest, notBefore));
  return false;
}

/** A heartbeat whose times have been checked against the bus's clock, and corrected if necessary. */
export interface CheckedHeartbeat extends Heartbeat {
  /** The `time` that the forwarder gave, if that was replaced. */
  statedTime?: number;
}

export async function checkHeartbeat(
  table: Table,
  id: EpochId,
  heartbeat: Heartbeat,
  sentAt: number,
): Promise<CheckedHeartbeat> {
  const behindBy = (await isBehind(table, id, heartbeat.time, sentAt)) ? sentAt - heartbeat.time : 0;
  const times = [heartbeat.time, ...heartbeat.streams.map(([, { time }]) => time)];
  if (behindBy === 0 && !times.some((time) => isAhead(time, sentAt))) return heartbeat;
  await recordClockFault(table, id, await readForwarderStatus(table, id), sentAt);
  const corrected = (time: number): number => Math.min(time + behindBy, sentAt);
  return {
    ...heartbeat,
    time: corrected(heartbeat.time),
    statedTime: heartbeat.time,
    streams: heartbeat.streams.map(([resource, bookmark]) => [
      resource,
      { ...bookmark, time: corrected(bookmark.time) },
    ]),
  };
}

/**
 * Whether the forwarder's clock is behind. A single late heartbeat may be an old one, and correcting its time would
 * make a dead forwarder look alive. Only a clock that is behind makes two in a row late by the same amount.
 */
async function isBehind(table: Table, id: EpochId, time: number, sentAt: number): Promise<boolean> {
  if (!isLate(time, sentAt)) return false;
  const by = sentAt - time;
  const previous = await swapLateHeartbeat(table, id, { time, by });
  return previous !== undefined && Math.abs(by - previous.by) < Math.min((time - previous.time) / 2, MAX_DELAY);
}

/**
 * Corrects a disconnect's times. A forwarder reports a disconnect as soon as it ends, so `sentAt` replaces an end that
 * came from a wrong clock. A start that is in the future is replaced by the time when the stream was last seen.
 */
export function checkDisconnect(
  disconnect: Disconnect,
  lastSeen: number,
  sentAt: number | undefined,
  isCorrected: boolean,
): Disconnect {
  if (sentAt === undefined || !(isCorrected || disconnect.to < disconnect.from || isAhead(disconnect.to, sentAt))) {
    return disconnect;
  }
  return { from: isAhead(disconnect.from, sentAt) ? Math.min(lastSeen, sentAt) : disconnect.from, to: sentAt };
}
