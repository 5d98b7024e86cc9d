import { isObject, type Json, type JsonObject } from '../kube/json.ts';
import type { Schema } from './schema.ts';

/** For a custom resource whose schema is not published yet. The server drops the nulls that it does not allow. */
export const ANY_CUSTOM: Schema = { each: { freeForm: true } };

export function hasNulls(value: Json): boolean {
  if (Array.isArray(value)) return value.some((element) => element !== null && hasNulls(element));
  return isObject(value) && Object.values(value).some((member) => member === null || hasNulls(member));
}

/**
 * An object with each null member as the server would store it. With no shape, all are dropped.
 *
 *   replicas: null                  →  dropped, as it means that the field is not set
 *   data: {key: null}               →  {key: ''}
 *   values: {limits: {cpu: null}}   →  kept, where the schema is free-form or says `nullable`
 *
 * A null in a list always stays: dropping it would move the elements after it.
 */
export function resolveNulls(object: JsonObject, shape: Schema = {}): JsonObject {
  const members = Object.entries(object).flatMap(([key, value]): [string, Json][] => {
    const field = shape.fields?.get(key);
    const inner = field ?? shape.each ?? undeclaredIn(shape);
    if (value !== null) return [[key, resolveInside(value, inner)]];
    // Generators print this one in every template, and it never means anything.
    if (key === 'creationTimestamp') return [];
    if (inner.nullable) return [[key, null]];
    return field === undefined && inner.default !== undefined ? [[key, inner.default]] : [];
  });
  return Object.fromEntries(members);
}

function resolveInside(value: Json, shape: Schema): Json {
  if (Array.isArray(value)) return value.map((element) => resolveInside(element, shape.each ?? undeclaredIn(shape)));
  return isObject(value) ? resolveNulls(value, shape) : value;
}

function undeclaredIn({ freeForm }: Schema): Schema {
  return { freeForm, nullable: freeForm };
}
