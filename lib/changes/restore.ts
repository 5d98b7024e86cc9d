import type { Restoration } from '../contract/changes.ts';
import type { JsonObject } from '../kube/json.ts';
import { isRedacted, isSensitive } from '../kube/sensitive.ts';
import { cleanManifest } from './clean.ts';

/** The manifest that makes a deleted object again. There is none if it would have a digest in place of a value. */
export function restorationOf(object: JsonObject, isCustom: boolean, at: string | undefined): Restoration {
  if (isSensitive(object)) return {};
  const manifest = cleanManifest(object, isCustom);
  return isRedacted(manifest) ? {} : { manifest, at };
}
