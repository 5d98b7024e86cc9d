import type { Stream } from '../history/model/streams.ts';
import { openView } from '../history/read/view.ts';
import type { JsonObject } from '../kube/json.ts';
import { versionBefore, type Version } from '../kube/version.ts';
import type { Table } from '../store/table.ts';
import { objectOf } from '../wire/entries.ts';
import { changedFields } from './fields.ts';

const MAX_STEPS_BACK = 30;

/**
 * The versions of an object whose changes a repair undid, newest first. The version just before the repair is often not
 * one of them:
 *
 *   10 image: v1    11 image: oops    12 status    13 replicas: 5    14 image: v1, the repair    →  [11]
 */
export async function undoneBy(table: Table, stream: Stream, key: string, repair: Version): Promise<Version[]> {
  const read = async (version: Version): Promise<{ version: Version; object: JsonObject } | undefined> => {
    const opened = await openView(table, stream, version);
    if (opened.kind !== 'view') return undefined;
    const entry = await opened.view.get(key);
    return entry && { version: entry.version, object: objectOf(entry, opened.view.apiResource) };
  };
  const repaired = await read(repair);
  let state = await read(versionBefore(repair));
  if (repaired === undefined || state === undefined) return [];
  const repairedPaths = pathsBetween(state.object, repaired.object);
  const differs = (a: JsonObject, b: JsonObject): boolean =>
    pathsBetween(a, b).some((path) => repairedPaths.some((other) => overlap(path, other)));

  const undone: Version[] = [];
  for (let step = 0; state !== undefined && step < MAX_STEPS_BACK && differs(state.object, repaired.object); step++) {
    const earlier = await read(versionBefore(state.version));
    if (earlier === undefined || differs(earlier.object, state.object)) undone.push(state.version);
    state = earlier;
  }
  return undone;
}

/**
 * The paths that differ, each cut at its first list index, because an index names another element once a list shifts.
 */
function pathsBetween(a: JsonObject, b: JsonObject): string[] {
  return [...new Set(changedFields(a, b, []).map(({ path }) => path.replace(/\[\d+\].*/s, '')))];
}

/** Whether one path is the other, or lies within it. */
export function overlap(a: string, b: string): boolean {
  const [short, long] = a.length < b.length ? [a, b] : [b, a];
  return long.startsWith(short) && ['', '.', '['].includes(long.charAt(short.length));
}
