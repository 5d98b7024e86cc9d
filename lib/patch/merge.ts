// lib/patch computes what to write. It is pure, and imports only common and kube.
//
//   merge (here) → an Edit (edit.ts) → encode (encode.ts) → a JSON Patch whose `test` operations guard it (guards.ts)
//
// ownership.ts has the rules for which fields are written and which are left alone.
import { digest } from '../kube/digest.ts';
import { getIn, isObject, jsonEqual, type Json, type JsonObject } from '../kube/json.ts';
import { elementId, type Applied } from './applied.ts';
import type { Edit, ListEdit, ListItem, ObjectEdit } from './edit.ts';
import { elementField, memberField, orderField, pathId, rootField, type Field } from './field.ts';
import { matchAtomic, matchKeyed } from './match.ts';
import { FieldOwnership, type FieldDrift, type MergePolicy, type MergeReport } from './ownership.ts';
import { withoutServerFields } from './prepare.ts';
import type { Schema } from './schema.ts';

export interface MergeInput extends MergePolicy {
  manifest: JsonObject;
  live: JsonObject;
  schema: Schema;
  applied: Applied;
}

export interface MergePlan {
  /** This is undefined when there is nothing to write. */
  edit: ObjectEdit | undefined;
  report: MergeReport;
}

/**
 * The three-way merge. Tidemark owns what the manifest names, removes what an earlier manifest named, and leaves the
 * rest alone:
 *
 *   applied {a, b}   manifest {a: 2, c: 3}   live {a: 1, b: 1, d: 4}   →   {a: 2, c: 3, d: 4}
 */
export function merge(input: MergeInput): MergePlan {
  const ownership = new FieldOwnership(input);
  const root = rootField(input.live, input.schema, input.applied);
  return {
    edit: mergeObject(ownership, root, input.manifest, withoutServerFields(input.live)),
    report: ownership.report,
  };
}

/**
 * The normalizations that are known after a write, given a merge of the manifest against the server's reply. Where the
 * write set a value and the reply still differs, the server must have changed it. A difference anywhere else may be
 * someone's fresh edit, and must still be repaired.
 *
 *   wrote cpu: 0.5    reply {cpu: 500m, image: other}    →    cpu is a normalization, image is drift
 */
export function learnNormalizations(written: readonly Pick<FieldDrift, 'path'>[], afterwards: MergeReport): string[] {
  const set = new Set(written.map(({ path }) => pathId(path)));
  const wasSet = ({ path }: FieldDrift): boolean =>
    set.has(pathId(path)) || path.some((_, depth) => set.has(pathId(path.slice(0, depth))));
  const learned = afterwards.drift.filter(wasSet).map(({ pair }) => pair);
  return [...new Set([...afterwards.normalized, ...learned])].sort();
}

function mergeValue(ownership: FieldOwnership, field: Field, wanted: Json, live: Json | undefined): Edit | undefined {
  if (isObject(wanted) && isObject(live)) return mergeObject(ownership, field, wanted, live);
  if (Array.isArray(wanted) && Array.isArray(live)) return mergeList(ownership, field, wanted, live);
  // The server removes a map along with its last key. If all the manifest's keys are ignored, creating the map again
  // would write them after all.
  if (live === undefined && isObject(wanted) && isAllIgnored(ownership, field, wanted)) {
    return mergeObject(ownership, field, wanted, {});
  }
  return wanted !== live && ownership.writes(field, wanted, live) ? { kind: 'set', value: wanted } : undefined;
}

function isAllIgnored(ownership: FieldOwnership, field: Field, wanted: Json): boolean {
  const members = isObject(wanted) ? Object.entries(wanted) : [];
  if (members.length === 0) return ownership.isIgnored(field);
  return members.every(([key, value]) => isAllIgnored(ownership, memberField(field, key), value));
}

function mergeObject(
  ownership: FieldOwnership,
  field: Field,
  wanted: JsonObject,
  live: JsonObject,
): ObjectEdit | undefined {
  const members = new Map<string, Edit>();
  for (const [key, value] of Object.entries(wanted)) {
    const stored = getIn(live, key);
    const edit = value === stored ? undefined : mergeValue(ownership, memberField(field, key), value, stored);
    if (edit) members.set(key, edit);
  }
  for (const [key, stored] of Object.entries(live)) {
    if (Object.hasOwn(wanted, key)) continue;
    const edit = mergeUnnamed(ownership, memberField(field, key), wanted, stored);
    if (edit) members.set(key, edit);
  }
  return members.size > 0 ? { kind: 'object', members } : undefined;
}

