import type { Restoration } from '../contract/changes.ts';
import type { JsonObject } from '../kube/json.ts';
import { isRedacted } from '../kube/sensitive.ts';
import { cleanManifest, reasonToLeaveOut, SECRET_REASON } from './clean.ts';

/** How to make a deleted object again. A manifest with a digest in place of a value would make a broken object. */
export function restorationOf(object: JsonObject, isCustom: boolean): Restoration {
  const reason = reasonToLeaveOut(object);
  if (reason === SECRET_REASON) return {};
  const manifest = cleanManifest(object, isCustom);
  return isRedacted(manifest) ? {} : { manifest, caution: reason };
}
