import { canonical } from '../kube/digest.ts';
import { getIn, isObject, listIn, parseJson, textIn, type Json, type JsonObject } from '../kube/json.ts';

/** What merging needs to know of a schema. With nothing known, an object is a map and a list is atomic. */
export interface Schema {
  /** A struct's fields. The server may fill these in with defaults, which it does not do to a map's entries. */
  fields?: Map<string, Schema>;
  /** A map's values, or a list's elements. */
  each?: Schema;
  /** An object that has one owner as a whole, such as a selector. */
  atomic?: boolean;
  /** The fields that tell a list's elements apart. None for a set, whose elements are told apart by value. */
  keys?: string[];
  default?: Json;
  nullable?: boolean;
  /** It may hold any members besides its fields, null ones too. */
  freeForm?: boolean;
}

export function memberSchema(shape: Schema, key: string): Schema {
  return shape.fields?.get(key) ?? shape.each ?? {};
}

/** The values of an element's keys, with defaults: `{containerPort: 53}` gives `[53, 'TCP']`. */
export function keyValues(list: Schema, element: Json): (Json | undefined)[] {
  if (!list.keys?.length) return [element];
  return list.keys.map((key) => getIn(element, key) ?? list.each?.fields?.get(key)?.default);
}

export function elementKeyOf(list: Schema, element: Json): string {
  return keyValues(list, element).map(canonical).join(',');
}

/** The shape of each kind in one OpenAPI v3 document, by `apiVersion/kind`. Shapes may be cyclic. */
export function schemasIn(document: Json): Map<string, Schema> {
  const schemas = getIn(document, 'components', 'schemas');
  const shapes = new Map<JsonObject, Schema>();

  function shapeOf(schema: Json | undefined): Schema {
    if (!isObject(schema)) return {};
    const known = shapes.get(schema);
    if (known) return known;
    const shape: Schema = {};
    shapes.set(schema, shape);
    // What is written beside a reference overrides its target: a PersistentVolume's `claimRef` is not atomic.
    const reference = textIn(schema, '$ref') ?? textIn(schema, 'allOf', 0, '$ref');
    const target = reference === undefined ? undefined : getIn(schemas, reference.replace(/^.*\//, ''));
    const full = isObject(target) ? { ...target, ...schema } : schema;
    if (isObject(full.properties)) {
      shape.fields = new Map(Object.entries(full.properties).map(([key, field]) => [key, shapeOf(field)]));
    }
    const each = full.items ?? full.additionalProperties;
    if (isObject(each)) shape.each = shapeOf(each);
    shape.atomic = full['x-kubernetes-map-type'] === 'atomic';
    shape.keys = listKeys(full);
    shape.nullable = full.nullable === true;
    shape.freeForm = full['x-kubernetes-preserve-unknown-fields'] === true;
    // Bytes, such as a Secret's values, are empty by default, though the schema does not say so.
    if (typeof full.default !== 'object') shape.default = full.default ?? (full.format === 'byte' ? '' : undefined);
    return shape;
  }

  const kinds = new Map<string, Schema>();
  for (const schema of isObject(schemas) ? Object.values(schemas) : []) {
    for (const name of listIn(schema, 'x-kubernetes-group-version-kind')) {
      const parts = ['group', 'version', 'kind'].map((part) => textIn(name, part));
      kinds.set(parts.filter(Boolean).join('/'), shapeOf(schema));
    }
  }
  return kinds;
}

/** The list type comes first: container ports have the keys `containerPort` and `protocol`, but one merge key. */
function listKeys(schema: JsonObject): string[] | undefined {
  const type = schema['x-kubernetes-list-type'];
  if (type === 'map') return listIn(schema, 'x-kubernetes-list-map-keys').filter((key) => typeof key === 'string');
  if (type === 'set') return [];
  if (type !== undefined || !textIn(schema, 'x-kubernetes-patch-strategy')?.includes('merge')) return undefined;
  const mergeKey = textIn(schema, 'x-kubernetes-patch-merge-key');
  return mergeKey === undefined ? [] : [mergeKey];
}

const METADATA: Json = {
  'f:metadata': { 'f:finalizers': { 'v:""': {} }, 'f:ownerReferences': { 'k:{"uid":""}': {} } },
};

/**
 * For a kind with no published schema, such as one whose CRD is a moment old. The server still says which of an
 * object's lists are shared, in managedFields: `"f:ports": {"k:{\"port\":80}": {}}` is a list keyed by `port`.
 */
export function inferSchema(object: JsonObject | undefined): Schema {
  const root: Schema = {};
  learn(root, METADATA);
  for (const entry of listIn(object, 'metadata', 'managedFields')) learn(root, getIn(entry, 'fieldsV1'));
  return root;
}

function learn(shape: Schema, fields: Json | undefined): void {
  for (const [step, below] of isObject(fields) ? Object.entries(fields) : []) {
    const rest = step.slice(2);
    if (step.startsWith('v:')) shape.keys = [];
    if (step.startsWith('k:')) {
      shape.keys = Object.keys(parseJson(rest) ?? {});
      learn((shape.each ??= {}), below);
    }
    if (step.startsWith('f:') && isObject(below) && Object.keys(below).length > 0) {
      const member = (shape.fields ??= new Map()).get(rest) ?? {};
      shape.fields.set(rest, member);
      learn(member, below);
    }
  }
}
