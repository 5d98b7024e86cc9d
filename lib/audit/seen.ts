// Reads from two versions of an object what the join needs to know of the write between them.
import { SECOND } from '../common/time.ts';
import { getIn, listIn, textIn, type Json, type JsonObject } from '../kube/json.ts';
import { renewedEntries } from '../kube/writers.ts';
import { MANAGER_LENGTH } from './events.ts';
import type { SeenChange } from './join.ts';

export function isTerminating(object: JsonObject | undefined): boolean {
  return textIn(object, 'metadata', 'deletionTimestamp') !== undefined;
}

export function factsOf(
  was: JsonObject | undefined,
  is: JsonObject | undefined,
): Pick<SeenChange, 'action' | 'uid' | 'dated'> {
  const uid = textIn(is ?? was, 'metadata', 'uid');
  if (is === undefined) return { action: 'deleted', uid };
  if (was === undefined) return { action: 'created', uid, dated: datedAt(timeIn(is, 'metadata', 'creationTimestamp')) };
  if (isTerminating(is) && !isTerminating(was)) {
    const askedAt = timeIn(is, 'metadata', 'deletionTimestamp') - gracePeriodOf(is);
    return { action: 'terminating', uid, dated: datedAt(askedAt) };
  }
  if (gracePeriodOf(was) !== gracePeriodOf(is)) return { action: 'terminating', uid };
  const evictedAt = evictionTimeOf(is);
  if (evictedAt > evictionTimeOf(was)) return { action: 'terminating', uid, dated: datedAt(evictedAt) };

  // A client may send managedFields of its own, so an entry that is older than the previous version proves nothing.
  const second = latestSecondOf(is);
  const managers = renewedEntries(was, is)
    .filter((entry) => timeIn(entry, 'time') === second)
    .map((entry) => (textIn(entry, 'manager') ?? '').slice(0, MANAGER_LENGTH));
  const isDated = managers.length > 0 && second >= latestSecondOf(was);
  return { action: 'modified', uid, dated: isDated ? { second, managers } : undefined };
}

/** The latest time that the API server has written into the object, or 0. */
export function latestSecondOf(object: JsonObject): number {
  const created = timeIn(object, 'metadata', 'creationTimestamp');
  const entries = listIn(object, 'metadata', 'managedFields');
  return entries.reduce<number>((time, entry) => Math.max(time, timeIn(entry, 'time')), created);
}

function evictionTimeOf(pod: JsonObject): number {
  const conditions = listIn(pod, 'status', 'conditions');
  return timeIn(
    conditions.find((one) => textIn(one, 'reason') === 'EvictionByEvictionAPI'),
    'lastTransitionTime',
  );
}

function datedAt(second: number): SeenChange['dated'] {
  return second > 0 ? { second } : undefined;
}

function timeIn(value: Json | undefined, ...path: string[]): number {
  return Date.parse(textIn(value, ...path) ?? '') || 0;
}

function gracePeriodOf(object: JsonObject): number {
  return Number(getIn(object, 'metadata', 'deletionGracePeriodSeconds') ?? 0) * SECOND;
}
