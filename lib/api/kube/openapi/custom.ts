// Builds the schemas of custom kinds from their CRDs, as the API server does.
import { getIn, isObject, listIn, textIn, type Json, type JsonObject } from '../../../kube/json.ts';
import type { Resource } from '../../../kube/resource.ts';

const META = 'io.k8s.apimachinery.pkg.apis.meta.v1';
const STRING = { type: 'string' };
const BOOLEAN = { type: 'boolean' };
const INTEGER = { type: 'integer', format: 'int64' };
const TIME = { type: 'string', format: 'date-time' };
const STRING_MAP = { type: 'object', additionalProperties: STRING };

const ref = (name: string): JsonObject => ({ allOf: [{ $ref: `#/components/schemas/${META}.${name}` }] });

/** No CRD describes `metadata`. Its fields are the same in Kubernetes 1.25 to 1.34. */
export const METADATA_SCHEMAS: JsonObject = {
  [`${META}.ObjectMeta`]: {
    type: 'object',
    properties: {
      annotations: STRING_MAP,
      creationTimestamp: TIME,
      deletionGracePeriodSeconds: INTEGER,
      deletionTimestamp: TIME,
      finalizers: { type: 'array', items: STRING },
      generateName: STRING,
      generation: INTEGER,
      labels: STRING_MAP,
      managedFields: { type: 'array', items: ref('ManagedFieldsEntry') },
      name: STRING,
      namespace: STRING,
      ownerReferences: { type: 'array', items: ref('OwnerReference') },
      resourceVersion: STRING,
      selfLink: STRING,
      uid: STRING,
    },
  },
  [`${META}.ManagedFieldsEntry`]: {
    type: 'object',
    properties: {
      apiVersion: STRING,
      fieldsType: STRING,
      fieldsV1: ref('FieldsV1'),
      manager: STRING,
      operation: STRING,
      subresource: STRING,
      time: TIME,
    },
  },
  [`${META}.FieldsV1`]: { type: 'object' },
  [`${META}.OwnerReference`]: {
    type: 'object',
    required: ['apiVersion', 'kind', 'name', 'uid'],
    properties: {
      apiVersion: STRING,
      blockOwnerDeletion: BOOLEAN,
      controller: BOOLEAN,
      kind: STRING,
      name: STRING,
      uid: STRING,
    },
  },
};

const OBJECT_FIELDS = {
  apiVersion: { ...STRING, description: "The group and version of the object's schema." },
  kind: { ...STRING, description: "The object's kind." },
  metadata: { ...ref('ObjectMeta'), description: 'The metadata that every object has.' },
};

/** The schema, keyed by a name such as `com.example.v1.Widget`. It is empty if the CRD lacks this kind or version. */
export function customSchemaIn(crd: Json, { group, version, kind }: Resource): JsonObject {
  const defined = listIn(crd, 'spec', 'versions').find((entry) => textIn(entry, 'name') === version);
  if (defined === undefined || textIn(crd, 'spec', 'names', 'kind') !== kind) return {};
  const schema = getIn(defined, 'schema', 'openAPIV3Schema');
  const name = [...group.split('.').toReversed(), version, kind].join('.');
  const root = withObjectFields(completed(isObject(schema) ? schema : { type: 'object' }));
  return { [name]: { ...root, 'x-kubernetes-group-version-kind': [{ group, version, kind }] } };
}

function withObjectFields(schema: JsonObject): JsonObject {
  const { properties } = schema;
  return { ...schema, properties: { ...(isObject(properties) && properties), ...OBJECT_FIELDS } };
}

/** Adds apiVersion, kind and metadata to every embedded resource, because a CRD need not declare them. */
function completed(schema: JsonObject): JsonObject {
  const inner = (value: Json): Json => (isObject(value) ? completed(value) : value);
  const { properties, items, additionalProperties } = schema;
  const result = {
    ...schema,
    ...(isObject(properties) && {
      properties: Object.fromEntries(Object.entries(properties).map(([name, value]) => [name, inner(value)])),
    }),
    ...(items !== undefined && { items: inner(items) }),
    ...(additionalProperties !== undefined && { additionalProperties: inner(additionalProperties) }),
  };
  if (schema['x-kubernetes-embedded-resource'] !== true) return result;
  return { ...withObjectFields(result), required: [...new Set([...listIn(schema, 'required'), 'kind', 'apiVersion'])] };
}
