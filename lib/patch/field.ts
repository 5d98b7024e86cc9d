import { FIELD_MANAGER } from '../kube/annotations.ts';
import {
  getIn,
  isObject,
  listIn,
  printJson,
  printReadableJson,
  textIn,
  type Json,
  type JsonObject,
} from '../kube/json.ts';
import { elementId, memberId, type Applied } from './applied.ts';
import { keyValues, memberSchema, type Schema } from './schema.ts';

export interface PathStep {
  /** Tells it from its siblings, wherever in a list it is. */
  id: string;
  /** An object's key, or an index: in the planned list for an element that stays, else in the list it comes from. */
  at: string | number;
  /** For a list element: its list's shape, and the element as the manifest or the cluster has it. */
  list?: Schema;
  element?: Json;
}

/** One entry of managedFields, narrowed to what it holds at some place. */
export interface ManagedFieldsEntry {
  manager: string;
  subresource: string | undefined;
  /** It came from a server-side apply. */
  applies: boolean;
  fields: JsonObject;
}

/** A position in an object, with what the schema, our record and managedFields each say about it. */
export interface Field {
  path: PathStep[];
  shape: Schema;
  /** Inside an atomic list or object, which managedFields gives to its last writer as a whole. */
  whole: boolean;
  /** Inside a list that is owned as a whole, where nothing has an id to be remembered by. */
  inWholeList: boolean;
  /** A struct's field, as opposed to a map's entry or a list's element. */
  mayBeDefault: boolean;
  /** Defined if an earlier manifest named this place. */
  applied: Applied | undefined;
  /** Those who own this place or something inside it. */
  owners: ManagedFieldsEntry[];
}

export function rootField(live: JsonObject, shape: Schema, applied: Applied): Field {
  const owners = listIn(live, 'metadata', 'managedFields').flatMap((entry) => {
    const fields = getIn(entry, 'fieldsV1');
    const subresource = textIn(entry, 'subresource');
    const applies = textIn(entry, 'operation') === 'Apply';
    return isObject(fields) ? [{ manager: textIn(entry, 'manager') ?? 'unknown', subresource, applies, fields }] : [];
  });
  return { path: [], shape, whole: false, inWholeList: false, mayBeDefault: false, applied, owners };
}

export function memberField(parent: Field, key: string): Field {
  const whole = parent.whole || parent.shape.atomic === true;
  const id = memberId(key);
  return {
    path: [...parent.path, { id, at: key }],
    shape: memberSchema(parent.shape, key),
    whole,
    inWholeList: parent.inWholeList,
    mayBeDefault: parent.shape.fields?.has(key) === true,
    applied: parent.applied?.[id],
    owners: whole ? parent.owners : narrow(parent.owners, [`f:${key}`]),
  };
}

export function elementField(parent: Field, element: Json, at: number, id: string): Field {
  const list = parent.shape;
  const whole = parent.whole || list.keys === undefined;
  return {
    path: [...parent.path, { id, at, list, element }],
    shape: list.each ?? {},
    whole,
    inWholeList: whole,
    mayBeDefault: false,
    applied: whole ? undefined : parent.applied?.[elementId(list, element)],
    owners: whole ? parent.owners : narrow(parent.owners, managedNames(list, element)),
  };
}

/** The members or elements of a live value, each with its place. */
export function fieldsIn(place: Field, value: Json): [Field, Json][] {
  if (isObject(value)) return Object.entries(value).map(([key, member]) => [memberField(place, key), member]);
  if (!Array.isArray(value)) return [];
  return value.map((element, at) => [elementField(place, element, at, elementId(place.shape, element)), element]);
}

/** The order of a list's elements is a value of its own. */
export function orderField(list: Field): Field {
  return { ...list, path: [...list.path, { id: 'order', at: -1 }] };
}

function managedNames(list: Schema, element: Json): string[] {
  const values = keyValues(list, element);
  const keys = (list.keys ?? []).map((key, index) => [key, values[index]] as const);
  const sorted = Object.fromEntries(keys.toSorted(([a], [b]) => (a < b ? -1 : 1)));
  return [printJson, printReadableJson].map((print) =>
    keys.length > 0 ? `k:${print(sorted)}` : `v:${print(element)}`,
  );
}

function narrow(owners: ManagedFieldsEntry[], names: string[]): ManagedFieldsEntry[] {
  return owners.flatMap((owner) => {
    const fields = names.map((name) => getIn(owner.fields, name)).find(isObject);
    return fields ? [{ ...owner, fields }] : [];
  });
}

/** The managers of a place other than Tidemark. */
export function othersAt(place: Field): ManagedFieldsEntry[] {
  return place.owners.filter(({ manager }) => manager !== FIELD_MANAGER);
}

/** The same for one place in any two versions of an object. */
export function pathId(path: readonly PathStep[]): string {
  return JSON.stringify(path.map(({ id }) => id));
}

/** As people write it, and as an ignore rule takes it: `spec.containers[name=web].env[name=MODE]`. */
export function printPath(path: readonly PathStep[]): string {
  return path.map(printStep).join('').replace(/^\./, '');
}

function printStep({ at, list, element }: PathStep): string {
  if (typeof at === 'string') return /^[\w-]+$/.test(at) ? `.${at}` : `[${JSON.stringify(at)}]`;
  if (list === undefined) return '';
  const key = list.keys?.[0];
  if (key !== undefined) return `[${key}=${plainText(getIn(element, key))}]`;
  return list.keys && typeof element === 'string' ? `[${JSON.stringify(element)}]` : `[${at}]`;
}

export function plainText(value: Json | undefined): string {
  return typeof value === 'string' ? value : printReadableJson(value ?? null);
}
