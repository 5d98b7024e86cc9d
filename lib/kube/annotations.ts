// The names that Tidemark writes to objects, or reads from them. No other file spells them out.
import { getIn, type JsonObject } from './json.ts';

/** The manager that `managedFields` shows for Tidemark's writes. */
export const FIELD_MANAGER = 'tidemark';

/** Stamps are written under a manager of their own. */
export const STAMP_FIELD_MANAGER = 'tidemark-stamp';

/** Stamp rules write the current time to this annotation. */
export const STAMP_ANNOTATION = 'tidemark.dev/last-sync';

/** A hook's object is created with this annotation, which holds the id of the request that created it. */
export const HOOK_RUN_ANNOTATION = 'tidemark.dev/hook-run';

/** A user sets this annotation to choose an object's wave in a rollout. */
export const WAVE_ANNOTATION = 'tidemark.dev/wave';

/** A user sets this annotation to stop repairs, pruning and stamps for one object. */
export const PAUSED_ANNOTATION = 'tidemark.dev/paused';

/** A user sets this annotation or label to "false" or "disabled" so that the object is never pruned. */
export const PRUNE_ANNOTATION = 'tidemark.dev/prune';

/** Only a recorded copy has this annotation. It holds the digests of the redacted values that are shown as null or -1. */
export const REDACTED_ANNOTATION = 'tidemark.dev/redacted';

/** Only in history. It holds the digest of an object that was too deep to redact, of which only metadata is recorded. */
export const TOO_DEEP_ANNOTATION = 'tidemark.dev/too-deep';

/** Any value other than "false" counts as paused, so that a misspelled "true" still stops writes. */
export function isPausedByAnnotation(object: JsonObject): boolean {
  return (getIn(object, 'metadata', 'annotations', PAUSED_ANNOTATION) ?? 'false') !== 'false';
}
