// Which fields differ between two versions of an object, and who wrote them.
import type { FieldChange, Noise } from '../contract/changes.ts';
import { STAMP } from '../kube/annotations.ts';
import { getIn, isObject, jsonEqual, listIn, type Json, type JsonObject } from '../kube/json.ts';
import { elementField, memberField, printPath, rootField, type Field } from '../patch/field.ts';
import { isBookkeeping, omit } from '../patch/prepare.ts';
import { elementKeyOf, inferSchema, type Schema } from '../patch/schema.ts';
import { writersOf } from './managers.ts';

/** These change with every write, and say nothing. */
const NEVER_SHOWN = new Set(['resourceVersion', 'generation', 'managedFields']);

/** What Kubernetes' own controllers rewrite with each scaling, rollout or change of a pod. */
const CONTROLLERS_NOTES = new Set([
  'deployment.kubernetes.io/desired-replicas',
  'deployment.kubernetes.io/max-replicas',
  'deployment.kubernetes.io/revision-history',
  'endpoints.kubernetes.io/last-change-trigger-time',
  'control-plane.alpha.kubernetes.io/leader',
]);

/** Two versions without what is hidden. Annotations that tools keep for themselves count as status. */
function visible(object: JsonObject, include: readonly Noise[]): JsonObject {
  const shown = omit(object, (key) => key === 'apiVersion' || (key === 'status' && !include.includes('status')));
  const metadata = omit(isObject(shown.metadata) ? shown.metadata : {}, (key) => NEVER_SHOWN.has(key));
  const isHidden = (key: string): boolean =>
    (isBookkeeping(key) || CONTROLLERS_NOTES.has(key)) && !include.includes(key === STAMP ? 'stamps' : 'status');
  metadata.annotations = omit(isObject(metadata.annotations) ? metadata.annotations : {}, isHidden);
  return { ...shown, metadata };
}

export function changedFields(before: JsonObject, after: JsonObject, include: readonly Noise[]): FieldChange[] {
  const [was, is] = [visible(before, include), visible(after, include)];
  if (jsonEqual(was, is)) return [];
  // No schema is at hand for the past, but managedFields names the keys of every list that has them.
  const managedFields = [before, after].flatMap((object) => listIn(object, 'metadata', 'managedFields'));
  const root = rootField(after, inferSchema({ metadata: { managedFields } }), {});
  const writers = writersOf(before, after);
  return [...differences(root, was, is)].map(({ place, ...values }) => {
    const owners = values.new === undefined ? [] : [...new Set(place.owners.map(({ manager }) => manager))];
    const likely = owners.length > 1 ? owners.filter((owner) => writers.includes(owner)) : owners;
    return { path: printPath(place.path), ...values, manager: likely.length === 1 ? likely[0] : undefined };
  });
}

interface FieldDifference {
  place: Field;
  old: Json | undefined;
  new: Json | undefined;
}

function* differences(place: Field, was: Json | undefined, is: Json | undefined): Generator<FieldDifference> {
  if (jsonEqual(was, is)) return;
  // A map that comes or goes is shown entry by entry, but a list's element as one.
  const isElement = place.path.at(-1)?.list !== undefined;
  const [a, b] = isElement
    ? [was, is]
    : [was === undefined ? emptyLike(is) : was, is === undefined ? emptyLike(was) : is];
  if (jsonEqual(a, b)) yield { place, old: was, new: is };
  else if (isObject(a) && isObject(b)) {
    for (const key of new Set([...Object.keys(a), ...Object.keys(b)])) {
      yield* differences(within(place, memberField(place, key)), getIn(a, key), getIn(b, key));
    }
  } else if (Array.isArray(a) && Array.isArray(b)) yield* listDifferences(place, a, b);
  else yield { place, old: was, new: is };
}

function emptyLike(value: Json | undefined): Json | undefined {
  return isObject(value) ? {} : Array.isArray(value) ? [] : undefined;
}

/** managedFields stops at an atomic value, whose owner owns all that is inside. */
function within(parent: Field, child: Field): Field {
  if (child.owners.length > 0) return child;
  return { ...child, owners: parent.owners.filter(({ fields }) => Object.keys(fields).length === 0) };
}

function* listDifferences(place: Field, was: Json[], is: Json[]): Generator<FieldDifference> {
  const shape = [place.schema, { keys: ['name'] }].find((one) => tellsApart(one, was) && tellsApart(one, is));
  if (shape === undefined) return yield* byPosition({ ...place, schema: { each: place.schema.each } }, was, is);
  const list = { ...place, schema: shape };
  const byId = (elements: Json[]): Map<string, Json> => new Map(elements.map((one) => [elementKeyOf(shape, one), one]));
  const [a, b] = [byId(was), byId(is)];
  for (const [at, [id, element]] of [...new Map([...a, ...b])].entries()) {
    yield* differences(within(list, elementField(list, element, at, id)), a.get(id), b.get(id));
  }
  const order = (one: Map<string, Json>, other: Map<string, Json>): Json[] =>
    [...one].flatMap(([id, element]) => (other.has(id) ? [getIn(element, shape.keys?.[0] ?? '') ?? element] : []));
  if (!jsonEqual(order(a, b), order(b, a))) yield { place, old: order(a, b), new: order(b, a) };
}

function tellsApart(shape: Schema, elements: Json[]): boolean {
  const { keys } = shape;
  if (keys === undefined || elements.some((one) => keys[0] !== undefined && getIn(one, keys[0]) === undefined))
    return false;
  return new Set(elements.map((one) => elementKeyOf(shape, one))).size === elements.length;
}

/** `[a, b, c, d]` → `[a, c, d]` is one removal, at 1: what is equal at either end is set aside first. */
function* byPosition(list: Field, was: Json[], is: Json[]): Generator<FieldDifference> {
  const shorter = Math.min(was.length, is.length);
  let [head, tail] = [0, 0];
  while (head < shorter && jsonEqual(was[head], is[head])) head++;
  while (head + tail < shorter && jsonEqual(was.at(-1 - tail), is.at(-1 - tail))) tail++;
  const [a, b] = [was.slice(head, was.length - tail), is.slice(head, is.length - tail)];
  for (let i = 0; i < Math.max(a.length, b.length); i++) {
    yield* differences(elementField(list, b[i] ?? a[i] ?? null, head + i, ''), a[i], b[i]);
  }
}
