// Notices when another controller keeps undoing a repair. Fighting on would load the API server without end, so the
// field is left alone for a while, and the object's state is `Contested`.
import { HOUR, MINUTE, SECOND } from '../common/time.ts';
import { isPerson } from '../patch/managers.ts';
import type { RepairCounter } from './last-applied.ts';

/** Kubernetes does not record who removed a field or deleted an object. */
const NAMELESS = 'an unknown manager';

/** This stands for a field's path when it is the whole object that keeps being deleted. */
export const WHOLE_OBJECT = '(the object)';

/** The reason that a merge gives for leaving a contested field alone. */
export const CONTESTED = 'contested';

/** For each kind of manager: how many repairs of one field it takes to suspend them, and how fast that count drains. */
const LIMITS = {
  named: { repairs: 40, forgiveMs: 5 * MINUTE },
  nameless: { repairs: 60, forgiveMs: MINUTE },
  person: { repairs: 100, forgiveMs: SECOND },
};

/**
 * A manager's name does not tell a controller from a person who uses `curl`, so its behaviour must. One that puts the
 * same value back faster than a person could is stopped after a few repairs. A new value each time counts for less.
 */
const ECHO_MS = 750;
const MOST_ECHOES = 10;
const NEW_VALUE_WEIGHT = 1 / 3;

const FIRST_SUSPENSION = 30 * SECOND;
const LONGEST_SUSPENSION = 15 * MINUTE;
const MOST_FIELDS = 20;

export interface RepairedField {
  path: string;
  manager: string | undefined;
  /** As in `FieldDrift`. */
  pair?: string;
}

/** A repair that is dated in the future was counted by a clock that was ahead, and is forgotten like an old one. */
function isRecent({ repairedAt }: RepairCounter, now: number): boolean {
  return now - repairedAt < HOUR && repairedAt - now < MINUTE;
}

/** The counters of the fields whose repairs are suspended at this time. */
export function suspendedAt(repairCounters: readonly RepairCounter[], now: number): RepairCounter[] {
  return repairCounters.filter((one) => one.retryAt > now && isRecent(one, now));
}

/**
 * Counts a repair of each field. Once a field has had too many, it is left alone for a pause that doubles:
 *
 *   a controller puts its value back at once:  10 repairs, 30 s, 1 repair, 1 min, 1 repair, 2 min, …
 */
export function countRepairs(
  repairCounters: readonly RepairCounter[],
  repaired: readonly RepairedField[],
  now: number,
): RepairCounter[] {
  const recent = new Map(repairCounters.filter((one) => isRecent(one, now)).map((one) => [one.path, one]));
  const counted = new Map(repaired.map((one) => [one.path, count(recent.get(one.path), one, now)]));
  const others = [...recent.values()].filter(({ path }) => !counted.has(path));
  return [...counted.values(), ...others].sort((a, b) => b.level - a.level).slice(0, MOST_FIELDS);
}

function count(
  before: RepairCounter | undefined,
  { path, manager = NAMELESS, pair }: RepairedField,
  now: number,
): RepairCounter {
  const limit = limitFor(manager);
  // A person's edits do not count against a controller, and a controller's do not count against a person.
  const last = before && limitFor(before.manager) === limit ? before : undefined;
  const quietMs = last ? Math.max(0, now - Math.max(last.repairedAt, last.retryAt)) : 0;
  const judged = limit === LIMITS.named ? last : undefined;
  const echoes = judged && judged.pair === pair && quietMs < ECHO_MS ? judged.echoes + 1 : 1;
  const weight = judged && judged.pair !== pair ? NEW_VALUE_WEIGHT : 1;
  const unforgiven = Math.max(0, (last?.level ?? 0) - quietMs / limit.forgiveMs);
  const level = echoes >= MOST_ECHOES ? limit.repairs : Math.min(limit.repairs, unforgiven + weight);
  const trips = unforgiven > 0 ? (last?.trips ?? 0) : 0;
  const opens = level > limit.repairs - 1;
  const retryAt = opens ? now + Math.min(LONGEST_SUSPENSION, FIRST_SUSPENSION * 2 ** trips) : 0;
  return { path, manager, pair, echoes, level, repairedAt: now, trips: opens ? trips + 1 : trips, retryAt };
}

function limitFor(manager: string): (typeof LIMITS)['person'] {
  if (manager === NAMELESS) return LIMITS.nameless;
  return isPerson(manager) ? LIMITS.person : LIMITS.named;
}
