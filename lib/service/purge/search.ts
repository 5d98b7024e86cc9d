// Finds what a purge would hide, in an object's history.
import type { LoadedEpoch } from '../../changes/epochs.ts';
import { objectHistory } from '../../changes/object-history.ts';
import type { HasTime } from '../../common/deadline.ts';
import { lifeOf } from '../../history/model/mask.ts';
import type { Copy } from '../../history/model/purges.ts';
import type { FieldPath } from '../../kube/field-path.ts';
import { hideValues, leavesAt } from '../../kube/hide-values.ts';
import { parseUnlessTooDeep, type Json, type JsonObject } from '../../kube/json.ts';
import { likelyPath } from '../../kube/path-hints.ts';
import { HIDDEN } from '../../kube/sensitive.ts';
import type { Table } from '../../store/table.ts';
import type { Entry } from '../../wire/entries.ts';
import { CopySearch } from './copy-search.ts';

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
  /** Whether some version shows a value or a copy that no earlier purge has hidden. */
  isShown: boolean;
  /** The newest first. */
  uids: string[];
  /** These stay in memory: they are what is sought in Tidemark's own records. */
  values: Json[];
  copies: Copy[];
  foundAllCopies: boolean;
  /** Whether the path itself holds a value that it selects. */
  isSpelledOut: boolean;
  /** The path that the user may have meant, if theirs matches nothing. */
  likely: string | undefined;
}

/** The search only informs the user and finds copies. A purge covers every version, however many there are. */
const ENOUGH_VERSIONS = 2000;
const MAX_UIDS = 100;
const MAX_VALUES = 1000;

/** Returns the values that would be hidden, or undefined if there is no such field. One that is hidden already counts. */
export function valuesIn(
  object: JsonObject,
  { resource, paths }: PurgeTarget,
): { values: Json[]; isShown: boolean } | undefined {
  const { changed, values } = hideValues(structuredClone(object), resource, () => HIDDEN, paths);
  const hasField = changed || (paths ?? [[]]).some((path) => leavesAt(object, path, () => HIDDEN).length > 0);
  return hasField ? { values, isShown: changed } : undefined;
}

/**
 * Reads the history twice, since a copy may be in a version that is read before the one with the value. `earlier` are
 * the copies of the last equal purge, and each call of `allowTime` starts the time for one reading.
 */
export async function searchHistory(
  table: Table,
  epochs: readonly LoadedEpoch[],
  target: PurgeTarget,
  earlier: readonly Copy[],
  allowTime: () => HasTime,
): Promise<FoundValues> {
  const [uids, values] = [new Set<string>(), new Set<Json>()];
  const matched = new Set<string>();
  let [exists, searchedAll, isShown, isSpelledOut] = [false, true, false, false];
  let likely: string | undefined;
  const [path] = target.paths ?? [];
  let hasTime = allowTime();
  for await (const [name, entry] of versionsOf(table, epochs, target)) {
    exists = true;
    if (uids.size < MAX_UIDS) uids.add(lifeOf(entry).uid);
    const object = parseUnlessTooDeep(entry.body) as JsonObject | undefined;
    const found = object === undefined ? { values: [], isShown: true } : valuesIn(object, target);
    if (found !== undefined) matched.add(name);
    if (matched.size === 0 && object && path) likely ??= likelyPath(object, path);
    if (object && path) isSpelledOut ||= spellsOutValue(path, object);
    isShown ||= found?.isShown === true;
    for (const value of found?.values ?? []) if (values.size < MAX_VALUES) values.add(value);
    searchedAll = matched.size < ENOUGH_VERSIONS && hasTime();
    if (!searchedAll) break;
  }
  const found = {
    exists,
    versions: matched.size,
    searchedAll,
    isShown,
    isSpelledOut,
    likely,
    uids: [...uids],
    values: [...values],
  };
  const { resource, paths } = target;
  // Without a path every value goes, and so does every copy.
  if (paths === undefined) return { ...found, copies: [], foundAllCopies: true };

  const search = new CopySearch(resource, paths, found.values, earlier);
  let foundAll = searchedAll && values.size < MAX_VALUES;
  hasTime = allowTime();
  for await (const [name, entry] of versionsOf(table, epochs, target)) {
    const object = parseUnlessTooDeep(entry.body) as JsonObject | undefined;
    if (object === undefined) foundAll = false;
    else if (search.add(entry.version, object)) matched.add(name);
    if (hasTime()) continue;
    foundAll = false;
    break;
  }
  return {
    ...found,
    versions: matched.size,
    isShown: isShown || search.isShown,
    copies: search.copies(),
    foundAllCopies: foundAll && search.keptAll,
  };
}

/** `set["X"]`, `users[token=X]` and `users[token=X].token` do. An element's name is not what leaked, unless it alone goes. */
function spellsOutValue(path: FieldPath, object: JsonObject): boolean {
  const [parent, last] = [path.at(-2), path.at(-1)];
  if (typeof last !== 'object') return false;
  const leaves = leavesAt(object, path, () => HIDDEN);
  if ('field' in last) return last.field !== 'name' && leaves.length > 0;
  const isListKey = typeof parent === 'object' && 'field' in parent && parent.field === last.key;
  return leaves.some(({ at }) => isListKey || typeof at[path.length - 1] === 'number');
}

/** Yields the object's versions, newest first, each with a name that is unique among all epochs. */
async function* versionsOf(
  table: Table,
  epochs: readonly LoadedEpoch[],
  { resource, key }: PurgeTarget,
): AsyncGenerator<[name: string, entry: Entry]> {
  let last: string | undefined;
  for await (const { item } of objectHistory(table, epochs, resource, () => key, undefined)) {
    if (item?.type !== 'transition') continue;
    for (const { entry } of [item.after, item.before].filter((state) => state !== undefined)) {
      const name = `${item.stream.id.epoch}#${entry.version}`;
      if (name !== last) yield [name, entry];
      last = name;
    }
  }
}
