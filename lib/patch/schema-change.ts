import { canonical } from '../kube/digest.ts';
import { getIn, isObject, listIn, parseJson, textIn, type Json, type JsonObject } from '../kube/json.ts';
import { fieldsOf, union, WHOLE_LIST, type Applied } from './applied.ts';
import { fieldsIn, othersAt, rootField, type Field } from './field.ts';
import type { Schema } from './schema.ts';

/**
 * Translates the applied fields to today's schema. A CRD can change how a list's elements are told apart. Our elements
 * are then looked for among the live ones that no other manager owns:
 *
 *   applied as an atomic list, now keyed by name     →  all of them
 *   applied as ["b"], now keyed by name and role     →  the one that has "b" in it
 */
export function underNewSchema(applied: Applied, live: JsonObject, schema: Schema): Applied {
  return remapAt(rootField(live, schema, applied), live);
}

function remapAt(field: Field, value: Json): Applied {
  const fields = { ...field.applied };
  const inside = fieldsIn(field, value).filter(([inner]) => !inner.whole);
  const ids = new Set(inside.map(([inner]) => idOf(inner)));
  const lost = Array.isArray(value) ? Object.keys(fields).filter((id) => !ids.has(id)) : [];
  for (const [inner, member] of inside) {
    if (inner.applied) fields[idOf(inner)] = remapAt(inner, member);
    if (inner.applied || othersAt(inner).length > 0) continue;
    const former = lost.find((id) => id === WHOLE_LIST || hasKeys(member, id));
    if (former !== undefined) fields[idOf(inner)] = union(fields[former], fieldsOf(member, inner.schema));
  }
  return fields;
}

function idOf({ path }: Field): string {
  return path.at(-1)?.id ?? '';
}

/** An element's id is the JSON of its keys' values, unless they were so long that it is their digest. */
function hasKeys(element: Json, id: string): boolean {
  const values = new Set(Object.values(isObject(element) ? element : {}).map(canonical));
  const keys = listIn(jsonIn(id));
  return keys.length > 0 && keys.every((key) => values.has(canonical(key)));
}

function jsonIn(text: string): Json | undefined {
  try {
    return parseJson(text);
  } catch {
    return undefined;
  }
}

/**
 * Finds a manager that wrote the object in another apiVersion, and owns a field that this version does not have. A
 * conversion must have renamed that field, and managedFields does not say to what. So any field with no owner may be
 * that manager's.
 */
export function managerOfRenamed(live: JsonObject): string | undefined {
  const entry = listIn(live, 'metadata', 'managedFields').findLast(
    (one) =>
      textIn(one, 'apiVersion') !== live.apiVersion &&
      textIn(one, 'subresource') !== 'status' &&
      lacksAny(live, getIn(one, 'fieldsV1')),
  );
  return textIn(entry, 'manager');
}

function lacksAny(value: Json | undefined, fields: Json | undefined): boolean {
  if (value === undefined) return true;
  return Object.entries(isObject(fields) ? fields : {}).some(([step, below]) =>
    step.startsWith('f:')
      ? lacksAny(getIn(value, step.slice(2)), below)
      : step.startsWith('k:') && listIn(value).every((element) => lacksAny(element, below)),
  );
}
