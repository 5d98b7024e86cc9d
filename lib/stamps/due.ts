import { parseRfc3339, rfc3339, SECOND } from '../common/time.ts';
import type { StampRule } from '../contract/stamps.ts';
import { isPausedByAnnotation, STAMP } from '../kube/annotations.ts';
import { getIn, listIn, printJson, textIn, type JsonObject } from '../kube/json.ts';

/**
 * Whether the rule wants this object stamped now, labels and bundle aside. A stamp is a little later than the tick
 * that wrote it, so one that is nearly due counts, or a rule of the schedule's own period would miss every other tick.
 */
export function isDue(object: JsonObject, rule: StampRule, now: number): boolean {
  const metadata = getIn(object, 'metadata');
  const owners = listIn(metadata, 'ownerReferences').map((owner) => textIn(owner, 'kind')?.toLowerCase());
  if (rule.ownerKind !== undefined && !owners.includes(rule.ownerKind.toLowerCase())) return false;
  if (textIn(metadata, 'deletionTimestamp') !== undefined) return false;
  if (isPausedByAnnotation(object)) return false;
  const age = now - (parseRfc3339(textIn(metadata, 'annotations', STAMP) ?? '') ?? -Infinity);
  // A stamp from the future would otherwise stand until then.
  return age >= rule.everyMs - Math.min(rule.everyMs / 10, 30 * SECOND) || age < -rule.everyMs;
}

/** The uid keeps it from a namesake. Nothing else of the object is in it, so nothing else can be undone. */
export function stampPatch(uid: string, now: number): string {
  const time = rfc3339(now).replace(/\.\d+Z$/, 'Z');
  return printJson({ metadata: { uid, annotations: { [STAMP]: time } } });
}
