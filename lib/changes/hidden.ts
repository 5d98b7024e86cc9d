// What can still be said of two versions when a rule or a purge has hidden their values.
import { STAMP_FIELD_MANAGER } from '../kube/annotations.ts';
import { leavesOf, setIn, withNotedDigests } from '../kube/hide-values.ts';
import { getIn, isObject, listIn, textIn, type Json, type JsonObject } from '../kube/json.ts';
import { HIDDEN, isRedacted, placeholderIn } from '../kube/sensitive.ts';
import { writersOf } from '../kube/writers.ts';

/**
 * Gives `a` with `b`'s values wherever the two cannot be compared, or undefined if there is no such place. A plain value
 * differs from its own digest, and both differ from what a purge leaves, so such a difference is no sign of a change.
 */
export function alignedWith(a: JsonObject, b: JsonObject): JsonObject | undefined {
  if (!isRedacted(a) && !isRedacted(b)) return undefined;
  const [aligned, other] = [structuredClone(withNotedDigests(a)), withNotedDigests(b)];
  let found = false;
  for (const { at, value } of leavesOf(aligned)) {
    const theirs = getIn(other, ...at);
    if (theirs === undefined || typeof theirs === 'object' || formOf(value) === formOf(theirs)) continue;
    setIn(aligned, at, theirs);
    found = true;
  }
  return found ? aligned : undefined;
}

function formOf(value: Json): 'plain' | 'digest' | 'purged' {
  const placeholder = placeholderIn(value);
  return placeholder === undefined ? 'plain' : placeholder === HIDDEN ? 'purged' : 'digest';
}

function isNoise(entry: Json): boolean {
  return textIn(entry, 'subresource') === 'status' || textIn(entry, 'manager') === STAMP_FIELD_MANAGER;
}

function withEntries(object: JsonObject, isKept: (entry: Json) => boolean): JsonObject {
  return { metadata: { managedFields: listIn(object, 'metadata', 'managedFields').filter(isKept) } };
}

/** The fields of each manager, without status and stamps. A list's elements count as one, as their keys may be hidden. */
export function claimsIn(object: JsonObject | undefined): Map<string, Set<string>> {
  const pathsIn = (fields: Json | undefined): string[] =>
    Object.entries(isObject(fields) ? fields : {}).flatMap(([key, inner]) => {
      const rest = pathsIn(inner);
      return (rest.length === 0 ? [''] : rest).map((path) => `${/^[kv]:/.test(key) ? '*' : key}\n${path}`);
    });
  const claims = new Map<string, Set<string>>();
  for (const entry of listIn(object, 'metadata', 'managedFields').filter((one) => !isNoise(one))) {
    const manager = textIn(entry, 'manager') ?? '';
    claims.set(manager, new Set([...(claims.get(manager) ?? []), ...pathsIn(getIn(entry, 'fieldsV1'))]));
  }
  return claims;
}

/** The fields that a manager has in `a` and not in `b`, for each manager that has any. */
export function claimsOnlyIn(a: JsonObject, b: JsonObject | undefined): Map<string, string[]> {
  const others = claimsIn(b);
  const only = Array.from(claimsIn(a), ([manager, paths]): [string, string[]] => [
    manager,
    [...paths].filter((path) => !others.get(manager)?.has(path)),
  ]);
  return new Map(only.filter(([, paths]) => paths.length > 0));
}

/** The managers that wrote something other than status or a stamp: they have a new time or a new field. */
export function provenWriters(was: JsonObject | undefined, is: JsonObject): string[] {
  const dated = writersOf(
    was,
    withEntries(is, (entry) => !isNoise(entry)),
  );
  return [...new Set([...dated, ...claimsOnlyIn(is, was).keys()])];
}

/** What the metadata proves, since no purge hides that. `noise` is a write to status, or a stamp. */
export function writeBetween(was: JsonObject, is: JsonObject): 'change' | 'noise' | 'unknown' {
  const [before, after] = [was, is].map((object) => getIn(object, 'metadata', 'generation'));
  if (before !== after || provenWriters(was, is).length > 0 || claimsOnlyIn(was, is).size > 0) return 'change';
  return after !== undefined || writersOf(was, withEntries(is, isNoise)).length > 0 ? 'noise' : 'unknown';
}
