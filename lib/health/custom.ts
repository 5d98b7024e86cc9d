// The one rule for every kind that has no exact rule. It gathers what each part of the status says, and the worst wins.
import { getIn, isObject, textIn, type Json, type JsonObject } from '../kube/json.ts';
import { judgeConditions } from './custom-conditions.ts';
import { worstHealth, type Health } from './health.ts';
import { degraded, healthy, joined, progressing, unjudged } from './reasons.ts';
import { conditionsIn, numberIn, olderGeneration } from './status.ts';
import { meaningOf, meaningOfPhase } from './words.ts';

const PHASE_FIELD = /^(phase|state|status|health)$|(Phase|State|Status|Health)$/;
const MAIN_PHASE_FIELD = /^(current|overall)?(phase|state|status|health)$/i;
/** These fields tell of the past or of the spec. */
const NOT_THE_PRESENT = /^(last|previous|desired|target)|history/i;
const MAX_DEPTH = 3;

export function customHealth(object: JsonObject): Health {
  const status = getIn(object, 'status');
  if (!isObject(status) || Object.keys(status).length === 0) return unjudged('it has no status');
  const conditions = conditionsIn(status);
  const own = [...judgeConditions(object, conditions), ...judgeFields(status), ...judgeReplicas(object)];
  const parts = partsOf(status, 1);
  // A route has no conditions of its own, only those of each of its parents.
  const ofParts = parts.flatMap((part) => judgeConditions(object, conditionsIn(part)));
  const answers = own.length > 0 ? own : [...ofParts, ...nestedStatuses(status).flatMap(judgeFields)];
  // Trouble in a part may be old or harmless, so it never fails the object. It only keeps it from being Healthy.
  const doubts = [...ofParts, ...parts.flatMap(judgePart)].filter(({ state }) => state !== 'Healthy');
  const all = [...answers, ...doubts.map(({ reason }) => unjudged(`in a part of its status, ${reason}`))];

  const worst = worstHealth(all.map(({ state }) => state));
  const isSuspended = ['suspend', 'suspended', 'paused'].some((field) => getIn(object, 'spec', field) === true);
  if (isSuspended && worst !== 'Degraded') return unjudged('it is suspended');
  return all.find(({ state }) => state === worst) ?? unjudged('no rule understands its status');
}

/** Answers if the object has conditions that name a generation, and all of them name an older one. */
export function olderConditions(object: JsonObject): Health | undefined {
  const observed = conditionsIn(getIn(object, 'status')).flatMap(({ observedGeneration }) => observedGeneration ?? []);
  if (observed.length === 0 || numberIn(object, 'status', 'observedGeneration') !== undefined) return undefined;
  return olderGeneration(
    object,
    observed.reduce((a, b) => Math.max(a, b)),
  );
}

function judgeFields(status: JsonObject): Health[] {
  const hasReady = conditionsIn(status).some((each) => each.type === 'Ready' && each.status === 'True');
  // Beside a summary, a field such as `backupStatus` speaks only for a part.
  const hasSummary =
    hasReady || Object.keys(status).some((field) => MAIN_PHASE_FIELD.test(field) && textIn(status, field));
  return Object.entries(status).flatMap(([field, value]): Health | Health[] => {
    if (/^ready(ToUse)?$/.test(field) && typeof value === 'boolean') {
      return (value ? healthy : progressing)(`${field} is ${value}`);
    }
    if (/^(errors?|errorMessage|failureMessage|failureReason)$/.test(field) && isFilled(value)) {
      const text = joined(`it reports ${field}`, textIn(value) ?? textIn(value, 'message'));
      return field.startsWith('failure') ? degraded(text) : unjudged(text);
    }
    if (!PHASE_FIELD.test(field) || typeof value !== 'string' || value === '') return [];
    const text = joined(`${field} is ${value}`, textIn(status, 'message'));
    const meaning = meaningOfPhase(value);
    const isMain = MAIN_PHASE_FIELD.test(field);
    if (meaning === undefined) return isMain && !hasReady ? unjudged(text) : [];
    if (NOT_THE_PRESENT.test(field)) return meaning === 'good' ? [] : unjudged(text);
    if (meaning === 'failed') return isMain || !hasSummary ? degraded(text) : unjudged(text);
    if (meaning !== 'good') return isMain || meaning === 'busy' ? progressing(text) : unjudged(text);
    // For something that started and is meant to end, such as a workflow, running is not yet success.
    const isRun =
      /^running$/i.test(value) && !hasReady && Object.keys(status).some((key) => /^start(edAt|Time)/.test(key));
    return isRun ? progressing(text) : healthy(text);
  });
}

function judgeReplicas(object: JsonObject): Health[] {
  const wanted = numberIn(object, 'spec', 'replicas') ?? numberIn(object, 'status', 'replicas');
  if (wanted === undefined) return [];
  return ['updated', 'ready', 'available'].flatMap((word) => {
    const count = numberIn(object, 'status', `${word}Replicas`);
    if (count === undefined) return [];
    const text = `${count} of ${wanted} replicas are ${word}`;
    return count < wanted ? progressing(text) : word === 'updated' ? [] : healthy(text);
  });
}

/** Some keep their phase one or two levels down, as in `jobState: {state: Failed}` or `statuses: {east: {state: Ready}}`. */
function nestedStatuses(status: JsonObject): JsonObject[] {
  return Object.entries(status).flatMap(([field, value]) => {
    if (!isObject(value) || NOT_THE_PRESENT.test(field)) return [];
    if (field === 'statuses') return Object.values(value).filter(isObject);
    return PHASE_FIELD.test(field) ? [value] : [];
  });
}

/** Returns the objects inside a status, such as each listener or component. */
function partsOf(holder: JsonObject, depth: number): JsonObject[] {
  if (depth > MAX_DEPTH) return [];
  return Object.entries(holder)
    .flatMap(([field, value]) => (field === 'conditions' || NOT_THE_PRESENT.test(field) ? [] : value))
    .filter(isObject)
    .flatMap((part) => [part, ...partsOf(part, depth + 1)]);
}

function judgePart(part: JsonObject): Health[] {
  return Object.entries(part).flatMap(([field, value]) => {
    if (!MAIN_PHASE_FIELD.test(field) || typeof value !== 'string') return [];
    return (meaningOf(value) ?? 'good') === 'good' ? [] : unjudged(`${field} is ${value}`);
  });
}

function isFilled(value: Json): boolean {
  return typeof value === 'object' ? value !== null && Object.keys(value).length > 0 : Boolean(value);
}
