import { createHmac } from 'node:crypto';
import { PAUSED_ANNOTATION, STAMP_ANNOTATION, TOO_DEEP_ANNOTATION } from '../kube/annotations.ts';
import type { FieldPath } from '../kube/field-path.ts';
import { hideValues, setIn, type DigestOf } from '../kube/hide-values.ts';
import {
  getIn,
  isObject,
  parseAnyDepth,
  parseUnlessTooDeep,
  printJson,
  setOwn,
  type Json,
  type JsonObject,
} from '../kube/json.ts';
import { HIDDEN, REDACTED } from '../kube/sensitive.ts';
import type { Entry } from './entries.ts';

// Any other annotation may hold a copy of the values, as kubectl's last-applied-configuration does.
const HARMLESS_ANNOTATIONS = new Set([
  'argocd.argoproj.io/tracking-id',
  'cert-manager.io/certificate-name',
  'cert-manager.io/issuer-kind',
  'cert-manager.io/issuer-name',
  'helm.sh/resource-policy',
  'kubernetes.io/service-account.name',
  'kubernetes.io/service-account.uid',
  'meta.helm.sh/release-name',
  'meta.helm.sh/release-namespace',
  STAMP_ANNOTATION,
  PAUSED_ANNOTATION,
]);

/**
 * Replaces a Secret's values with keyed digests, which show that a value changed and nothing else. A digest also covers
 * the Secret's namespace and name and the value's path, so that nobody can confirm a guess by storing it in a Secret of
 * their own.
 */
export function redactSecret(body: Buffer, key: string, digestKey: Buffer): Buffer {
  // A Secret's other fields have a fixed depth.
  const secret = parseUnlessTooDeep(body) ?? withoutManagedFields(body);
  const replace = (path: string[], encode: (text: string) => string, exempt?: Set<string>): void => {
    const values = getIn(secret, ...path);
    if (!isObject(values)) return;
    for (const [name, value] of Object.entries(values)) {
      if (!exempt?.has(name)) setOwn(values, name, encode(digest(digestKey, [key, ...path, name, value])));
    }
  };
  // Clients decode `data` from base64 before they show it, so its digests must be in base64 too.
  replace(['data'], (text) => Buffer.from(text).toString('base64'));
  replace(['stringData'], String);
  replace(['metadata', 'annotations'], String, HARMLESS_ANNOTATIONS);
  return Buffer.from(printJson(secret));
}

/**
 * Hides the values at `paths` in an entry, with their copies, or with no paths every value but the object's identity.
 * `resource` is the stream's, such as `apps/deployments`. If nothing is left to hide, the same entry is returned.
 */
export function redactEntry<E extends Entry>(
  entry: E,
  resource: string,
  digestKey: Buffer,
  paths?: readonly FieldPath[],
): E {
  return hideInEntry(entry, resource, paths, digestsFor(digestKey, resource, entry.key));
}

/** The same, for a purge. By default it leaves no digest, which would need a key that `compact` must not have. */
export function hideInEntry<E extends Entry>(
  entry: E,
  resource: string,
  paths: readonly FieldPath[] | undefined,
  digestOf: DigestOf = () => HIDDEN,
): E {
  const parsed = parseUnlessTooDeep(entry.body) as JsonObject | undefined;
  if (parsed !== undefined && !hideValues(parsed, resource, digestOf, paths).changed) return entry;
  const object = parsed ?? redactedWhole(entry.body, resource, digestOf);
  const labels = (getIn(object, 'metadata', 'labels') ?? {}) as Entry['labels'];
  return { ...entry, labels, body: Buffer.from(printJson(object)) };
}

/**
 * An object that is too deep cannot be searched for copies, and an error would stop the recording of its resource. So
 * it keeps only its metadata, with every value but its identity hidden, and one digest for the whole.
 */
function redactedWhole(body: Buffer, resource: string, digestOf: DigestOf): JsonObject {
  const object = Object.fromEntries(
    Object.entries(withoutManagedFields(body)).filter(([name]) => ['apiVersion', 'kind', 'metadata'].includes(name)),
  );
  hideValues(object, resource, digestOf);
  if (!isObject(getIn(object, 'metadata', 'annotations'))) setIn(object, ['metadata', 'annotations'], {});
  setIn(object, ['metadata', 'annotations', TOO_DEEP_ANNOTATION], digestOf(body.toString()));
  return object;
}

/** They are the only part of any object's metadata that a client can nest at will. */
function withoutManagedFields(body: Buffer): JsonObject {
  const object = parseAnyDepth(body) as JsonObject;
  if (isObject(object.metadata)) delete object.metadata.managedFields;
  return object;
}

/** A digest covers the object and not the path, so it stays the same when a list is reordered or a rule is reworded. */
export function digestsFor(digestKey: Buffer, resource: string, key: string): DigestOf {
  return (value) => digest(digestKey, { resource, key, value });
}

function digest(digestKey: Buffer, what: Json): string {
  return REDACTED + createHmac('sha256', digestKey).update(printJson(what)).digest('hex').slice(0, 24);
}
