// Turns a recorded object into a manifest that can create it again, or adopt it while it still exists.
import { getIn, isObject, listIn, textIn, type Json, type JsonObject } from '../kube/json.ts';
import { isSensitive } from '../kube/sensitive.ts';
import { elementField, memberField, rootField } from '../patch/field.ts';
import { omit, prepare } from '../patch/prepare.ts';
import { inferSchema } from '../patch/schema.ts';

export const SECRET_REASON = 'their values are never recorded';

const SERVICE_PARTS = ['v1/Service', 'v1/Endpoints', 'discovery.k8s.io/v1/EndpointSlice'];

function typeOf(object: JsonObject): string {
  return `${textIn(object, 'apiVersion')}/${textIn(object, 'kind')}`;
}

/** Why an export of many objects leaves this one out. For an object asked for by name, only SECRET_REASON applies. */
export function reasonToLeaveOut(object: JsonObject): string | undefined {
  if (isSensitive(object)) return SECRET_REASON;
  const [type, name] = [typeOf(object), textIn(object, 'metadata', 'name')];
  const managers = listIn(object, 'metadata', 'managedFields').map((entry) => textIn(entry, 'manager'));
  const isChild =
    listIn(object, 'metadata', 'ownerReferences').some(isController) ||
    (type === 'v1/Endpoints' && managers.some((manager) => manager === 'kube-controller-manager' || manager === 'k3s'));
  if (isChild) return 'a controller makes them';
  const isApiServers =
    name === 'kubernetes' && textIn(object, 'metadata', 'namespace') === 'default' && SERVICE_PARTS.includes(type);
  if (isApiServers) return 'the cluster makes them';
  if (type === 'v1/ConfigMap' && name === 'kube-root-ca.crt') return 'the cluster makes them';
  if (type === 'v1/ServiceAccount' && name === 'default' && isUntouched(object)) return 'the cluster makes them';
  return hasFinished(object) ? 'they had finished, and would run again' : undefined;
}

/** A Pod counts as a controller here, because per-pod objects, such as a network plugin's, often mark no controller. */
function isController(owner: Json): boolean {
  return getIn(owner, 'controller') === true || (isObject(owner) && typeOf(owner) === 'v1/Pod');
}

function isUntouched(account: JsonObject): boolean {
  const settings = [
    ['imagePullSecrets'],
    ['automountServiceAccountToken'],
    ['metadata', 'annotations'],
    ['metadata', 'labels'],
  ];
  return settings.every((path) => getIn(account, ...path) === undefined);
}

function hasFinished(object: JsonObject): boolean {
  if (typeOf(object) === 'v1/Pod') return ['Succeeded', 'Failed'].includes(textIn(object, 'status', 'phase') ?? '');
  const ended = (condition: Json): boolean =>
    ['Complete', 'Failed'].includes(textIn(condition, 'type') ?? '') && textIn(condition, 'status') === 'True';
  return typeOf(object) === 'batch/v1/Job' && listIn(object, 'status', 'conditions').some(ended);
}

/** Storage controllers write these annotations, and must write them anew for a restored object. */
const STORAGE_ANNOTATION =
  /^(pv\.kubernetes\.io\/|volume\.(beta\.)?kubernetes\.io\/(storage-provisioner|selected-node)$)/;

export function cleanManifest(object: JsonObject, isCustom: boolean): JsonObject {
  const { apiVersion = '', kind = '', metadata, ...prepared } = prepare(object);
  // A null in a custom resource is kept, because it has a meaning: in a Helm chart's values, it removes a default.
  const rest = isCustom ? omit(object, (key) => !Object.hasOwn(prepared, key)) : prepared;
  // A restored owner has a new uid, and the garbage collector would delete an object that names the old one.
  const kept = omit(isObject(metadata) ? metadata : {}, (key) =>
    ['ownerReferences', 'finalizers', 'generateName'].includes(key),
  );
  prune(kept, 'annotations', (key) => STORAGE_ANNOTATION.test(key));
  prune(kept, 'labels', (key) => key === 'kubernetes.io/metadata.name' && kind === 'Namespace');
  const manifest = { apiVersion, kind, metadata: kept, ...rest };
  CLEANERS.get(typeOf(object))?.(manifest, object);
  return manifest;
}

function prune(parent: JsonObject, name: string, unwanted: (key: string) => boolean): void {
  const map = parent[name];
  if (!isObject(map)) return;
  const rest = omit(map, unwanted);
  if (Object.keys(rest).length > 0) parent[name] = rest;
  else delete parent[name];
}

/** Whether a client set this value. A value that the API server allocated has no field manager. */
function wasChosen(object: JsonObject, ...path: (string | number)[]): boolean {
  let field = rootField(object, inferSchema(object), {});
  for (const [i, step] of path.entries()) {
    const value = getIn(object, ...path.slice(0, i + 1)) ?? null;
    field = typeof step === 'string' ? memberField(field, step) : elementField(field, value, step, '');
  }
  return field.owners.length > 0;
}

type Cleaner = (manifest: JsonObject, recorded: JsonObject) => void;

const cleanService: Cleaner = (manifest, recorded) => {
  const isHeadless = textIn(recorded, 'spec', 'clusterIP') === 'None';
  const allocated = [...(isHeadless ? [] : ['clusterIP']), 'clusterIPs', 'ipFamilies', 'healthCheckNodePort'];
  prune(manifest, 'spec', (key) => allocated.includes(key) && !wasChosen(recorded, 'spec', key));
  for (const [i, port] of listIn(manifest, 'spec', 'ports').entries()) {
    if (isObject(port) && !wasChosen(recorded, 'spec', 'ports', i, 'nodePort')) delete port.nodePort;
  }
};

const cleanPod: Cleaner = (manifest, recorded) => {
  const assigned = ['nodeName', 'priority', 'preemptionPolicy'];
  prune(
    manifest,
    'spec',
    (key) => key === 'ephemeralContainers' || (assigned.includes(key) && !wasChosen(recorded, 'spec', key)),
  );
  const dropToken = (parent: Json | undefined, name: string): void => {
    if (!isObject(parent)) return;
    const rest = listIn(parent, name).filter((one) => !textIn(one, 'name')?.startsWith('kube-api-access-'));
    if (rest.length > 0) parent[name] = rest;
    else delete parent[name];
  };
  dropToken(manifest.spec, 'volumes');
  for (const name of ['containers', 'initContainers']) {
    for (const container of listIn(manifest, 'spec', name)) dropToken(container, 'volumeMounts');
  }
};

const cleanClaim: Cleaner = (manifest, recorded) => {
  const wasBoundForIt =
    getIn(recorded, 'metadata', 'annotations', 'pv.kubernetes.io/bound-by-controller') !== undefined;
  prune(manifest, 'spec', (key) => key === 'volumeName' && wasBoundForIt);
};

const cleanVolume: Cleaner = ({ spec }) => {
  if (isObject(spec)) prune(spec, 'claimRef', (key) => key === 'uid' || key === 'resourceVersion');
};

const CLEANERS = new Map<string, Cleaner>([
  ['v1/Service', cleanService],
  ['v1/Pod', cleanPod],
  ['v1/PersistentVolumeClaim', cleanClaim],
  ['v1/PersistentVolume', cleanVolume],
  ['v1/Namespace', (manifest) => delete manifest.spec],
  ['v1/ServiceAccount', (manifest, recorded) => wasChosen(recorded, 'secrets') || delete manifest.secrets],
]);
