import { canonical } from '../kube/digest.ts';
import { getIn, isObject, listIn, parseJson, textIn, type Json, type JsonObject } from '../kube/json.ts';

/** The part of an OpenAPI schema that a merge needs. With an empty schema, an object is a map and a list is atomic. */
export interface Schema {
  /** A struct's fields. The server may fill these in with defaults, which it does not do to a map's entries. */
  fields?: Map<string, Schema>;
  /** A map's values, or a list's elements. */
  each?: Schema;
  /** An object that has one owner as a whole, such as a selector. */
  atomic?: boolean;
  /** The fields that tell a list's elements apart. This is empty for a set, and undefined for an atomic list. */
  keys?: string[];
  default?: Json;
  nullable?: boolean;
  /** It may hold any members besides its fields, null ones too. */
  freeForm?: boolean;
}

export function memberSchema(schema: Schema, key: string): Schema {
  return schema.fields?.get(key) ?? schema.each ?? {};
}

/** The values of an element's keys, with defaults: `{containerPort: 53}` gives `[53, 'TCP']`. */
export function keyValues(list: Schema, element: Json): (Json | undefined)[] {
  if (!list.keys?.length) return [element];
  return list.keys.map((key) => getIn(element, key) ?? list.each?.fields?.get(key)?.default);
}

export function elementKeyOf(list: Schema, element: Json): string {
  return keyValues(list, element).map(canonical).join(',');
}

/** The schema of each kind in one OpenAPI v3 document, by `apiVersion/kind`. Schemas may be cyclic. */
export function schemasIn(document: Json): Map<string, Schema> {
  const schemas = getIn(document, 'components', 'schemas');
  const built = new Map<JsonObject, Schema>();

  function schemaOf(openApi: Json | undefined): Schema {
    if (!isObject(openApi)) return {};
    const known = built.get(openApi);
    if (known) return known;
    const schema: Schema = {};
    built.set(openApi, schema);
    // What is written beside a reference overrides its target: a PersistentVolume's `claimRef` is not atomic.
    const reference = textIn(openApi, '$ref') ?? textIn(openApi, 'allOf', 0, '$ref');
    const target = reference === undefined ? undefined : getIn(schemas, reference.replace(/^.*\//, ''));
    const full = isObject(target) ? { ...target, ...openApi } : openApi;
    if (isObject(full.properties)) {
      schema.fields = new Map(Object.entries(full.properties).map(([key, field]) => [key, schemaOf(field)]));
    }
    const each = full.items ?? full.additionalProperties;
    if (isObject(each)) schema.each = schemaOf(each);
    schema.atomic = full['x-kubernetes-map-type'] === 'atomic';
    schema.keys = listKeys(full);
    schema.nullable = full.nullable === true;
    schema.freeForm = full['x-kubernetes-preserve-unknown-fields'] === true;
    // Bytes, such as a Secret's values, are empty by default, though the schema does not say so.
    if (typeof full.default !== 'object') schema.default = full.default ?? (full.format === 'byte' ? '' : undefined);
    return schema;
  }

  const kinds = new Map<string, Schema>();
  for (const openApi of isObject(schemas) ? Object.values(schemas) : []) {
    for (const name of listIn(openApi, 'x-kubernetes-group-version-kind')) {
      const parts = ['group', 'version', 'kind'].map((part) => textIn(name, part));
      kinds.set(parts.filter(Boolean).join('/'), schemaOf(openApi));
    }
  }
  return kinds;
}

/**
 * The list type counts before the merge key: container ports are keyed by `containerPort` and `protocol`, but their
 * merge key names only the first.
 */
function listKeys(openApi: JsonObject): string[] | undefined {
  const type = openApi['x-kubernetes-list-type'];
  if (type === 'map') return listIn(openApi, 'x-kubernetes-list-map-keys').filter((key) => typeof key === 'string');
  if (type === 'set') return [];
  if (type !== undefined || !textIn(openApi, 'x-kubernetes-patch-strategy')?.includes('merge')) return undefined;
  const mergeKey = textIn(openApi, 'x-kubernetes-patch-merge-key');
  return mergeKey === undefined ? [] : [mergeKey];
}

const METADATA: Json = {
  'f:metadata': { 'f:finalizers': { 'v:""': {} }, 'f:ownerReferences': { 'k:{"uid":""}': {} } },
};

/**
 * Guesses the schema of a kind that has none published, such as one whose CRD is a moment old. managedFields still
 * shows which lists have keys: `"f:ports": {"k:{\"port\":80}": {}}` is a list keyed by `port`.
 */
export function inferSchema(object: JsonObject | undefined): Schema {
  const root: Schema = {};
  learn(root, METADATA);
  for (const entry of listIn(object, 'metadata', 'managedFields')) learn(root, getIn(entry, 'fieldsV1'));
  return root;
}

function learn(schema: Schema, fields: Json | undefined): void {
  for (const [step, below] of isObject(fields) ? Object.entries(fields) : []) {
    const rest = step.slice(2);
    if (step.startsWith('v:')) schema.keys = [];
    if (step.startsWith('k:')) {
      schema.keys = Object.keys(parseJson(rest) ?? {});
      learn((schema.each ??= {}), below);
    }
    if (step.startsWith('f:') && isObject(below) && Object.keys(below).length > 0) {
      const member = (schema.fields ??= new Map()).get(rest) ?? {};
      schema.fields.set(rest, member);
      learn(member, below);
    }
  }
}
