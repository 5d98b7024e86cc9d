// JSON Patch addresses list elements by index, so a patch planned from a stale copy could hit the wrong one. This file
// chooses the `test` operations that make such a patch fail, with as few bytes and false conflicts as it can.
import { getIn, isObject, jsonEqual, type Json } from '../kube/json.ts';
import { canonical } from '../kube/digest.ts';
import { itemValue, type ListEdit } from './edit.ts';

/** The members to test, to be sure that an index still holds the element that was meant. */
type ElementGuard = string[] | 'whole';

export interface ListGuards {
  /** Whether to test the list's length. */
  length: boolean;
  elements: Map<number, ElementGuard>;
}

/** In a list longer than this, only the elements that the patch touches are tested. */
const SHORT_LIST = 32;
/** A value of at most this many characters is cheap to test. */
const SMALL_VALUE = 1024;

/**
 * What must still be true of the live list for an edit to mean the same. `staying` holds the indexes of the elements
 * that are neither removed nor moved.
 */
export function guardList(live: Json[], edit: ListEdit, staying: ReadonlySet<number>): ListGuards {
  const short = live.length <= SHORT_LIST;
  const keyed = edit.keys !== undefined;
  const guardFor = guardsFor(live, edit.keys);
  const guards: ListGuards = { length: short && staying.size < live.length && !keyed, elements: new Map() };
  const guard = (index: number): ElementGuard => {
    const tested = guards.elements.get(index) ?? guardFor(index);
    guards.elements.set(index, tested);
    if (tested.length === 0) guards.length = true;
    return tested;
  };

  for (const index of live.keys()) if (!staying.has(index)) guards.elements.set(index, 'whole');
  let inserts = false;
  let next: number | undefined;
  for (const item of edit.items.toReversed()) {
    if (item.from !== undefined && staying.has(item.from)) {
      if (item.edit) guard(item.from);
      next = item.from;
      continue;
    }
    inserts = true;
    // A patch that is sent twice must not insert twice. Inserting moves the next element along, so testing that element
    // fails the repeat. If the two elements look alike it would not, and the length is tested instead.
    const anchor = next === undefined ? 'whole' : guard(next);
    const value = itemValue(live, item);
    const distinct =
      anchor !== 'whole' && anchor.some((key) => !jsonEqual(getIn(value, key), getIn(live, next ?? 0, key)));
    if (short || keyed || !distinct) guards.length = true;
  }
  // Testing every key ensures that nobody has added an element with the same key meanwhile.
  if (inserts && short && keyed) for (const index of live.keys()) guard(index);
  return guards;
}

function guardsFor(live: Json[], keys: string[] | undefined): (index: number) => ElementGuard {
  const tallies = new Map<string, Map<string, number>>();
  function isUnique(element: Json, members: string[]): boolean {
    const textOf = (value: Json): string => canonical(members.map((key) => getIn(value, key) ?? null));
    let tally = tallies.get(canonical(members));
    if (tally === undefined) {
      tallies.set(canonical(members), (tally = new Map<string, number>()));
      for (const text of live.map(textOf)) tally.set(text, (tally.get(text) ?? 0) + 1);
    }
    return tally.get(textOf(element)) === 1;
  }

  return (index) => {
    const element = live[index];
    if (!isObject(element)) return 'whole';
    if (keys) return keys.length > 0 && isUnique(element, keys) ? keys : 'whole';
    const small = Object.keys(element).filter((key) => canonical(element[key]).length <= SMALL_VALUE);
    if (live.length > SHORT_LIST) {
      // A member that is unique, such as an address's `ip`, can serve as a key although the schema names none.
      const key = small.find((member) => typeof element[member] === 'string' && isUnique(element, [member]));
      if (key !== undefined) return [key];
    }
    // Small members may be enough: an Endpoints subset is known by its `ports`, without its 1,000 addresses.
    return small.length < Object.keys(element).length && isUnique(element, small) ? small : 'whole';
  };
}
