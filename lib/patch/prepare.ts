import { StatusError } from '../common/errors.ts';
import { STAMP_ANNOTATION } from '../kube/annotations.ts';
import { getIn, isObject, setOwn, type Json, type JsonObject } from '../kube/json.ts';
import { isSecret } from '../kube/resource.ts';
import { normalizeCopiedFields } from './normalize.ts';
import { resolveNulls } from './nulls.ts';

const SERVER_METADATA = [
  'uid',
  'resourceVersion',
  'generation',
  'creationTimestamp',
  'deletionTimestamp',
  'deletionGracePeriodSeconds',
  'managedFields',
  'selfLink',
];

/**
 * `kubectl get -o yaml` copies these annotations into manifests. Owning one would start a fight with the controller
 * that keeps it.
 */
export function isBookkeeping(annotation: string): boolean {
  return (
    isLastApplied(annotation) ||
    ['deployment.kubernetes.io/revision', 'deprecated.daemonset.template.generation', STAMP_ANNOTATION].includes(
      annotation,
    )
  );
}

export function isLastApplied(annotation: string): boolean {
  return annotation.endsWith('/last-applied-configuration');
}

/**
 * A manifest as Tidemark owns it: without status, the server's metadata and nulls, and with a Secret's `stringData`
 * folded into `data`. Preparing twice changes nothing. A refusal names the field, and never a value.
 *
 * What a null means depends on the cluster's schema, so a manifest that is about to be written keeps them.
 */
export function prepare(manifest: JsonObject, nulls: 'drop' | 'keep' = 'drop'): JsonObject {
  const content = withoutServerFields(manifest);
  const prepared = nulls === 'drop' ? resolveNulls(content) : copyOf(content);
  const { metadata } = prepared;
  if (isObject(metadata) && isObject(metadata.annotations)) {
    metadata.annotations = omit(metadata.annotations, isBookkeeping);
  }
  normalizeCopiedFields(prepared);
  return isSecret(prepared) ? foldStringData(prepared) : prepared;
}

/** The object without its status and the server's metadata. The result shares all else with `object`. */
export function withoutServerFields(object: JsonObject): JsonObject {
  const rest = omit(object, (key) => key === 'status');
  if (isObject(rest.metadata)) rest.metadata = omit(rest.metadata, (key) => SERVER_METADATA.includes(key));
  return rest;
}

export function omit(object: JsonObject, unwanted: (key: string) => boolean): JsonObject {
  return Object.fromEntries(Object.entries(object).filter(([key]) => !unwanted(key)));
}

function copyOf(object: JsonObject): JsonObject {
  const copy = (value: Json): Json =>
    Array.isArray(value) ? value.map(copy) : isObject(value) ? copyOf(value) : value;
  return Object.fromEntries(Object.entries(object).map(([key, value]) => [key, copy(value)]));
}

function foldStringData(secret: JsonObject): JsonObject {
  const data: JsonObject = {};
  for (const [key, value] of textEntries(secret, 'data')) {
    // The server skips line breaks, as `base64` prints them.
    const text = value && value.replace(/[\r\n]/g, '');
    if (text && (text.length % 4 !== 0 || !/^[A-Za-z0-9+/]*={0,2}$/.test(text))) {
      throw new StatusError(`data.${key} is not base64: put plain text under stringData`);
    }
    setOwn(data, key, text);
  }
  for (const [key, value] of textEntries(secret, 'stringData'))
    setOwn(data, key, value === null ? (getIn(data, key) ?? null) : Buffer.from(value).toString('base64'));
  const rest = omit(secret, (key) => key === 'data' || key === 'stringData');
  return Object.keys(data).length > 0 ? { ...rest, data } : rest;
}

function textEntries(secret: JsonObject, field: string): [string, string | null][] {
  const map = getIn(secret, field) ?? {};
  if (!isObject(map)) throw new StatusError(`${field} must be a map`);
  return Object.entries(map).map(([key, value]) => {
    if (typeof value !== 'string' && value !== null)
      throw new StatusError(`${field}.${key} must be a string: put the value in quotes`);
    return [key, value];
  });
}
