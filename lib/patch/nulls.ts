import { isObject, type Json, type JsonObject } from '../kube/json.ts';
import type { Schema } from './schema.ts';

/**
 * The schema to assume for a custom resource whose own is not published yet. It keeps every null, and the server drops
 * those that it does not allow.
 */
export const ANY_CUSTOM: Schema = { each: { freeForm: true } };

export function hasNulls(value: Json): boolean {
  if (Array.isArray(value)) return value.some((element) => element !== null && hasNulls(element));
  return isObject(value) && Object.values(value).some((member) => member === null || hasNulls(member));
}

/**
 * Turns each null member into what the server would store. With no schema, all are dropped.
 *
 *   replicas: null                  →  dropped, as it means that the field is not set
 *   data: {key: null}               →  {key: ''}
 *   values: {limits: {cpu: null}}   →  kept, where the schema is free-form or says `nullable`
 *
 * A null in a list always stays, since dropping it would move the elements after it.
 */
export function resolveNulls(object: JsonObject, schema: Schema = {}): JsonObject {
  const members = Object.entries(object).flatMap(([key, value]): [string, Json][] => {
    const field = schema.fields?.get(key);
    const inner = field ?? schema.each ?? undeclaredIn(schema);
    if (value !== null) return [[key, resolveInside(value, inner)]];
    // Generators print this one in every template, and it never means anything.
    if (key === 'creationTimestamp') return [];
    if (inner.nullable) return [[key, null]];
    return field === undefined && inner.default !== undefined ? [[key, inner.default]] : [];
  });
  return Object.fromEntries(members);
}

function resolveInside(value: Json, schema: Schema): Json {
  if (Array.isArray(value)) return value.map((element) => resolveInside(element, schema.each ?? undeclaredIn(schema)));
  return isObject(value) ? resolveNulls(value, schema) : value;
}

function undeclaredIn({ freeForm }: Schema): Schema {
  return { freeForm, nullable: freeForm };
}
