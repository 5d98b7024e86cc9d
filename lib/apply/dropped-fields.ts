// A write can land after the next revision has been applied, because its request was delayed or a second worker sent
// it:
//
//   revision 1 has k.   Revision 2 drops k, and finds it absent.   The patch for revision 1 lands, and k is back.
//
// So dropped fields stay known for a while. One that returns with Tidemark as its only manager is removed again.
import { MINUTE } from '../common/time.ts';
import type { Json, JsonObject } from '../kube/json.ts';
import { fieldsOf, union, WHOLE_LIST, type Applied } from '../patch/applied.ts';
import { fieldsIn, othersAt, rootField, type Field } from '../patch/field.ts';
import type { Schema } from '../patch/schema.ts';
import type { DroppedFields, LastApplied } from './last-applied.ts';

/** This is longer than any function runs, so no write can land later. */
const REMEMBERED = 20 * MINUTE;
const MOST_DROPS = 8;

const isEmpty = (fields: Applied): boolean => Object.keys(fields).length === 0;

/**
 * The dropped fields to watch for once `applied` is the new set of our fields. A dropped field that the object still
 * has is not watched, since it must be a default or someone else's.
 */
export function droppedAfter(
  lastApplied: LastApplied,
  applied: Applied,
  { live, schema }: { live: JsonObject; schema: Schema },
  now: number,
): DroppedFields[] | undefined {
  const latest = { fields: without(lastApplied.applied ?? {}, applied), until: now + REMEMBERED };
  const drops = [...(lastApplied.dropped ?? []), latest].filter(({ fields, until }) => until > now && !isEmpty(fields));
  const present = drops.length > 0 ? union(applied, fieldsOf(live, schema)) : {};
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
export function returnedFields({ dropped = [] }: LastApplied, live: JsonObject, schema: Schema): Applied {
  if (dropped.length === 0) return {};
  return oursAlone(rootField(live, schema, dropped.map(({ fields }) => fields).reduce(union, {})), live);
}

function oursAlone(field: Field, value: Json): Applied {
  const found: Applied = {};
  for (const [inner, member] of fieldsIn(field, value)) {
    if (inner.applied === undefined) continue;
    const isLeaf = isEmpty(inner.applied) || WHOLE_LIST in inner.applied;
    const below = isLeaf ? undefined : oursAlone(inner, member);
    const isOurs = below === undefined ? inner.owners.length > 0 && othersAt(inner).length === 0 : !isEmpty(below);
    if (isOurs) found[inner.path.at(-1)?.id ?? ''] = below ?? {};
  }
  return found;
}
