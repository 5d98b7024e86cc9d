// Where each object's versions are in the log, so that its history costs no more when its neighbours are busy.
// An item per version would cost more than the log itself. So a page carries each object's latest versions for free,
// and only a trail that has grown long, or whose object is deleted, becomes an item.
import { chunked, firstOf } from '../../common/streams.ts';
import { padVersion, type Version } from '../../kube/version.ts';
import { queryDocs, toItem } from '../../store/documents.ts';
import type { Item, Table } from '../../store/table.ts';
import { hashOf } from '../../wire/blob.ts';
import { streamPartition, type StreamId } from './keys.ts';

export const MAX_VERSIONS_IN_PAGE = 32;
const MAX_VERSIONS_IN_ITEM = 2000;

// A name can be long, and can hold `#`.
function prefixOf(key: string): string {
  return `${hashOf(Buffer.from(key))}#`;
}

export function keyIndexItems(id: StreamId, key: string, versions: readonly Version[]): Item[] {
  return chunked(versions, MAX_VERSIONS_IN_ITEM).map((some) =>
    toItem({ pk: streamPartition('trails', id), sk: prefixOf(key) + padVersion(some.at(-1) ?? '') }, some),
  );
}

/** The items that hold the object's versions up to `upTo`, newest first. They can overlap, and the first can reach higher. */
export async function* readKeyIndex(table: Table, id: StreamId, key: string, upTo: Version): AsyncGenerator<Version[]> {
  const all = { pk: streamPartition('trails', id), prefix: prefixOf(key) };
  const bound = prefixOf(key) + padVersion(upTo);
  const straddling = await firstOf(queryDocs<Version[]>(table, { ...all, from: bound, pageSize: 1 }));
  if (straddling !== undefined) yield straddling.value;
  const below = queryDocs<Version[]>(table, { ...all, to: bound, descending: true, pageSize: 20 });
  for await (const { value } of below) yield value;
}
