import { getIn, isObject, jsonEqual, type Json, type JsonObject } from '../kube/json.ts';
import type { Operation } from './operations.ts';

/**
 * Only these parts of a Secret are shown. An annotation can hold a copy of it, and a misspelled field holds its values.
 */
const HARMLESS =
  /^\/(apiVersion|kind|type|immutable|metadata\/(name|namespace|uid|resourceVersion|labels|finalizers|ownerReferences))(\/|$)/;

/** A Secret with its keys and without its values. Those that differ from `before` are marked, so that a diff shows them. */
export function maskSecret(secret: JsonObject, before: JsonObject = secret): JsonObject {
  return maskMembers(secret, before, '');
}

export function maskPatch(operations: readonly Operation[]): Operation[] {
  return operations.map((operation) =>
    operation.op === 'remove'
      ? operation
      : { ...operation, value: mask(operation.value, operation.value, operation.path) },
  );
}

function mask(value: Json, before: Json | undefined, path: string): Json {
  if (value === null || HARMLESS.test(path)) return value;
  if (isObject(value)) return maskMembers(value, before, path);
  return before === undefined || jsonEqual(value, before) ? '(hidden)' : '(hidden, changed)';
}

function maskMembers(object: JsonObject, before: Json | undefined, path: string): JsonObject {
  return Object.fromEntries(
    Object.entries(object).map(([key, value]) => [
      key,
      mask(value, getIn(before, key), `${path}/${key.replaceAll('/', '~1')}`),
    ]),
  );
}
