import { firstOf } from '../../common/streams.ts';
import { queryDocs, toItem } from '../../store/documents.ts';
import type { Table } from '../../store/table.ts';
import type { Away } from '../../wire/messages.ts';
import { padTime, streamPartition, type StreamId } from './keys.ts';

export async function putAway(table: Table, id: StreamId, away: Away): Promise<void> {
  await table.put(toItem({ pk: streamPartition('away', id), sk: padTime(away.to) }, away));
}

/** The absence of the forwarder that `time` lies in, if there was one. */
export async function awayAt(table: Table, id: StreamId, time: number): Promise<Away | undefined> {
  const query = { pk: streamPartition('away', id), from: padTime(time + 1), pageSize: 1 };
  const next = (await firstOf(queryDocs<Away>(table, query)))?.value;
  return next !== undefined && next.from < time ? next : undefined;
}

const MAX_LISTED = 100;

/** The first absences that reach into the time from `since` to `until`. */
export async function awayAfter(table: Table, id: StreamId, since: number, until: number): Promise<Away[]> {
  const aways: Away[] = [];
  const query = { pk: streamPartition('away', id), from: padTime(since), pageSize: MAX_LISTED };
  for await (const { value } of queryDocs<Away>(table, query)) {
    if (value.from >= until || aways.push(value) === MAX_LISTED) break;
  }
  return aways;
}
