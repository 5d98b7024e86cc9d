// Finds what a purge would hide, in an object's history.
import type { LoadedEpoch } from '../../changes/epochs.ts';
import { objectHistory } from '../../changes/object-history.ts';
import type { HasTime } from '../../common/deadline.ts';
import type { FieldPath } from '../../kube/field-path.ts';
import { hideValues, leavesAt } from '../../kube/hide-values.ts';
import { parseJson, textIn, type Json, type JsonObject } from '../../kube/json.ts';
import { HIDDEN } from '../../kube/sensitive.ts';
import type { Table } from '../../store/table.ts';

export interface PurgeTarget {
  resource: string;
  key: string;
  paths: FieldPath[] | undefined;
}

export interface FoundValues {
  /** Whether history has the object at all. */
  exists: boolean;
  versions: number;
  searchedAll: boolean;
  /** The newest first. */
  uids: string[];
  /** These stay in memory: they are what is sought in Tidemark's own records. */
  values: Json[];
}

/** The search only informs the user and finds copies. A purge covers every version, however many there are. */
const ENOUGH_VERSIONS = 2000;
const MAX_UIDS = 100;
const MAX_VALUES = 1000;

/** Returns the values that would be hidden, or undefined if there is no such field. One that is hidden already counts. */
export function valuesIn(object: JsonObject, { resource, paths }: PurgeTarget): Json[] | undefined {
  const { changed, values } = hideValues(structuredClone(object), resource, () => HIDDEN, paths);
  const hasField = changed || (paths ?? [[]]).some((path) => leavesAt(object, path, () => HIDDEN).length > 0);
  return hasField ? values : undefined;
}

export async function searchHistory(
  table: Table,
  epochs: readonly LoadedEpoch[],
  target: PurgeTarget,
  hasTime: HasTime,
): Promise<FoundValues> {
  const [uids, values] = [new Set<string>(), new Set<Json>()];
  const matched = new Set<string>();
  let [exists, searchedAll] = [false, true];
  for await (const { item } of objectHistory(table, epochs, target.resource, () => target.key, undefined)) {
    if (item?.type !== 'transition') continue;
    for (const { entry } of [item.after, item.before].filter((state) => state !== undefined)) {
      exists = true;
      const object = parseJson(entry.body) as JsonObject;
      if (uids.size < MAX_UIDS) uids.add(textIn(object, 'metadata', 'uid') ?? '');
      const found = valuesIn(object, target);
      if (found !== undefined) matched.add(`${item.stream.id.epoch}#${entry.version}`);
      for (const value of found ?? []) if (values.size < MAX_VALUES) values.add(value);
    }
    searchedAll = matched.size < ENOUGH_VERSIONS && hasTime();
    if (!searchedAll) break;
  }
  return { exists, versions: matched.size, searchedAll, uids: [...uids], values: [...values] };
}
