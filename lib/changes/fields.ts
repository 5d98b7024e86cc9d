// Finds the fields that differ between two versions of an object, and who wrote them.
import type { FieldChange, Noise } from '../contract/changes.ts';
import { STAMP_ANNOTATION } from '../kube/annotations.ts';
import { withNotedDigests } from '../kube/hide-values.ts';
import { getIn, isObject, jsonEqual, listIn, type Json, type JsonObject } from '../kube/json.ts';
import { writersOf } from '../kube/writers.ts';
import { elementField, memberField, printPath, rootField, type Field } from '../patch/field.ts';
import { isBookkeeping, omit } from '../patch/prepare.ts';
import { elementKeyOf, inferSchema, type Schema } from '../patch/schema.ts';

/** These fields change with every write, so they tell the user nothing. */
const NEVER_SHOWN = new Set(['resourceVersion', 'generation', 'managedFields']);

/** Kubernetes' own controllers rewrite these annotations on every scaling, rollout or change of a pod. */
const CONTROLLER_ANNOTATIONS = new Set([
  'deployment.kubernetes.io/desired-replicas',
  'deployment.kubernetes.io/max-replicas',
  'deployment.kubernetes.io/revision-history',
  'endpoints.kubernetes.io/last-change-trigger-time',
  'control-plane.alpha.kubernetes.io/leader',
]);

/** The object without its hidden fields. Annotations that tools keep for their own use are hidden along with status. */
function visible(object: JsonObject, include: readonly Noise[]): JsonObject {
  const shown = omit(object, (key) => key === 'apiVersion' || (key === 'status' && !include.includes('status')));
  const metadata = omit(isObject(shown.metadata) ? shown.metadata : {}, (key) => NEVER_SHOWN.has(key));
  const isHidden = (key: string): boolean =>
    (isBookkeeping(key) || CONTROLLER_ANNOTATIONS.has(key)) &&
    !include.includes(key === STAMP_ANNOTATION ? 'stamps' : 'status');
  metadata.annotations = omit(isObject(metadata.annotations) ? metadata.annotations : {}, isHidden);
  return { ...shown, metadata };
}

export function changedFields(before: JsonObject, after: JsonObject, include: readonly Noise[]): FieldChange[] {
  const [was, is] = [visible(withNotedDigests(before), include), visible(withNotedDigests(after), include)];
  if (jsonEqual(was, is)) return [];
  // History holds no OpenAPI schema, but managedFields names the keys of every list that has them.
  const managedFields = [before, after].flatMap((object) => listIn(object, 'metadata', 'managedFields'));
  const root = rootField(after, inferSchema({ metadata: { managedFields } }), {});
  const writers = writersOf(before, after);
  return [...differences(root, was, is)].map(({ field, ...values }) => {
    const owners = values.new === undefined ? [] : [...new Set(field.owners.map(({ manager }) => manager))];
    const likely = owners.length > 1 ? owners.filter((owner) => writers.includes(owner)) : owners;
    return { path: printPath(field.path), ...values, manager: likely.length === 1 ? likely[0] : undefined };
  });
}

interface FieldDifference {
  field: Field;
  old: Json | undefined;
  new: Json | undefined;
}

function* differences(field: Field, was: Json | undefined, is: Json | undefined): Generator<FieldDifference> {
  if (jsonEqual(was, is)) return;
  // A map that is added or removed is shown entry by entry, but an element of a list is shown whole.
  const isElement = field.path.at(-1)?.list !== undefined;
  const [a, b] = isElement
    ? [was, is]
    : [was === undefined ? emptyLike(is) : was, is === undefined ? emptyLike(was) : is];
  if (jsonEqual(a, b)) yield { field, old: was, new: is };
  else if (isObject(a) && isObject(b)) {
    for (const key of new Set([...Object.keys(a), ...Object.keys(b)])) {
      yield* differences(within(field, memberField(field, key)), getIn(a, key), getIn(b, key));
    }
  } else if (Array.isArray(a) && Array.isArray(b)) yield* listDifferences(field, a, b);
  else yield { field, old: was, new: is };
}

function emptyLike(value: Json | undefined): Json | undefined {
  return isObject(value) ? {} : Array.isArray(value) ? [] : undefined;
}

/** Gives a field inside an atomic value the owner of that value, because managedFields does not go any deeper. */
function within(parent: Field, child: Field): Field {
  if (child.owners.length > 0) return child;
  return { ...child, owners: parent.owners.filter(({ fields }) => Object.keys(fields).length === 0) };
}

function* listDifferences(field: Field, was: Json[], is: Json[]): Generator<FieldDifference> {
  const schema = [field.schema, { keys: ['name'] }].find((one) => hasUniqueKeys(one, was) && hasUniqueKeys(one, is));
  if (schema === undefined) return yield* byPosition({ ...field, schema: { each: field.schema.each } }, was, is);
  const list: Field = { ...field, schema };
  const byId = (elements: Json[]): Map<string, Json> =>
    new Map(elements.map((one) => [elementKeyOf(schema, one), one]));
  const [a, b] = [byId(was), byId(is)];
  for (const [at, [id, element]] of [...new Map([...a, ...b])].entries()) {
    yield* differences(within(list, elementField(list, element, at, id)), a.get(id), b.get(id));
  }
  const order = (one: Map<string, Json>, other: Map<string, Json>): Json[] =>
    [...one].flatMap(([id, element]) => (other.has(id) ? [getIn(element, schema.keys?.[0] ?? '') ?? element] : []));
  if (!jsonEqual(order(a, b), order(b, a))) yield { field, old: order(a, b), new: order(b, a) };
}

function hasUniqueKeys(schema: Schema, elements: Json[]): boolean {
  const { keys } = schema;
  if (keys === undefined || elements.some((one) => keys[0] !== undefined && getIn(one, keys[0]) === undefined))
    return false;
  return new Set(elements.map((one) => elementKeyOf(schema, one))).size === elements.length;
}

/** Equal elements at both ends are skipped first, so that `[a, b, c, d]` → `[a, c, d]` is one removal at index 1. */
function* byPosition(list: Field, was: Json[], is: Json[]): Generator<FieldDifference> {
  const shorter = Math.min(was.length, is.length);
  let [prefix, suffix] = [0, 0];
  while (prefix < shorter && jsonEqual(was[prefix], is[prefix])) prefix++;
  while (prefix + suffix < shorter && jsonEqual(was.at(-1 - suffix), is.at(-1 - suffix))) suffix++;
  const [a, b] = [was.slice(prefix, was.length - suffix), is.slice(prefix, is.length - suffix)];
  for (let i = 0; i < Math.max(a.length, b.length); i++) {
    yield* differences(elementField(list, b[i] ?? a[i] ?? null, prefix + i, ''), a[i], b[i]);
  }
}
