// A disconnect is a period in which the forwarder had no watch open on a stream. Its partition is named `away`.
import { firstOf } from '../../common/streams.ts';
import { SECOND } from '../../common/time.ts';
import { queryDocs, toItem } from '../../store/documents.ts';
import type { Table } from '../../store/table.ts';
import type { Disconnect } from '../../wire/messages.ts';
import { padTime, streamPartition, type StreamId } from './keys.ts';

/** Renewing a watch causes a short disconnect, which is not worth a warning. */
const BRIEF = 5 * SECOND;

export function isLong({ from, to }: Disconnect): boolean {
  return to - from > BRIEF;
}

export async function putDisconnect(table: Table, id: StreamId, disconnect: Disconnect): Promise<void> {
  await table.put(toItem({ pk: streamPartition('away', id), sk: padTime(disconnect.to) }, disconnect));
}

/** Returns the disconnect that contains `time`, if there is one. */
export async function disconnectAt(table: Table, id: StreamId, time: number): Promise<Disconnect | undefined> {
  const query = { pk: streamPartition('away', id), from: padTime(time + 1), pageSize: 1 };
  const next = (await firstOf(queryDocs<Disconnect>(table, query)))?.value;
  return next !== undefined && next.from < time ? next : undefined;
}

/** Yields the disconnects that ended at or after `time`, newest first. */
export async function* disconnectsBackTo(table: Table, id: StreamId, time: number): AsyncGenerator<Disconnect> {
  const query = { pk: streamPartition('away', id), from: padTime(time), descending: true, pageSize: 500 };
  for await (const { value } of queryDocs<Disconnect>(table, query)) yield value;
}

/** Returns the long disconnects that overlap the period from `since` to `until`, in the order in which they ended. */
export async function longDisconnects(table: Table, id: StreamId, since: number, until: number): Promise<Disconnect[]> {
  const disconnects: Disconnect[] = [];
  const query = { pk: streamPartition('away', id), from: padTime(since), pageSize: 500 };
  for await (const { value } of queryDocs<Disconnect>(table, query)) {
    if (value.from >= until) break;
    if (isLong(value)) disconnects.push(value);
  }
  return disconnects;
}

const MAX_LISTED = 100;

/** Returns the earliest disconnects that overlap the period from `since` to `until`. */
export async function disconnectsAfter(
  table: Table,
  id: StreamId,
  since: number,
  until: number,
): Promise<Disconnect[]> {
  const disconnects: Disconnect[] = [];
  const query = { pk: streamPartition('away', id), from: padTime(since), pageSize: MAX_LISTED };
  for await (const { value } of queryDocs<Disconnect>(table, query)) {
    if (value.from >= until || disconnects.push(value) === MAX_LISTED) break;
  }
  return disconnects;
}
