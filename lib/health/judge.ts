import { StatusError } from '../common/errors.ts';
import { getIn, textIn, type JsonObject } from '../kube/json.ts';
import { isRedactedWhole } from '../kube/sensitive.ts';
import { alwaysReportsGeneration, builtInRuleFor, type RelatedObjects } from './built-in.ts';
import { customHealth, olderConditions } from './custom.ts';
import type { Health } from './health.ts';
import { boundedLine, degraded, healthy, progressing } from './reasons.ts';
import { redactedFieldIn, watchingRedacted } from './redacted.ts';
import { rulesFor, type HealthRule, type HealthRules } from './rules.ts';
import { numberIn, olderGeneration } from './status.ts';

/** Says how an object is doing. It reads no clock, and answers for any object. */
export function healthOf(object: JsonObject, rules: HealthRules = {}, related: RelatedObjects = {}): Health {
  if (isRedactedWhole(object)) return dependsOnRedacted('its content');
  let redacted: string | undefined;
  const watch = (one: JsonObject): JsonObject => watchingRedacted(one, (field) => (redacted ??= field));
  const { storageClass, replicaSet } = related;
  const watched = {
    ...(storageClass && { storageClass: watch(storageClass) }),
    ...(replicaSet && { replicaSet: watch(replicaSet) }),
  };
  const health = judge(watch(object), () => judgeByRules(object, rules), watched);
  const { state, reason } = redacted === undefined ? health : dependsOnRedacted(redacted);
  return { state, reason: boundedLine(reason) };
}

function judge(object: JsonObject, byRules: () => Health | undefined, related: RelatedObjects): Health {
  if (getIn(object, 'metadata', 'deletionTimestamp')) return progressing('it is being deleted');
  const builtIn = builtInRuleFor(object);
  const observed = numberIn(object, 'status', 'observedGeneration');
  return (
    olderGeneration(object, observed ?? (alwaysReportsGeneration(object) ? 0 : undefined)) ??
    (builtIn === undefined ? olderConditions(object) : undefined) ??
    byRules() ??
    (builtIn ?? customHealth)(object, related)
  );
}

function judgeByRules(object: JsonObject, { healthyWhen = [], degradedWhen = [] }: HealthRules): Health | undefined {
  const header = { kind: textIn(object, 'kind') ?? '', name: textIn(object, 'metadata', 'name') ?? '' };
  try {
    return judgeDegraded(object, rulesFor(degradedWhen, header)) ?? judgeHealthy(object, rulesFor(healthyWhen, header));
  } catch (error) {
    // Rules are checked before they are stored, so this is one that another release stored.
    if (error instanceof StatusError) return { state: 'Unknown', reason: error.message };
    throw error;
  }
}

/** Any one rule is enough. A missing field is no failure, but a rule that cannot run must not let the object pass. */
function judgeDegraded(object: JsonObject, rules: HealthRule[]): Health | undefined {
  let unknown: Health | undefined;
  for (const { expression, evaluate } of rules) {
    const redacted = redactedFieldIn(expression, object);
    if (redacted !== undefined) {
      unknown ??= dependsOnRedacted(redacted);
      continue;
    }
    const result = evaluate(object);
    if (result === true) return degraded(`--degraded-when is true: ${expression}`);
    if (result !== false && 'broken' in result) unknown ??= cannotRun('--degraded-when', result.broken, expression);
  }
  return unknown;
}

/** Every rule must hold. */
function judgeHealthy(object: JsonObject, rules: HealthRule[]): Health | undefined {
  if (rules.length === 0) return undefined;
  for (const { expression, evaluate } of rules) {
    const redacted = redactedFieldIn(expression, object);
    if (redacted !== undefined) return dependsOnRedacted(redacted);
    const result = evaluate(object);
    if (result === true) continue;
    if (result === false) return progressing(`--healthy-when is false: ${expression}`);
    if ('broken' in result) return cannotRun('--healthy-when', result.broken, expression);
    return progressing(`--healthy-when is not yet true, as ${result.absent}: ${expression}`);
  }
  return healthy(`--healthy-when is true: ${rules.map(({ expression }) => expression).join(' and ')}`);
}

function cannotRun(flag: string, why: string, expression: string): Health {
  return { state: 'Unknown', reason: `${flag} cannot be evaluated, as ${why}: ${expression}` };
}

function dependsOnRedacted(field: string): Health {
  return { state: 'Unknown', reason: `its health depends on ${field}, which is redacted` };
}
