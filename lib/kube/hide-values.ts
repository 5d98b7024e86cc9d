// Replaces chosen values of an object, and their copies elsewhere in it, with digests. Keys and the lengths of lists
// stay, and so does every field's type, so that a typed client can still decode the object:
//
//   "hunter2!"                   →  "redacted:4f0c…"
//   "aHVudGVyMiE=" (bytes)       →  "cmVkYWN0ZWQ6…", the digest in base64
//   true, "500m", a time         →  null, with the digest in the annotation tidemark.dev/redacted
//   3                            →  -1, likewise. With a null for `replicas`, `kubectl describe` would crash
import { HOOK_RUN_ANNOTATION, PAUSED_ANNOTATION, REDACTED_ANNOTATION, STAMP_ANNOTATION } from './annotations.ts';
import { copyFinder, isBase64, jsonIn } from './copies.ts';
import type { FieldPath } from './field-path.ts';
import { getIn, isObject, listIn, printJson, setOwn, textIn, type Json, type JsonObject } from './json.ts';
import { IDENTITY_FIELDS } from './redaction-rules.ts';
import { placeholderIn } from './sensitive.ts';

export type DigestOf = (value: Json) => string;

/** A string, number or boolean, with the keys and positions that lead to it. */
export interface Leaf {
  at: (string | number)[];
  value: Json;
}

export const HIDDEN_NUMBER = -1;

export const KUBECTL_COPY = 'kubectl.kubernetes.io/last-applied-configuration';

/**
 * Edits `object`, which belongs to `resource`. With no paths it hides every value but the object's identity. `values`
 * are those that were found at the paths, in the object or in an older copy of it, and `replaced` includes what held a
 * copy. Copies of the `known` values are hidden too.
 */
export function hideValues(
  object: JsonObject,
  resource: string,
  digestOf: DigestOf,
  paths?: readonly FieldPath[],
  known: readonly Json[] = [],
): { changed: boolean; values: Json[]; replaced: Json[] } {
  const noted = notedDigestsIn(object);
  const mayHide = ({ at, value }: Leaf): boolean =>
    placeholderIn(value) === undefined &&
    !IDENTITY_FIELDS.some((field) => field.every((key, i) => at[i] === key)) &&
    !(value === HIDDEN_NUMBER && getIn(noted, pointerTo(at)) !== undefined) &&
    !isOwnMark({ at, value }) &&
    !(noted !== undefined && isAnnotation(at) && at[2] === REDACTED_ANNOTATION);
  const named = (paths ?? [[]]).flatMap((path) => leavesAt(object, path, digestOf)).filter(mayHide);
  const older = paths === undefined ? [] : olderCopies(object, paths, digestOf, named.length > 0).filter(mayHide);
  if (named.length + older.length + known.length === 0) return { changed: false, values: [], replaced: [] };

  const values = [...named.map(({ value }) => value), ...older.flatMap((copy) => copy.values)];
  const holdsCopy = copyFinder([...values, ...known]);
  const hidden = new Map([...named, ...older].map((leaf) => [pointerTo(leaf.at), leaf]));
  for (const leaf of leavesOf(object).filter(mayHide)) {
    const pointer = pointerTo(leaf.at);
    if (!hidden.has(pointer) && holdsCopy(leaf.value, isLabelOrAnnotation(leaf.at))) hidden.set(pointer, leaf);
  }

  const digests: JsonObject = {};
  for (const [pointer, leaf] of hidden) {
    const digest = digestOf(leaf.value);
    const form = formOf(leaf, resource);
    if (form === 'typed') digests[pointer] = digest;
    const blank = typeof leaf.value === 'number' || typeof leaf.value === 'bigint' ? HIDDEN_NUMBER : null;
    setIn(object, leaf.at, form === 'typed' ? blank : form === 'bytes' ? btoa(digest) : digest);
  }
  if (Object.keys(digests).length > 0) noteDigests(object, { ...noted, ...digests });
  const gone = new Set([...values, ...Array.from(hidden.values(), ({ value }) => value)]);
  editElementKeys(object, (value) =>
    placeholderIn(value) === undefined && (gone.has(value) || holdsCopy(value, false)) ? digestOf(value) : value,
  );
  return { changed: hidden.size > 0, values, replaced: [...gone] };
}

