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
  /** This tells the field from its siblings, and stays the same when a list is reordered. */
  id: string;
  /**
   * An object's key or a list's index. An element that stays has its index in the planned list. Any other has its index
   * in the list that it comes from.
   */
  at: string | number;
  /** For a list element, these are its list's schema, and the element as the manifest or the cluster has it. */
  list?: Schema;
  element?: Json;
}

/** One entry of managedFields, narrowed to the part that lies at or below some field. */
export interface ManagedFieldsEntry {
  manager: string;
  subresource: string | undefined;
  /** It came from a server-side apply. */
  applies: boolean;
  fields: JsonObject;
}

/** A field of an object, with what the schema, the last-applied state and managedFields each say about it. */
export interface Field {
  path: PathStep[];
  schema: Schema;
  /** The field is inside an atomic list or object. managedFields gives all of that to its last writer. */
  whole: boolean;
  /** The field is inside an atomic list, whose elements have no keys by which to track them. */
  inWholeList: boolean;
  /** The field belongs to a struct, so the server may default it. It never adds a map's entry or a list's element. */
  mayBeDefault: boolean;
  /** This is defined if an earlier manifest named the field. */
  applied: Applied | undefined;
  /** The managers that own this field or something inside it. */
  owners: ManagedFieldsEntry[];
}

export function rootField(live: JsonObject, schema: Schema, applied: Applied): Field {
  const owners = listIn(live, 'metadata', 'managedFields').flatMap((entry) => {
    const fields = getIn(entry, 'fieldsV1');
    const subresource = textIn(entry, 'subresource');
    const applies = textIn(entry, 'operation') === 'Apply';
    return isObject(fields) ? [{ manager: textIn(entry, 'manager') ?? 'unknown', subresource, applies, fields }] : [];
  });
  return { path: [], schema, whole: false, inWholeList: false, mayBeDefault: false, applied, owners };
}

export function memberField(parent: Field, key: string): Field {
  const whole = parent.whole || parent.schema.atomic === true;
  const id = memberId(key);
  return {
    path: [...parent.path, { id, at: key }],
    schema: memberSchema(parent.schema, key),
    whole,
    inWholeList: parent.inWholeList,
    mayBeDefault: parent.schema.fields?.has(key) === true,
    applied: parent.applied?.[id],
    owners: whole ? parent.owners : narrow(parent.owners, [`f:${key}`]),
  };
}

export function elementField(parent: Field, element: Json, at: number, id: string): Field {
  const list = parent.schema;
  const whole = parent.whole || list.keys === undefined;
  return {
    path: [...parent.path, { id, at, list, element }],
    schema: list.each ?? {},
    whole,
    inWholeList: whole,
    mayBeDefault: false,
    applied: whole ? undefined : parent.applied?.[elementId(list, element)],
    owners: whole ? parent.owners : narrow(parent.owners, managedNames(list, element)),
  };
}

/** The members or elements of a live value, each with its field. */
export function fieldsIn(field: Field, value: Json): [Field, Json][] {
  if (isObject(value)) return Object.entries(value).map(([key, member]) => [memberField(field, key), member]);
  if (!Array.isArray(value)) return [];
  return value.map((element, at) => [elementField(field, element, at, elementId(field.schema, element)), element]);
}

/** A made-up field that stands for the order of a list, so that a wrong order can be treated like any other drift. */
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

/** The managers of a field, other than Tidemark. */
export function othersAt(field: Field): ManagedFieldsEntry[] {
  return field.owners.filter(({ manager }) => manager !== FIELD_MANAGER);
}

/** A key for a field, which is the same in any two versions of an object. */
export function pathId(path: readonly PathStep[]): string {
  return JSON.stringify(path.map(({ id }) => id));
}

/** Prints a path as people write it, and as an ignore rule takes it: `spec.containers[name=web].env[name=MODE]`. */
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
