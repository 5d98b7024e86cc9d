import { digest } from '../kube/digest.ts';
import { getIn, isObject, jsonEqual, type Json, type JsonObject } from '../kube/json.ts';
import { elementId, type Applied } from './applied.ts';
import type { Edit, ListItem, ListEdit, ObjectEdit } from './edit.ts';
import { elementField, memberField, orderField, pathId, rootField, type Field } from './field.ts';
import { Ledger, type FieldDrift, type MergePolicy } from './ownership.ts';
import { matchAtomic, matchKeyed } from './match.ts';
import { withoutServerFields } from './prepare.ts';
import type { Schema } from './schema.ts';

export interface MergeInput extends MergePolicy {
  manifest: JsonObject;
  live: JsonObject;
  shape: Schema;
  applied: Applied;
}

export interface MergePlan {
  /** Absent when there is nothing to write. */
  edit: ObjectEdit | undefined;
  ledger: Ledger;
}

/**
 * The three-way merge. Tidemark owns what the manifest names, removes what an earlier manifest named, and leaves the
 * rest alone:
 *
 *   applied {a, b}   manifest {a: 2, c: 3}   live {a: 1, b: 1, d: 4}   →   {a: 2, c: 3, d: 4}
 */
export function merge(input: MergeInput): MergePlan {
  const ledger = new Ledger(input);
  const root = rootField(input.live, input.shape, input.applied);
  return { edit: mergeObject(ledger, root, input.manifest, withoutServerFields(input.live)), ledger };
}

/**
 * What is settled after a write, given a merge against its reply. A difference that remains where the write set a
 * value is what the server makes of that value. One anywhere else may be someone's fresh edit, and is still to repair.
 *
 *   wrote cpu: 0.5    reply {cpu: 500m, image: other}    →    cpu is settled, image is not
 */
export function learnNormalizations(written: readonly Pick<FieldDrift, 'path'>[], afterwards: Ledger): string[] {
  const set = new Set(written.map(({ path }) => pathId(path)));
  const wasSet = ({ path }: FieldDrift): boolean =>
    set.has(pathId(path)) || path.some((_, depth) => set.has(pathId(path.slice(0, depth))));
  const learned = afterwards.differences.filter(wasSet).map(({ pair }) => pair);
  return [...new Set([...afterwards.settled, ...learned])].sort();
}

function mergeValue(ledger: Ledger, place: Field, wanted: Json, live: Json | undefined): Edit | undefined {
  if (isObject(wanted) && isObject(live)) return mergeObject(ledger, place, wanted, live);
  if (Array.isArray(wanted) && Array.isArray(live)) return mergeList(ledger, place, wanted, live);
  // A map vanishes with its last key. If that key is yielded, bringing the map back would write it after all.
  if (live === undefined && isObject(wanted) && isAllYielded(ledger, place, wanted)) {
    return mergeObject(ledger, place, wanted, {});
  }
  return wanted !== live && ledger.writes(place, wanted, live) ? { kind: 'set', value: wanted } : undefined;
}

function isAllYielded(ledger: Ledger, place: Field, wanted: Json): boolean {
  const members = isObject(wanted) ? Object.entries(wanted) : [];
  if (members.length === 0) return ledger.isYielded(place);
  return members.every(([key, value]) => isAllYielded(ledger, memberField(place, key), value));
}

function mergeObject(ledger: Ledger, place: Field, wanted: JsonObject, live: JsonObject): ObjectEdit | undefined {
  const members = new Map<string, Edit>();
  for (const [key, value] of Object.entries(wanted)) {
    const stored = getIn(live, key);
    const edit = value === stored ? undefined : mergeValue(ledger, memberField(place, key), value, stored);
    if (edit) members.set(key, edit);
  }
  for (const [key, stored] of Object.entries(live)) {
    if (Object.hasOwn(wanted, key)) continue;
    const edit = mergeUnnamed(ledger, memberField(place, key), wanted, stored);
    if (edit) members.set(key, edit);
  }
  return members.size > 0 ? { kind: 'object', members } : undefined;
}

/** A member of the live object that `parent`, in the manifest, does not have. */
function mergeUnnamed(ledger: Ledger, place: Field, parent: JsonObject, live: Json): Edit | undefined {
  if (!place.whole && !place.applied) {
    return live !== null && ledger.evicts(place, parent, live) ? { kind: 'remove' } : undefined;
  }
  if (ledger.spares(place)) return undefined;
  if (ledger.holdsOthers(place, live) && !ledger.isEvicted(place)) {
    ledger.offer(place);
    return mergeValue(ledger, place, Array.isArray(live) ? [] : {}, live);
  }
  return ledger.removes(place, parent, live) ? { kind: 'remove' } : undefined;
}