export function leavesOf(value: Json, at: Leaf['at'] = []): Leaf[] {
  if (value === null) return [];
  if (typeof value !== 'object') return [{ at, value }];
  return childrenOf(value).flatMap(([key, child]) => leavesOf(child, [...at, key]));
}

function childrenOf(value: Json): [string | number, Json][] {
  return Array.isArray(value) ? [...value.entries()] : isObject(value) ? Object.entries(value) : [];
}

export function leavesAt(value: Json, [step, ...rest]: FieldPath, digestOf: DigestOf, at: Leaf['at'] = []): Leaf[] {
  if (step === undefined) return leavesOf(value, at);
  // An earlier rule or purge may have hidden the name by which this path picks an element.
  const is = (found: Json | undefined, text: string): boolean =>
    found !== undefined &&
    (placeholderIn(found) === undefined
      ? (typeof found === 'string' ? found : printJson(found)) === text
      : [text, digestOf(text)].includes(placeholderIn(found) ?? ''));
  const isSelected = ([key, child]: [string | number, Json]): boolean => {
    if (step === 'any' || typeof step === 'number') return step === 'any' || step === key;
    if (typeof key === 'string') return 'key' in step && step.key === key;
    return 'key' in step ? typeof child === 'string' && is(child, step.key) : is(getIn(child, step.field), step.value);
  };
  return childrenOf(value)
    .filter(isSelected)
    .flatMap(([key, child]) => leavesAt(child, rest, digestOf, [...at, key]));
}

/**
 * The annotations that hold a manifest with one of the fields, whose value there may be an earlier one. kubectl's also
 * counts when the object has the field, since it may hold it at another position or in another apiVersion's place.
 */
function olderCopies(
  object: JsonObject,
  paths: readonly FieldPath[],
  digestOf: DigestOf,
  hasField: boolean,
): (Leaf & { values: Json[] })[] {
  const anywhere = paths.map((path) => path.map((step) => (typeof step === 'number' ? 'any' : step)));
  return leavesOf(getIn(object, 'metadata', 'annotations') ?? null, ['metadata', 'annotations']).flatMap((leaf) => {
    const copy = jsonIn(leaf.value);
    const found = (among: readonly FieldPath[]): Json[] =>
      among.flatMap((path) => leavesAt(copy ?? null, path, digestOf)).map(({ value }) => value);
    const counts = found(anywhere).length > 0 || (leaf.at[2] === KUBECTL_COPY && (hasField || copy === undefined));
    return counts ? [{ ...leaf, values: found(paths) }] : [];
  });
}

function isAnnotation(at: Leaf['at']): boolean {
  return at.length === 3 && at[0] === 'metadata' && at[1] === 'annotations';
}

/** Tidemark decides from history's copy by these annotations. In these forms they hold nothing of a user's. */
function isOwnMark({ at, value }: Leaf): boolean {
  const form = isAnnotation(at) ? OWN_MARKS.get(String(at[2])) : undefined;
  return typeof value === 'string' && form?.test(value) === true;
}

function isLabelOrAnnotation(at: Leaf['at']): boolean {
  return at.at(-3) === 'metadata' && (at.at(-2) === 'labels' || at.at(-2) === 'annotations');
}

const QUANTITY = /^[+-]?[\d.]+(?:[eE][+-]?\d+|[numkMGTPE]|[KMGTPE]i)?$/;
const DURATION = /^[+-]?(?:[\d.]+(?:ns|us|µs|ms|s|m|h))+$/;
const TIME = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)$/;

const OWN_MARKS = new Map([
  [STAMP_ANNOTATION, TIME],
  [PAUSED_ANNOTATION, /^(true|false)$/],
  [HOOK_RUN_ANNOTATION, /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/],
]);

