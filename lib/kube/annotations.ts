import { getIn, type JsonObject } from './json.ts';

/** Any value but "false" stops repairs, pruning and stamps, so that a misspelled "true" errs toward not writing. */
export function isPausedByAnnotation(object: JsonObject): boolean {
  return (getIn(object, 'metadata', 'annotations', 'tidemark.dev/paused') ?? 'false') !== 'false';
}

export const STAMP = 'tidemark.dev/last-sync';

export const FIELD_MANAGER = 'tidemark';
