// Checks a forwarder's times against `sentAt`: the time that the bus put on the event, by a clock of its own.
// A time that cannot be right is replaced by `sentAt`, and the period is noted first, so that reads of it are warned.
import { SECOND } from '../../common/time.ts';
import { isBefore, type Version } from '../../kube/version.ts';
import type { Table } from '../../store/table.ts';
import type { Disconnect, Heartbeat } from '../../wire/messages.ts';
import { addClockFault, isAhead, readClockFaults, swapLateHeartbeat } from '../model/clock-faults.ts';
import { findEpoch } from '../model/epochs.ts';
import { isStale, readForwarderStatus, type ForwarderStatus } from '../model/forwarder-status.ts';
import type { Head } from '../model/head.ts';
import type { EpochId, StreamId } from '../model/keys.ts';

/** A message is gathered, compressed and perhaps retried before the bus has it. */
const MAX_DELAY = 10 * SECOND;

function isLate(time: number, sentAt: number): boolean {
  return time < sentAt - MAX_DELAY;
}

/** The clock may have gone wrong at any time since the last heartbeat. That can overtake a message, so allow one more. */
async function noteFault(
  table: Table,
  id: EpochId,
  pulse: ForwarderStatus | undefined,
  sentAt: number,
  since: number = sentAt,
): Promise<void> {
  const startedAt = (await findEpoch(table, id))?.startedAt ?? 0;
  const lastRight = pulse === undefined ? 0 : Math.min(pulse.time, sentAt - pulse.everyMs);
  await addClockFault(table, id, { from: Math.min(since, Math.max(startedAt, lastRight)), to: sentAt });
}

/** The times in a batch or a baseline, and the version that it reaches. */
export interface Stated {
  type: 'batch' | 'baseline';
  version: Version;
  earliest: number;
  latest: number;
}

/**
 * Whether the times can stand. An early one was either held up or taken from a clock that is behind. While a change is
 * held up, heartbeats go on and do not move its stream past it:
 *
 *   sent at   says    stream last seen   last heartbeat
 *   03:10     05:10                                       ahead
 *   03:10     01:10   03:09              03:09            behind
 *   03:10     03:05   03:05              03:09            held up, and stands
 *   03:10     03:05   03:05              03:05            cannot be told, and does not
 */
export async function checkTimes(
  table: Table,
  id: StreamId,
  head: Head | undefined,
  { type, version, earliest, latest }: Stated,
  sentAt: number,
): Promise<boolean> {
  if (!isLate(earliest, sentAt)) {
    if (!isAhead(latest, sentAt)) return true;
    await noteFault(table, id, await readForwarderStatus(table, id), sentAt);
    return false;
  }
  const [pulse, epoch, { periods }] = await Promise.all([
    readForwarderStatus(table, id),
    findEpoch(table, id),
    readClockFaults(table, id),
  ]);
  const startedAt = epoch?.startedAt ?? 0;
  const quiet = pulse?.streams.find(([resource]) => resource === id.resource)?.[1];
  const seen = head !== undefined && isBefore(head.logEnd, version) ? [head.time, quiet?.time ?? 0] : [];
  const notBefore = Math.max(0, ...[startedAt, ...seen].filter((time) => !isAhead(time, sentAt)));
  const heardAt = pulse?.time ?? startedAt;
  // A baseline has the time of its first page, so a large one is late as a rule.
  const wasHeard = type === 'baseline' ? !isStale(heardAt, pulse, sentAt) : heardAt > earliest;
  const wasRight = periods.every(({ to }) => to < earliest);
  if (wasHeard && wasRight && !isAhead(notBefore, earliest) && !isAhead(latest, sentAt)) return true;
  await noteFault(table, id, pulse, sentAt, Math.max(earliest, notBefore));
  return false;
}

/** A heartbeat with its times on the bus's clock. */
export interface CheckedHeartbeat extends Heartbeat {
  /** The `time` that the forwarder gave, if that was replaced. */
  statedTime?: number;
}

export async function checkHeartbeat(
  table: Table,
  id: EpochId,
  beat: Heartbeat,
  sentAt: number,
): Promise<CheckedHeartbeat> {
  const behindBy = (await isBehind(table, id, beat.time, sentAt)) ? sentAt - beat.time : 0;
  const times = [beat.time, ...beat.streams.map(([, { time }]) => time)];
  if (behindBy === 0 && !times.some((time) => isAhead(time, sentAt))) return beat;
  await noteFault(table, id, await readForwarderStatus(table, id), sentAt);
  const corrected = (time: number): number => Math.min(time + behindBy, sentAt);
  return {
    ...beat,
    time: corrected(beat.time),
    statedTime: beat.time,
    streams: beat.streams.map(([resource, quiet]) => [resource, { ...quiet, time: corrected(quiet.time) }]),
  };
}

/**
 * One late heartbeat may be an old one, which must not make a dead forwarder look alive. Only a clock that is behind
 * makes two in a row late by the same amount.
 */
async function isBehind(table: Table, id: EpochId, time: number, sentAt: number): Promise<boolean> {
  if (!isLate(time, sentAt)) return false;
  const by = sentAt - time;
  const previous = await swapLateHeartbeat(table, id, { time, by });
  return previous !== undefined && Math.abs(by - previous.by) < Math.min((time - previous.time) / 2, MAX_DELAY);
}

/**
 * A forwarder tells of an absence as soon as it has ended. So where a wrong clock gave the end, `sentAt` replaces it.
 * A start that has not come yet is replaced by the time at which the stream was last seen.
 */
export function checkDisconnect(
  away: Disconnect,
  lastSeen: number,
  sentAt: number | undefined,
  isCorrected: boolean,
): Disconnect {
  if (sentAt === undefined || !(isCorrected || away.to < away.from || isAhead(away.to, sentAt))) {
    return away;
  }
  return { from: isAhead(away.from, sentAt) ? Math.min(lastSeen, sentAt) : away.from, to: sentAt };
}
