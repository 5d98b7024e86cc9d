// What `--strict` removes from a value that no manifest has named: the parts that only people own.
//
//   annotations: {note: kubectl-annotate's, lease: a controller's}   →   note goes, and lease stays
import { PAUSED_ANNOTATION } from '../kube/annotations.ts';
import { isObject, type Json, type JsonObject } from '../kube/json.ts';
import { isSecret } from '../kube/resource.ts';
import { elementId, type Applied } from './applied.ts';
import type { Edit } from './edit.ts';
import { fieldsIn, memberField, rootField, type Field, type ManagedFieldsEntry } from './field.ts';
import { isPerson } from './managers.ts';
import { isBookkeeping, isLastApplied } from './prepare.ts';

/** Tells what a person added to one object from everything else. */
export interface HandEditRules {
  /** The field stays, with all that is in it, whoever owns it. */
  stays: (field: Field) => boolean;
  /** People set the field on purpose, and nobody else owns any of it. */
  isByHand: (field: Field) => boolean;
  /** The server may have filled the field in when a person wrote the struct around it. */
  isDefault: (field: Field, struct: Field) => boolean;
}

export interface HandEditInput {
  live: JsonObject;
  /** As in `MergePolicy`. */
  predecessors: readonly string[];
  /** The fields that kubectl's last-applied annotation names. Those are no defaults, even if a predecessor owns them. */
  appliedByKubectl: Applied;
  /** Labels and annotations that stay, such as the marks that forbid a deletion. */
  keptKeys: readonly string[];
  keepsLastApplied: boolean;
  isIgnored: (field: Field) => boolean;
}

/** The server gives every Namespace this label, and credits it to whoever created the Namespace. */
const NAME_LABEL = 'kubernetes.io/metadata.name';

/** What was written through a subresource, as `kubectl debug` does, cannot be removed by a patch of the object. */
const isPersons = ({ manager, subresource }: ManagedFieldsEntry): boolean => isPerson(manager) && !subresource;

export function handEditRules(input: HandEditInput): HandEditRules {
  const { live, predecessors, appliedByKubectl, keptKeys, keepsLastApplied, isIgnored } = input;

  function stays(field: Field): boolean {
    const [section, member, key] = field.path.map(({ at }) => at);
    if (isIgnored(field) || (member === 'finalizers' && (section === 'metadata' || live.kind === 'Namespace')))
      return true;
    if (section !== 'metadata' || typeof key !== 'string') return false;
    if (isLastApplied(key)) return keepsLastApplied;
    return isBookkeeping(key) || [PAUSED_ANNOTATION, NAME_LABEL, ...keptKeys].includes(key);
  }

  /** A server-side apply of a Secret's `stringData` is recorded under that name, although the value is in `data`. */
  function ownersOf({ owners, path }: Field): ManagedFieldsEntry[] {
    const [section, key] = path.map(({ at }) => at);
    if (owners.length > 0 || !isSecret(live) || section !== 'data' || typeof key !== 'string') return owners;
    return memberField(memberField(rootField(live, {}, {}), 'stringData'), key).owners;
  }

  function isUnchosen(field: Field, { manager }: ManagedFieldsEntry): boolean {
    if (!field.mayBeDefault || !predecessors.includes(manager)) return false;
    let named: Applied | undefined = appliedByKubectl;
    for (const { id, list, element = null } of field.path) named = named?.[list ? elementId(list, element) : id];
    return named === undefined;
  }

  function isByHand(field: Field): boolean {
    const owners = ownersOf(field);
    return owners.length > 0 && owners.every((owner) => isPersons(owner) && !isUnchosen(field, owner));
  }

  /** A server-side apply owns none of the defaults that it causes, and any other write owns them all. */
  function isDefault(field: Field, struct: Field): boolean {
    if (field.owners.length === 0) return field.mayBeDefault && struct.owners.some(({ applies }) => applies);
    return field.owners.every((owner) => isPersons(owner) && isUnchosen(field, owner));
  }

  return { stays, isByHand, isDefault };
}

const REMOVE: Edit = { kind: 'remove' };

/** The edit that takes the hand edits out of a value. `removes` has the last word on each of them. */
export function withoutHandEdits(
  rules: HandEditRules,
  field: Field,
  value: Json,
  removes: (field: Field, value: Json) => boolean,
): Edit | undefined {
  if (value === null || rules.stays(field)) return undefined;
  const isElement = field.path.at(-1)?.list !== undefined;
  const inside = fieldsIn(field, value);
  // A part of an element is of no use without the rest, so an element goes whole or stays whole, as an atomic value does.
  if (isElement || inside.every(([inner]) => inner.whole)) {
    const goes = rules.isByHand(field) && (!isElement || wasAddedByOwner(field)) && !holdsKept(rules, field, value);
    return goes && removes(field, value) ? REMOVE : undefined;
  }

  const parts = inside.map(([inner, member]) => ({
    inner,
    member,
    edit: withoutHandEdits(rules, inner, member, removes),
  }));
  if (parts.every(({ edit }) => edit === undefined)) return undefined;
  // A probe that kept its defaults and lost its `httpGet` would be invalid, so those go with it.
  const isEmptied = parts.every(({ inner, member, edit }) =>
    edit ? edit === REMOVE : member === null || (rules.isDefault(inner, field) && !holdsKept(rules, inner, member)),
  );
  if (isEmptied && rules.isByHand(field)) return REMOVE;
  if (isObject(value)) {
    const members = parts.flatMap(({ inner, edit }) => (edit ? [[String(inner.path.at(-1)?.at), edit] as const] : []));
    return { kind: 'object', members: new Map(members) };
  }
  return { kind: 'list', keys: field.schema.keys, items: parts.flatMap(({ edit }, from) => (edit ? [] : { from })) };
}

/** A webhook's element has no owner. A person who edits it comes to own a field inside it, and not `.`, the element. */
function wasAddedByOwner({ owners }: Field): boolean {
  return owners.some(({ fields }) => '.' in fields || Object.keys(fields).length === 0);
}

function holdsKept(rules: HandEditRules, field: Field, value: Json): boolean {
  return rules.stays(field) || fieldsIn(field, value).some(([inner, member]) => holdsKept(rules, inner, member));
}