/** History has no schemas. So outside the places that are known to hold text, a string's type is told from its look. */
function formOf({ at, value }: Leaf, resource: string): 'text' | 'bytes' | 'typed' {
  if (typeof value !== 'string') return 'typed';
  if (resource === 'configmaps' || resource === 'secrets') {
    if (at[0] === (resource === 'secrets' ? 'data' : 'binaryData')) return 'bytes';
    if (at[0] === 'data') return 'text';
  }
  const isText =
    isLabelOrAnnotation(at) ||
    ['args', 'command', 'matchLabels'].includes(String(at.at(-2))) ||
    at.at(-3) === 'env' ||
    at.at(-1) === 'name';
  if (isText) return 'text';
  if (value.length <= 64 && [QUANTITY, DURATION, TIME].some((form) => form.test(value))) return 'typed';
  return isBase64(value) ? 'bytes' : 'text';
}

export function pointerTo(at: Leaf['at']): string {
  return at.map((step) => `/${String(step).replaceAll('~', '~0').replaceAll('/', '~1')}`).join('');
}

export function setIn(object: JsonObject, at: Leaf['at'], value: Json): void {
  const [parent, key = ''] = [getIn(object, ...at.slice(0, -1)), at.at(-1)];
  if (Array.isArray(parent)) parent[Number(key)] = value;
  else if (isObject(parent)) setOwn(parent, String(key), value);
}

/** The digests of the values that were replaced with null or -1, by JSON Pointer. */
export function notedDigestsIn(object: JsonObject): JsonObject | undefined {
  const noted = jsonIn(textIn(object, 'metadata', 'annotations', REDACTED_ANNOTATION));
  return isObject(noted) && Object.values(noted).every(placeholderIn) ? noted : undefined;
}

/** The object with each noted digest in its value's place, and without the note. No typed client could decode it. */
export function withNotedDigests(object: JsonObject): JsonObject {
  const noted = notedDigestsIn(object);
  if (noted === undefined) return object;
  const copy = structuredClone(object);
  const fill = (value: Json, at: Leaf['at']): void => {
    if (value === null || value === HIDDEN_NUMBER) setIn(copy, at, getIn(noted, pointerTo(at)) ?? value);
    for (const [key, child] of childrenOf(value)) fill(child, [...at, key]);
  };
  fill(object, []);
  const annotations = getIn(copy, 'metadata', 'annotations');
  if (isObject(annotations)) delete annotations[REDACTED_ANNOTATION];
  return copy;
}

function noteDigests(object: JsonObject, digests: JsonObject): void {
  const sorted = Object.entries(digests).toSorted(([a], [b]) => (a < b ? -1 : 1));
  if (!isObject(getIn(object, 'metadata', 'annotations'))) setIn(object, ['metadata', 'annotations'], {});
  setIn(object, ['metadata', 'annotations', REDACTED_ANNOTATION], printJson(Object.fromEntries(sorted)));
}

/** managedFields names list elements by their values, as in `k:{"name":"web"}` and `v:"a"`. This edits those values. */
export function editElementKeys(object: JsonObject, edit: (value: Json) => Json): void {
  const editKey = (key: string): string => {
    const named = /^[kv]:/.test(key) ? jsonIn(`[${key.slice(2)}]`) : undefined;
    if (named === undefined) return key;
    const holder = { named };
    for (const { at, value } of leavesOf(holder)) setIn(holder, at, edit(value));
    return key.slice(0, 2) + printJson(named).slice(1, -1);
  };
  const editAll = (fields: Json): Json =>
    isObject(fields)
      ? Object.fromEntries(Object.entries(fields).map(([key, inner]) => [editKey(key), editAll(inner)]))
      : fields;
  for (const entry of listIn(object, 'metadata', 'managedFields')) {
    if (isObject(entry) && entry.fieldsV1 !== undefined) entry.fieldsV1 = editAll(entry.fieldsV1);
  }
}
