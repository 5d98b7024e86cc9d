// lib/manifests holds pure functions that identify and check manifests. The server, the command and the page all use
// them, so it may import only common and kube.
import * as v from 'valibot';
import { StatusError } from '../common/errors.ts';
import { NamespaceName, validate } from '../common/validate.ts';
import { getIn, isObject, printReadableJson, textIn, type JsonObject } from '../kube/json.ts';
import { objectKey, splitApiVersion } from '../kube/resource.ts';
import { isSensitive, REDACTED, redactedPlaceIn } from '../kube/sensitive.ts';
import { derivedNameOf } from './hooks.ts';
import { OPENING } from './variables.ts';

export const MAX_OBJECTS = 10_000;
/** The most that the API server takes in one request. */
export const MAX_MANIFEST_BYTES = 3 * 2 ** 20;

const ApiVersion = v.pipe(
  v.string(),
  v.regex(/^([a-z0-9][a-z0-9.-]{0,252}\/)?[a-z0-9][a-z0-9-]{0,62}$/, 'is not an apiVersion, such as apps/v1'),
);
const KindName = v.pipe(
  v.string(),
  v.regex(
    /^[A-Za-z][A-Za-z0-9-]{0,62}$/,
    'is not a kind, such as ConfigMap: it takes only ASCII letters, digits and "-"',
  ),
);

/** A header identifies a manifest's object, and holds none of its content. */
export const HeaderSchema = v.object({
  apiVersion: ApiVersion,
  kind: KindName,
  namespace: v.optional(NamespaceName),
  name: v.pipe(
    v.string(),
    v.maxBytes(512, 'is too long'),
    v.regex(/^(?!\.\.?$)[^/%\p{Cc}]+$/u, 'cannot be empty, "." or "..", or hold "/", "%" or a control character'),
  ),
  /** The kind that a CustomResourceDefinition adds to a cluster. For an APIService, only the group is known. */
  defines: v.optional(
    v.object({ group: v.string(), kind: v.optional(v.string()), namespaced: v.optional(v.boolean()) }),
  ),
});
export type Header = v.InferOutput<typeof HeaderSchema>;

export type Typed = Pick<Header, 'apiVersion' | 'kind'>;
export type Identity = Pick<Header, 'apiVersion' | 'kind' | 'namespace' | 'name'>;

export const CRD = 'apiextensions.k8s.io/CustomResourceDefinition';
export const API_SERVICE = 'apiregistration.k8s.io/APIService';

/** Identifies a kind regardless of its version, as in `Secret` or `apps/Deployment`. */
export function kindId({ apiVersion, kind }: Typed): string {
  const { group } = splitApiVersion(apiVersion);
  return group === '' ? kind : `${group}/${kind}`;
}

/** Identifies an object within a cluster, as in `apps/Deployment#shop/web`. */
export function objectId(object: Identity): string {
  return `${kindId(object)}#${objectKey(object.namespace, object.name)}`;
}

/**
 * Returns a test of whether an object of one revision is among those of another. A revision that was made while no
 * cluster could say that a kind is cluster-wide gives its objects a namespace, and a later one does not:
 *
 *   ClusterRole default/view  and  ClusterRole view   →  the same object
 */
export function amongObjects(objects: readonly Identity[]): (object: Identity) => boolean {
  const bareId = (object: Identity): string => objectId({ ...object, namespace: undefined });
  const [ids, bareIds] = [new Set(objects.map(objectId)), new Set(objects.map(bareId))];
  return (object) => ids.has(objectId(object)) || (object.namespace === undefined ? bareIds : ids).has(bareId(object));
}

/** Names an object in a message, as in `Deployment shop/web`. */
export function describeObject(object: Omit<Identity, 'apiVersion'>): string {
  return `${object.kind} ${objectKey(object.namespace, object.name)}`;
}

export function identityOf({ apiVersion, kind, namespace, name }: Identity): Identity {
  return { apiVersion, kind, namespace, name };
}

export function defines(header: Header, object: Typed): boolean {
  const { group } = splitApiVersion(object.apiVersion);
  return header.defines?.group === group && (header.defines.kind ?? object.kind) === object.kind;
}

export function headerOf(manifest: JsonObject, source: string): Header {
  const fields = {
    apiVersion: manifest['apiVersion'],
    kind: manifest['kind'],
    namespace: getIn(manifest, 'metadata', 'namespace') || undefined,
    name: derivedNameOf(manifest) ?? getIn(manifest, 'metadata', 'name'),
  };
  const varying = Object.entries(fields).find(([, value]) => typeof value === 'string' && value.includes(OPENING));
  // Some kinds allow such a name, so only `--substitute` refuses one that is valid as it stands.
  if (varying !== undefined && !v.is(HeaderSchema, fields)) {
    throw new StatusError(`${source}: ${varying[0]} cannot vary by cluster, since it says which object this is`);
  }
  const header = validate(HeaderSchema, fields, source);
  const group = textIn(manifest, 'spec', 'group') ?? '';
  if (kindId(header) === API_SERVICE) return { ...header, defines: { group } };
  if (kindId(header) !== CRD) return header;
  const kind = textIn(manifest, 'spec', 'names', 'kind') ?? '';
  return { ...header, defines: { group, kind, namespaced: textIn(manifest, 'spec', 'scope') !== 'Cluster' } };
}

/** Refuses a manifest that must never be stored. Returns its size in bytes. */
export function checkManifest(manifest: JsonObject, source: string): number {
  const header = headerOf(manifest, source);
  const what = `${source}: ${describeObject(header)}`;
  const size = Buffer.byteLength(printReadableJson(manifest));
  if (size > MAX_MANIFEST_BYTES)
    throw new StatusError(`${what} is larger than the 3 MiB that an API server accepts`, 413);
  const field = (isSensitive(header) ? redactedField(manifest) : undefined) ?? redactedPlaceIn(manifest)?.join('.');
  if (field === undefined) return size;
  throw new StatusError(`${what}: ${field} is a redacted value from history or show, and would overwrite the real one`);
}

function redactedField(secret: JsonObject): string | undefined {
  for (const path of [['data'], ['stringData'], ['metadata', 'annotations']]) {
    const values = getIn(secret, ...path);
    for (const [key, value] of Object.entries(isObject(values) ? values : {})) {
      if (typeof value !== 'string') continue;
      const decoded = path[0] === 'data' ? Buffer.from(value.slice(0, 12), 'base64').toString() : '';
      if ([value, decoded].some((text) => text.startsWith(REDACTED))) return [...path, key].join('.');
    }
  }
  return undefined;
}
