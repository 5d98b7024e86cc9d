import { digest } from '../kube/digest.ts';
import { isObject, type Json } from '../kube/json.ts';
import { elementKeyOf, memberSchema, type Schema } from './schema.ts';

/**
 * The fields that a manifest names, without their values. That is enough to remove them when a later manifest drops
 * them.
 *
 *   {env: [{name: 'A', value: '1'}], args: ['-v']}  →  {'.env': {'["A"]': {'.name': {}, '.value': {}}}, '.args': {'*': {}}}
 */
export interface Applied {
  [id: string]: Applied;
}

/** Stands for all the elements of an atomic list, which have no ids. */
export const WHOLE_LIST = '*';

const LONGEST_ID = 100;

export function memberId(key: string): string {
  return `.${key}`;
}

export function elementId(list: Schema, element: Json): string {
  const identity = elementKeyOf(list, element);
  return `[${identity.length > LONGEST_ID ? digest(identity) : identity}]`;
}

export function fieldsOf(value: Json, schema: Schema): Applied {
  const fields: Applied = {};
  if (isObject(value)) {
    for (const [key, member] of Object.entries(value))
      fields[memberId(key)] = fieldsOf(member, memberSchema(schema, key));
  } else if (Array.isArray(value) && schema.keys) {
    for (const element of value) {
      const id = elementId(schema, element);
      fields[id] = union(fields[id], fieldsOf(element, schema.each ?? {}));
    }
  } else if (Array.isArray(value) && value.length > 0) {
    fields[WHOLE_LIST] = {};
  }
  return fields;
}

export function union(a: Applied | undefined, b: Applied): Applied {
  if (a === undefined) return b;
  const both = { ...a };
  for (const [id, below] of Object.entries(b)) both[id] = union(a[id], below);
  return both;
}
