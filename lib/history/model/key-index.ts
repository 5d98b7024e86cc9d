// The key index lists the versions of each object, as etcd's does, so that reading one object's history does not mean
// scanning the whole log. One item per version would cost more than the log itself. So an object's latest versions are
// kept in its entry in a snapshot page, and move to an item of their own (in the partition `trails`) only when the list
// grows long or the object is deleted.
import { chunked, firstOf } from '../../common/streams.ts';
import { padVersion, type Version } from '../../kube/version.ts';
import { queryDocs, toItem } from '../../store/documents.ts';
import type { Item, Table } from '../../store/table.ts';
import { hashOf } from '../../wire/blob.ts';
import { streamPartition, type StreamId } from './keys.ts';

export const MAX_VERSIONS_IN_PAGE = 32;
const MAX_VERSIONS_IN_ITEM = 2000;

// The key is hashed because a name can be long, and can contain `#`.
function prefixOf(key: string): string {
  return `${hashOf(Buffer.from(key))}#`;
}

export function keyIndexItems(id: StreamId, key: string, versions: readonly Version[]): Item[] {
  return chunked(versions, MAX_VERSIONS_IN_ITEM).map((some) =>
    toItem({ pk: streamPartition('trails', id), sk: prefixOf(key) + padVersion(some.at(-1) ?? '') }, some),
  );
}

/**
 * Yields the lists of the object's versions up to `upTo`, newest first. Lists can overlap, and the first one can
 * include versions above `upTo`.
 */
export async function* readKeyIndex(table: Table, id: StreamId, key: string, upTo: Version): AsyncGenerator<Version[]> {
  const all = { pk: streamPartition('trails', id), prefix: prefixOf(key) };
  const bound = prefixOf(key) + padVersion(upTo);
  const straddling = await firstOf(queryDocs<Version[]>(table, { ...all, from: bound, pageSize: 1 }));
  if (straddling !== undefined) yield straddling.value;
  const below = queryDocs<Version[]>(table, { ...all, to: bound, descending: true, pageSize: 20 });
  for await (const { value } of below) yield value;
}