/** An element of the planned list: from the manifest, from the live list, or from both. */
interface Slot {
  wanted?: number;
  live?: number;
}

function mergeList(ledger: Ledger, place: Field, wanted: Json[], live: Json[]): ListEdit | undefined {
  const { shape } = place;
  const atomic = shape.keys === undefined;
  if (atomic && (jsonEqual(wanted, live) || ledger.leaves(place))) return undefined;
  const idOf = (element: Json): string => (atomic ? digest(element) : elementId(shape, element));
  const partners = atomic
    ? matchAtomic(wanted, live, (element) => ledger.isYielded(elementField(place, element, 0, '')))
    : matchKeyed(wanted, live, shape);
  const ids = wanted.map(idOf);
  const numberedIds = ids.map(numbering());
  const placeOf = (index: number, at: number): Field =>
    elementField(place, wanted[index] ?? null, at, numberedIds[index] ?? '');

  const ourIds = new Set(ids);
  const wantedAt = new Map(partners.map((from, index) => [from, index]));
  const staying: Slot[] = [];
  const leftovers = new Map<number, Field>();
  const otherId = numbering();
  for (const [from, element] of live.entries()) {
    const index = wantedAt.get(from);
    if (index === undefined) {
      const id = idOf(element);
      const other = elementField(place, element, from, otherId(`-${id}`));
      // A second element with a key of ours would override the first, so it is ours too.
      const ours = other.whole || other.applied !== undefined || ourIds.has(id);
      if (ours ? ledger.removes(other, wanted, element) : ledger.evicts(other, wanted, element)) continue;
      leftovers.set(from, other);
    }
    staying.push({ wanted: index, live: from });
  }

  const order = staying.flatMap((slot) => slot.wanted ?? []);
  const isSet = shape.keys?.length === 0 && !place.whole;
  const disordered = !isSet && order.some((index, at) => index < (order[at - 1] ?? 0));
  const reorder = disordered && ledger.writes(orderField(place), ids, order);
  const added = [...wanted.entries()]
    .filter(([index, value]) => partners[index] === undefined && ledger.writes(placeOf(index, index), value, undefined))
    .map(([index]) => index);

  const slots = withAdded(reorder ? inManifestOrder(staying) : staying, added);
  const items = slots.map(({ wanted: index, live: from }, at): ListItem => {
    const value = index === undefined ? null : (wanted[index] ?? null);
    if (from === undefined) return { value };
    if (index !== undefined) return { from, edit: mergeValue(ledger, placeOf(index, at), value, live[from]) };
    // The server's errors name an element by its index in the planned list.
    const step = leftovers.get(from)?.path.at(-1);
    if (step) step.at = at;
    return { from };
  });
  const same = items.length === live.length && items.every((item, at) => item.from === at && !item.edit);
  return same ? undefined : { kind: 'list', keys: shape.keys, items };
}

/** Given `A`, `B` and `A` in turn, it gives `A`, `B` and `A#1`. */
function numbering(): (id: string) => string {
  const counts = new Map<string, number>();
  return (id) => {
    const count = counts.get(id) ?? 0;
    counts.set(id, count + 1);
    return count === 0 ? id : `${id}#${count}`;
  };
}

/** Our elements trade places among themselves. Others' stay where they are. */
function inManifestOrder(slots: Slot[]): Slot[] {
  const lastFirst = slots.filter((slot) => slot.wanted !== undefined).sort((a, b) => (b.wanted ?? 0) - (a.wanted ?? 0));
  return slots.map((slot) => (slot.wanted === undefined ? slot : (lastFirst.pop() ?? slot)));
}

/** A new element goes right after the one before it in the manifest, else before our first, else last. */
function withAdded(slots: Slot[], added: number[]): Slot[] {
  if (added.length === 0) return slots;
  const present = slots.flatMap((slot) => slot.wanted ?? []);
  const isAdded = new Set(added);
  const following = new Map<number | undefined, Slot[]>();
  let run: Slot[] = [];
  following.set(undefined, run);
  for (const index of [...present, ...added].sort((a, b) => a - b)) {
    if (isAdded.has(index)) run.push({ wanted: index });
    else following.set(index, (run = []));
  }
  const leading = following.get(undefined) ?? [];
  if (present.length === 0) return [...slots, ...leading];
  return slots.flatMap((slot) => {
    if (slot.wanted === undefined) return [slot];
    return [...(slot.wanted === present[0] ? leading : []), slot, ...(following.get(slot.wanted) ?? [])];
  });
}
