// A write can land after the next revision has been settled: its request was delayed, or a second worker sent it.
//
//   revision 1 has k.   Revision 2 drops k, and finds it absent.   The patch for revision 1 lands, and k is back.
//
// So fields stay known for a while after they were dropped. One that returns in Tidemark's name alone is removed again.
import { MINUTE } from '../common/time.ts';
import type { Json, JsonObject } from '../kube/json.ts';
import { fieldsOf, union, WHOLE_LIST, type Applied } from '../patch/applied.ts';
import { othersAt, fieldsIn, rootField, type Field } from '../patch/field.ts';
import type { Schema } from '../patch/schema.ts';
import type { Dropped, LastApplied } from './last-applied.ts';

/** Longer than any function runs. */
const REMEMBERED = 20 * MINUTE;
const MOST_DROPS = 8;

const isEmpty = (fields: Applied): boolean => Object.keys(fields).length === 0;

/** What to remember once `applied` replaces the memory's own. What is there even so is a default, or someone else's. */
export function droppedAfter(
  memory: LastApplied,
  applied: Applied,
  { live, shape }: { live: JsonObject; shape: Schema },
  now: number,
): Dropped[] | undefined {
  const latest = { fields: without(memory.applied ?? {}, applied), until: now + REMEMBERED };
  const drops = [...(memory.dropped ?? []), latest].filter(({ fields, until }) => until > now && !isEmpty(fields));
  const present = drops.length > 0 ? union(applied, fieldsOf(live, shape)) : {};
  const left = drops
    .map(({ fields, until }) => ({ fields: without(fields, present), until }))
    .filter(({ fields }) => !isEmpty(fields));
  return left.length > 0 ? left.slice(-MOST_DROPS) : undefined;
}

function without(fields: Applied, others: Applied): Applied {
  const left: Applied = {};
  for (const [id, below] of Object.entries(fields)) {
    const rest = others[id] && without(below, others[id]);
    if (rest === undefined || !isEmpty(rest)) left[id] = rest ?? below;
  }
  return left;
}

/** The dropped fields that a late write of Tidemark's has put back. */
export function returnedFields({ dropped = [] }: LastApplied, live: JsonObject, shape: Schema): Applied {
  if (dropped.length === 0) return {};
  return oursAlone(rootField(live, shape, dropped.map(({ fields }) => fields).reduce(union, {})), live);
}

function oursAlone(place: Field, value: Json): Applied {
  const found: Applied = {};
  for (const [inner, member] of fieldsIn(place, value)) {
    if (inner.applied === undefined) continue;
    const isLeaf = isEmpty(inner.applied) || WHOLE_LIST in inner.applied;
    const below = isLeaf ? undefined : oursAlone(inner, member);
    const isOurs = below === undefined ? inner.owners.length > 0 && othersAt(inner).length === 0 : !isEmpty(below);
    if (isOurs) found[inner.path.at(-1)?.id ?? ''] = below ?? {};
  }
  return found;
}
