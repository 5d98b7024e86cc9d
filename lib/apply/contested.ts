import { HOUR, MINUTE, SECOND } from '../common/time.ts';
import { isPerson } from '../patch/managers.ts';
import type { Contest } from './last-applied.ts';

/** Whoever removes a field or an object leaves no name. */
const NAMELESS = 'an unknown manager';

/** In place of a field's path, for an object that keeps being deleted. */
export const WHOLE_OBJECT = '(the object)';

/** How many repairs of one field in a row open the breaker, and how long it takes to forgive one. */
const PATIENCE = {
  named: { repairs: 40, forgiveMs: 5 * MINUTE },
  nameless: { repairs: 60, forgiveMs: MINUTE },
  person: { repairs: 100, forgiveMs: SECOND },
};

/**
 * A manager's name does not tell a controller from a person with `curl` or a rare client, so conduct has to. One that
 * puts the same value back sooner than a hand could is stopped early. One with a new value each time counts for less.
 */
const ECHO_MS = 750;
const MOST_ECHOES = 10;
const NEW_VALUE_WEIGHT = 1 / 3;

const FIRST_PAUSE = 30 * SECOND;
const LONGEST_PAUSE = 15 * MINUTE;
const MOST_FIELDS = 20;

export interface Repaired {
  path: string;
  manager: string | undefined;
  /** As in `Difference`. */
  pair?: string;
}

/**
 * Counts a repair of each field. Once a field has had too many, it is left alone for a pause that doubles:
 *
 *   a controller puts its value back at once:  10 repairs, 30 s, 1 repair, 1 min, 1 repair, 2 min, …
 */
export function countRepairs(contests: readonly Contest[], repaired: readonly Repaired[], now: number): Contest[] {
  const recent = new Map(contests.filter((one) => now - one.repairedAt < HOUR).map((one) => [one.path, one]));
  const counted = new Map(repaired.map((one) => [one.path, count(recent.get(one.path), one, now)]));
  const others = [...recent.values()].filter(({ path }) => !counted.has(path));
  return [...counted.values(), ...others].sort((a, b) => b.level - a.level).slice(0, MOST_FIELDS);
}

function count(before: Contest | undefined, { path, manager = NAMELESS, pair }: Repaired, now: number): Contest {
  const patience = patienceWith(manager);
  // A person's edits do not count against a controller, nor the reverse.
  const last = before && patienceWith(before.manager) === patience ? before : undefined;
  const quietMs = last ? Math.max(0, now - Math.max(last.repairedAt, last.retryAt)) : 0;
  const judged = patience === PATIENCE.named ? last : undefined;
  const echoes = judged && judged.pair === pair && quietMs < ECHO_MS ? judged.echoes + 1 : 1;
  const weight = judged && judged.pair !== pair ? NEW_VALUE_WEIGHT : 1;
  const unforgiven = Math.max(0, (last?.level ?? 0) - quietMs / patience.forgiveMs);
  const level = echoes >= MOST_ECHOES ? patience.repairs : Math.min(patience.repairs, unforgiven + weight);
  const trips = unforgiven > 0 ? (last?.trips ?? 0) : 0;
  const opens = level > patience.repairs - 1;
  const retryAt = opens ? now + Math.min(LONGEST_PAUSE, FIRST_PAUSE * 2 ** trips) : 0;
  return { path, manager, pair, echoes, level, repairedAt: now, trips: opens ? trips + 1 : trips, retryAt };
}

function patienceWith(manager: string): (typeof PATIENCE)['person'] {
  if (manager === NAMELESS) return PATIENCE.nameless;
  return isPerson(manager) ? PATIENCE.person : PATIENCE.named;
}
