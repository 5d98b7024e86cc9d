import type { Stream } from '../history/model/streams.ts';
import { openView } from '../history/read/view.ts';
import { FIELD_MANAGER } from '../kube/annotations.ts';
import type { JsonObject } from '../kube/json.ts';
import { hasPurgedValues } from '../kube/purged-values.ts';
import { compareVersions, versionBefore, type Version } from '../kube/version.ts';
import type { Table } from '../store/table.ts';
import { objectOf } from '../wire/entries.ts';
import { changedFields } from './fields.ts';
import { alignedWith, claimsIn, claimsOnlyIn, provenWriters } from './hidden.ts';

const MAX_STEPS_BACK = 30;

interface ReadVersion {
  version: Version;
  object: JsonObject;
}

/**
 * The versions of an object whose changes a repair undid, newest first. The version just before the repair is often not
 * one of them:
 *
 *   10 image: v1    11 image: oops    12 status    13 replicas: 5    14 image: v1, the repair    →  [11]
 */
export async function undoneBy(table: Table, stream: Stream, key: string, repair: Version): Promise<Version[]> {
  const read = async (version: Version): Promise<ReadVersion | undefined> => {
    const opened = await openView(table, stream, version);
    if (opened.kind !== 'view') return undefined;
    const entry = await opened.view.get(key);
    return entry && { version: entry.version, object: objectOf(entry, opened.view.apiResource) };
  };
  const repaired = await read(repair);
  const drifted = await read(versionBefore(repair));
  if (repaired === undefined || drifted === undefined) return [];
  let isBlind = hasPurgedValues(drifted.object);
  const pathsBetween = (a: JsonObject, b: JsonObject): string[] => {
    const aligned = alignedWith(a, b);
    isBlind ||= aligned !== undefined;
    return differingPaths(aligned ?? a, b);
  };
  const repairedPaths = pathsBetween(drifted.object, repaired.object);
  const differs = (a: JsonObject, b: JsonObject): boolean =>
    pathsBetween(a, b).some((path) => repairedPaths.some((other) => overlap(path, other)));

  const undone: Version[] = [];
  let state: ReadVersion | undefined = drifted;
  for (let step = 0; state !== undefined && step < MAX_STEPS_BACK && differs(state.object, repaired.object); step++) {
    const earlier = await read(versionBefore(state.version));
    if (earlier === undefined || differs(earlier.object, state.object)) undone.push(state.version);
    state = earlier;
  }
  if (!isBlind) return undone;
  const taken = await takenBack(read, drifted, repaired.object);
  return [...new Set([...undone, ...taken])].sort((a, b) => compareVersions(b, a));
}

/**
 * Where values cannot be compared, managedFields still shows from whom the repair took fields. Such a manager's last
 * write was undone if it took one of those fields, or if the manager had no others.
 */
async function takenBack(
  read: (version: Version) => Promise<ReadVersion | undefined>,
  drifted: ReadVersion,
  repaired: JsonObject,
): Promise<Version[]> {
  const lost = claimsOnlyIn(drifted.object, repaired);
  lost.delete(FIELD_MANAGER);
  const undone: Version[] = [];
  let state = drifted;
  for (let step = 0; step < MAX_STEPS_BACK && lost.size > 0; step++) {
    const earlier = await read(versionBefore(state.version));
    if (earlier === undefined) break;
    const [had, has] = [claimsIn(earlier.object), claimsIn(state.object)];
    for (const manager of provenWriters(earlier.object, state.object)) {
      const paths = lost.get(manager);
      if (paths === undefined) continue;
      lost.delete(manager);
      const tookOne = paths.some((path) => !had.get(manager)?.has(path));
      if (tookOne || paths.length === has.get(manager)?.size) undone.push(state.version);
    }
    state = earlier;
  }
  return undone;
}

/**
 * The paths that differ, each cut at its first list index, because an index names another element once a list shifts.
 */
function differingPaths(a: JsonObject, b: JsonObject): string[] {
  return [...new Set(changedFields(a, b, []).map(({ path }) => path.replace(/\[\d+\].*/s, '')))];
}

/** Whether one path is the other, or lies within it. */
export function overlap(a: string, b: string): boolean {
  const [short, long] = a.length < b.length ? [a, b] : [b, a];
  return long.startsWith(short) && ['', '.', '['].includes(long.charAt(short.length));
}
