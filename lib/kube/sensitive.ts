// The one place that decides which objects are sensitive. Their values must stay out of events, history, logs, errors,
// diffs and replies, and are stored only in encrypted form. Use `isSecret` only for rules about a Secret's format.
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
