import { SECOND } from '../../common/time.ts';
import { readDoc } from '../../store/documents.ts';
import type { Table } from '../../store/table.ts';
import type { Heartbeat, Bookmark } from '../../wire/messages.ts';
import { forwarderStatusKey, type EpochId } from './keys.ts';

/** What the heartbeats of an epoch add up to. */
export interface ForwarderStatus extends Pick<Heartbeat, 'time' | 'everyMs' | 'server' | 'problems'> {
  /** Only claims that count: the log had reached their `end`. */
  streams: [resource: string, quiet: Bookmark][];
  /** With the time at which each was first missed. */
  gone: [resource: string, time: number][];
  /** The last heartbeat's time by the forwarder's own clock, if `time` is a correction of it. */
  statedTime?: number;
  /** How long the last heartbeat waited for `ingest`, if that was longer than `everyMs`. */
  delayMs?: number;
  /** The two heartbeats around the last silence, or around the clock's last jump ahead. */
  lastSilence?: { from: number; to: number };
}

export async function readForwarderStatus(table: Table, id: EpochId): Promise<ForwarderStatus | undefined> {
  return (await readDoc<ForwarderStatus>(table, forwarderStatusKey(id)))?.value;
}

/** Three missed heartbeats, and some slack for delivery. A time as far after `now` came from a wrong clock. */
export function isStale(seenAt: number, pulse: ForwarderStatus | undefined, now: number): boolean {
  return Math.abs(now - seenAt) > 3 * (pulse?.everyMs ?? 30 * SECOND) + 5 * SECOND;
}
