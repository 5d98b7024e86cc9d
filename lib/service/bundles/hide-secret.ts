import { isObject, type Json, type JsonObject } from '../../kube/json.ts';
import { HIDDEN } from '../../kube/sensitive.ts';
import { withoutServerFields } from '../../patch/prepare.ts';

const SHOWN = new Set(['apiVersion', 'kind', 'type', 'immutable']);
const SHOWN_METADATA = new Set(['name', 'namespace', 'labels', 'finalizers', 'ownerReferences']);

/**
 * Replaces a Secret's values and keeps their keys. Every field is hidden unless it is known to be harmless, so a
 * misspelled `stringdata` is hidden too.
 */
export function hideSecret(secret: JsonObject): JsonObject {
  return mapValues(withoutServerFields(secret), (value, field) => {
    if (SHOWN.has(field)) return value;
    if (field === 'data') return hide(value, Buffer.from(HIDDEN).toString('base64'));
    if (field !== 'metadata' || !isObject(value)) return hide(value, HIDDEN);
    return mapValues(value, (inner, key) => (SHOWN_METADATA.has(key) ? inner : hide(inner, HIDDEN)));
  });
}

function hide(value: Json, mask: string): Json {
  return isObject(value) ? mapValues(value, () => mask) : value === null ? null : mask;
}

function mapValues(object: JsonObject, change: (value: Json, key: string) => Json): JsonObject {
  return Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value, key)]));
}
