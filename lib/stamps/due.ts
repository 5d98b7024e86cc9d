import { parseRfc3339, rfc3339, SECOND } from '../common/time.ts';
import type { StampRule } from '../contract/stamps.ts';
import { isPausedByAnnotation, STAMP_ANNOTATION } from '../kube/annotations.ts';
import { getIn, listIn, printJson, textIn, type JsonObject } from '../kube/json.ts';

/**
 * Whether the object is due for a stamp. The caller checks the rule's labels and bundle. A stamp that is nearly due
 * counts, because it is written a little after the tick that starts the run. Otherwise a rule with the same period as
 * the schedule would miss every other tick.
 */
export function isDue(object: JsonObject, rule: StampRule, now: number): boolean {
  const metadata = getIn(object, 'metadata');
  const owners = listIn(metadata, 'ownerReferences').map((owner) => textIn(owner, 'kind')?.toLowerCase());
  if (rule.ownerKind !== undefined && !owners.includes(rule.ownerKind.toLowerCase())) return false;
  if (textIn(metadata, 'deletionTimestamp') !== undefined) return false;
  if (isPausedByAnnotation(object)) return false;
  const age = now - (parseRfc3339(textIn(metadata, 'annotations', STAMP_ANNOTATION) ?? '') ?? -Infinity);
  // A stamp that is dated far in the future is replaced too, or it would block new stamps until that time.
  return age >= rule.everyMs - Math.min(rule.everyMs / 10, 30 * SECOND) || age < -rule.everyMs;
}

/** The uid makes the patch fail on a new object of the same name. It holds no other field, so it can revert nothing. */
export function stampPatch(uid: string, now: number): string {
  const time = rfc3339(now).replace(/\.\d+Z$/, 'Z');
  return printJson({ metadata: { uid, annotations: { [STAMP_ANNOTATION]: time } } });
}
