// The one place that decides which objects are sensitive. Their values must stay out of events, history, logs, errors,
// diffs and replies, and are stored only in encrypted form. Use `isSecret` only for rules about a Secret's format.
// Single fields of other objects become sensitive by a cluster's rules or by a purge: see redaction-rules.ts.
import { REDACTED_ANNOTATION, TOO_DEEP_ANNOTATION } from './annotations.ts';
import { getIn, isObject, type Json } from './json.ts';
import { isSecret } from './resource.ts';

/** Takes a manifest, a live object, or anything else that has their `apiVersion` and `kind`. */
export function isSensitive(object: { apiVersion?: unknown; kind?: unknown }): boolean {
  return isSecret(object);
}

/** The same decision for a resource's id, such as `secrets` or `apps/deployments`. */
export function isSensitiveResource(id: string): boolean {
  return id === 'secrets';
}

export const REDACTED = 'redacted:';

/** Stands for a value in `show`. `checkManifest` refuses it, as it does a digest, so it cannot overwrite the real one. */
export const HIDDEN = `${REDACTED}hidden`;

const PLACEHOLDER = /^redacted:(?:[0-9a-f]{24}|hidden)$/;
const REDACTED_IN_BASE64 = btoa(REDACTED);

/** The digest, or HIDDEN, that a value consists of, as text or in base64. Any other value gives undefined. */
export function placeholderIn(value: Json | undefined): string | undefined {
  if (typeof value !== 'string') return undefined;
  const isEncoded = value.startsWith(REDACTED_IN_BASE64) && /^(?:[A-Za-z0-9]{4}){5,11}$/.test(value);
  const text = isEncoded ? atob(value) : value;
  return PLACEHOLDER.test(text) ? text : undefined;
}

const PLACEHOLDER_IN_JSON = new RegExp(
  `"(?:${REDACTED}(?:[0-9a-f]{24}|hidden)|${REDACTED_IN_BASE64}[A-Za-z0-9]{8,32})\\\\?"`,
);

/** Whether an entry's body has redacted values, by a rule, by a purge or as a Secret's. It parses nothing. */
export function hasRedactedValues(body: Buffer): boolean {
  return (body.includes(REDACTED) || body.includes(REDACTED_IN_BASE64)) && PLACEHOLDER_IN_JSON.test(body.toString());
}

/** The same question for a parsed object, or any part of one. */
export function isRedacted(value: unknown): boolean {
  return redactedPlaceIn(value) !== undefined;
}

/** Whether history has only the object's metadata, so that a field which is absent may well be set. */
export function isRedactedWhole(object: Json): boolean {
  return placeholderIn(getIn(object, 'metadata', 'annotations', TOO_DEEP_ANNOTATION)) !== undefined;
}

/** The keys and positions that lead to the first redacted value. */
export function redactedPlaceIn(value: unknown): string[] | undefined {
  if (typeof value === 'string') return placeholderIn(value) === undefined ? undefined : [];
  if (!isObject(value) && !Array.isArray(value)) return undefined;
  for (const [key, child] of Object.entries(value)) {
    const rest = key === REDACTED_ANNOTATION && typeof child === 'string' ? [] : redactedPlaceIn(child);
    if (rest !== undefined) return [key, ...rest];
  }
  return undefined;
}
