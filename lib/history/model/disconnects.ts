import { firstOf } from '../../common/streams.ts';
import { queryDocs, toItem } from '../../store/documents.ts';
import type { Table } from '../../store/table.ts';
import type { Disconnect } from '../../wire/messages.ts';
import { padTime, streamPartition, type StreamId } from './keys.ts';

export async function putDisconnect(table: Table, id: StreamId, away: Disconnect): Promise<void> {
  await table.put(toItem({ pk: streamPartition('away', id), sk: padTime(away.to) }, away));
}

/** The absence of the forwarder that `time` lies in, if there was one. */
export async function disconnectAt(table: Table, id: StreamId, time: number): Promise<Disconnect | undefined> {
  const query = { pk: streamPartition('away', id), from: padTime(time + 1), pageSize: 1 };
  const next = (await firstOf(queryDocs<Disconnect>(table, query)))?.value;
  return next !== undefined && next.from < time ? next : undefined;
}

const MAX_LISTED = 100;

/** The first absences that reach into the time from `since` to `until`. */
export async function disconnectsAfter(
  table: Table,
  id: StreamId,
  since: number,
  until: number,
): Promise<Disconnect[]> {
  const aways: Disconnect[] = [];
  const query = { pk: streamPartition('away', id), from: padTime(since), pageSize: MAX_LISTED };
  for await (const { value } of queryDocs<Disconnect>(table, query)) {
    if (value.from >= until || aways.push(value) === MAX_LISTED) break;
  }
  return aways;
}