/** Handles a member of the live object that the manifest does not name. `parent` is the manifest's value around it. */
function mergeUnnamed(ownership: FieldOwnership, field: Field, parent: JsonObject, live: Json): Edit | undefined {
  if (!field.whole && !field.applied) return live === null ? undefined : ownership.editUnmanaged(field, parent, live);
  const addedKey = ownership.judgeAddedKey(field, parent, live);
  if (addedKey !== undefined) return addedKey === 'goes' ? { kind: 'remove' } : undefined;
  if (ownership.holdsOthers(field, live) && !ownership.isConflicting(field)) {
    ownership.noteUnmanaged(field);
    return mergeValue(ownership, field, Array.isArray(live) ? [] : {}, live);
  }
  return ownership.removes(field, parent, live) ? { kind: 'remove' } : undefined;
}

/** An element of the planned list: from the manifest, from the live list, or from both. */
interface Slot {
  wanted?: number;
  live?: number;
}

function mergeList(ownership: FieldOwnership, field: Field, wanted: Json[], live: Json[]): ListEdit | undefined {
  const { schema } = field;
  const atomic = schema.keys === undefined;
  if (atomic && (jsonEqual(wanted, live) || ownership.ignores(field))) return undefined;
  const idOf = (element: Json): string => (atomic ? digest(element) : elementId(schema, element));
  const partners = atomic
    ? matchAtomic(wanted, live, (element) => ownership.isIgnored(elementField(field, element, 0, '')))
    : matchKeyed(wanted, live, schema);
  const ids = wanted.map(idOf);
  const numberedIds = ids.map(numbering());
  const fieldOf = (index: number, at: number): Field =>
    elementField(field, wanted[index] ?? null, at, numberedIds[index] ?? '');

  const ourIds = new Set(ids);
  const wantedAt = new Map(partners.map((from, index) => [from, index]));
  const staying: Slot[] = [];
  const unmanaged = new Map<number, Field>();
  const otherId = numbering();
  for (const [from, element] of live.entries()) {
    const index = wantedAt.get(from);
    if (index === undefined) {
      const id = idOf(element);
      const other = elementField(field, element, from, otherId(`-${id}`));
      // A second element with a key of ours would override the first, so it is ours too.
      const ours = other.whole || other.applied !== undefined || ourIds.has(id);
      if (
        ours
          ? ownership.removes(other, wanted, element)
          : ownership.editUnmanaged(other, wanted, element)?.kind === 'remove'
      )
        continue;
      unmanaged.set(from, other);
    }
    staying.push({ wanted: index, live: from });
  }

  const order = staying.flatMap((slot) => slot.wanted ?? []);
  const isSet = schema.keys?.length === 0 && !field.whole;
  const disordered = !isSet && order.some((index, at) => index < (order[at - 1] ?? 0));
  const reorder = disordered && ownership.writes(orderField(field), ids, order);
  const added = [...wanted.entries()]
    .filter(
      ([index, value]) => partners[index] === undefined && ownership.writes(fieldOf(index, index), value, undefined),
    )
    .map(([index]) => index);

  const slots = withAdded(reorder ? inManifestOrder(staying) : staying, added);
  const items = slots.map(({ wanted: index, live: from }, at): ListItem => {
    const value = index === undefined ? null : (wanted[index] ?? null);
    if (from === undefined) return { value };
    if (index !== undefined) return { from, edit: mergeValue(ownership, fieldOf(index, at), value, live[from]) };
    // The server's errors name an element by its index in the planned list, so conflicts.ts needs that index.
    const step = unmanaged.get(from)?.path.at(-1);
    if (step) step.at = at;
    return { from };
  });
  const same = items.length === live.length && items.every((item, at) => item.from === at && !item.edit);
  return same ? undefined : { kind: 'list', keys: schema.keys, items };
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

/** Sorts our elements among the positions that they hold. Other managers' elements stay where they are. */
function inManifestOrder(slots: Slot[]): Slot[] {
  const lastFirst = slots.filter((slot) => slot.wanted !== undefined).sort((a, b) => (b.wanted ?? 0) - (a.wanted ?? 0));
  return slots.map((slot) => (slot.wanted === undefined ? slot : (lastFirst.pop() ?? slot)));
}

/**
 * A new element goes right after the one that precedes it in the manifest. If none does, it goes before our first
 * element, or at the end if we have none.
 */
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
