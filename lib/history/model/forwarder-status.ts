import { SECOND } from '../../common/time.ts';
import { readDoc } from '../../store/documents.ts';
import type { Table } from '../../store/table.ts';
import type { Heartbeat, Bookmark } from '../../wire/messages.ts';
import type { Period } from './clock-faults.ts';
import { forwarderStatusKey, type EpochId } from './keys.ts';

/** The heartbeats of an epoch, merged into one stored item. write/heartbeat.ts writes it. */
export interface ForwarderStatus extends Pick<Heartbeat, 'time' | 'everyMs' | 'server' | 'problems' | 'redaction'> {
  /** Each stream's newest bookmark. One is accepted only after the stream's log has reached the bookmark's `end`. */
  streams: [resource: string, bookmark: Bookmark][];
  /** The resources that the cluster no longer serves, each with the time of the first heartbeat that said so. */
  gone: [resource: string, time: number][];
  /** The last heartbeat's time by the forwarder's own clock, if `time` is a correction of it. */
  statedTime?: number;
  /** How long the last heartbeat waited for `ingest`, if that was longer than `everyMs`. */
  delayMs?: number;
  /** The times of the heartbeats before and after the last long silence. A clock that jumps ahead looks the same. */
  lastSilence?: { from: number; to: number };
  /** The last few such silences, oldest first, without those that the clock has since stepped back into. */
  silences?: Period[];
}

export async function readForwarderStatus(table: Table, id: EpochId): Promise<ForwarderStatus | undefined> {
  return (await readDoc<ForwarderStatus>(table, forwarderStatusKey(id)))?.value;
}

/**
 * Whether `seenAt` is older than three heartbeat intervals, plus some slack for delivery. A time that is equally far in
 * the future came from a wrong clock, and is stale too.
 */
export function isStale(seenAt: number, status: ForwarderStatus | undefined, now: number): boolean {
  return Math.abs(now - seenAt) > 3 * (status?.everyMs ?? 30 * SECOND) + 5 * SECOND;
}
