// Decides whether a controller made a change on behalf of the object's owner. A doubtful change does not count as a
// controller's, because `changes --roots` would then hide what may have caused the incident.
import type { ObjectChange } from '../contract/changes.ts';
import { getIn, listIn, textIn, type JsonObject } from '../kube/json.ts';
import { isController } from '../patch/managers.ts';

export interface OwnerReference {
  apiVersion: string;
  kind: string;
  name: string;
  /** Absent if the object does not name its owner, and a convention does. */
  uid?: string;
}

const CLUSTER_MANAGERS = new Set(['kube-controller-manager', 'kube-scheduler', 'kubelet', 'k3s']);
const CLUSTER_USERS =
  /^system:(kube-controller-manager|kube-scheduler|node:.+|serviceaccount:kube-system:(.+-controller|.+-garbage-collector))$/;
const MADE_WITH_NAMESPACE = new Set(['ConfigMap/kube-root-ca.crt', 'ServiceAccount/default']);

/** The object's controller, or else its only owner. Three kinds of object have an owner that they do not name. */
export function ownerOf(object: JsonObject): OwnerReference | undefined {
  const owners = listIn(object, 'metadata', 'ownerReferences');
  const owner = owners.length === 1 ? owners[0] : owners.find((one) => getIn(one, 'controller') === true);
  if (owner !== undefined) {
    const text = (field: string): string => textIn(owner, field) ?? '';
    return { apiVersion: text('apiVersion'), kind: text('kind'), name: text('name'), uid: text('uid') };
  }
  const [kind, name, namespace] = [
    textIn(object, 'kind'),
    textIn(object, 'metadata', 'name') ?? '',
    textIn(object, 'metadata', 'namespace') ?? '',
  ];
  if (textIn(object, 'apiVersion') !== 'v1') return undefined;
  if (MADE_WITH_NAMESPACE.has(`${kind}/${name}`)) return { apiVersion: 'v1', kind: 'Namespace', name: namespace };
  const isKeptByCluster = listIn(object, 'metadata', 'managedFields').some((entry) =>
    CLUSTER_MANAGERS.has(textIn(entry, 'manager') ?? ''),
  );
  return kind === 'Endpoints' && isKeptByCluster ? { apiVersion: 'v1', kind: 'Service', name } : undefined;
}

/**
 * `object` is the object after the change, or before it if it was deleted. `ownerThen` gives its owner at that moment.
 *
 *   a Pod is created by kube-controller-manager                         yes
 *   its ReplicaSet is changed by kubectl-edit, or by some script        no
 *   the Pod is deleted while its ReplicaSet has more than it wants      yes
 *   the Pod is deleted while its ReplicaSet is at rest                  no: someone deleted or evicted it
 */
export async function isByController(
  change: ObjectChange,
  object: JsonObject,
  ownerThen: () => Promise<JsonObject | 'gone' | undefined>,
): Promise<boolean> {
  const { action, fields, managers, user, write, drift } = change;
  if (write !== undefined || drift !== undefined) return false;
  // The change that asked for the deletion was judged by itself, and this one only completes it.
  if (action === 'deleted' && isDeleting(object) && change.inGap === undefined) return true;
  if (user !== undefined) {
    if (user.impersonatedBy !== undefined) return false;
    if (CLUSTER_USERS.test(user.name)) return managers.every(isController);
    // Some clusters run their controllers under a name of their own, so the field manager still counts.
    if (!user.name.startsWith('system:serviceaccount:'))
      return managers.length > 0 && managers.every((one) => CLUSTER_MANAGERS.has(one));
  }
  if (action !== 'deleted' && !fields.some(({ path }) => path === 'metadata.deletionTimestamp')) {
    return isControllersWrite(change, object);
  }
  // Kubernetes records no field manager for a deletion.
  const owner = await ownerThen();
  return owner === 'gone' || (owner !== undefined && (isSpent(object) || isShedding(owner)));
}

function isControllersWrite({ action, managers, fields }: ObjectChange, object: JsonObject): boolean {
  const paths = fields.map(({ path }) => path);
  // After a purge, a change may have no fields to judge it by.
  if (action === 'modified' && paths.length === 0 && managers.length === 0) return false;
  const isStatusOnly = action === 'modified' && paths.length > 0 && paths.every((path) => /^status($|[.[])/.test(path));
  if (isStatusOnly) return managers.every(isController);
  if (managers.length === 0) return action === 'created' || isRoutineWithoutManager(paths, object);
  const makers = listIn(object, 'metadata', 'managedFields')
    .filter((entry) => getIn(entry, 'fieldsV1', 'f:metadata', 'f:ownerReferences') !== undefined)
    .map((entry) => textIn(entry, 'manager'));
  return managers.every((one) => CLUSTER_MANAGERS.has(one) || (makers.includes(one) && isController(one)));
}

/** No field manager is recorded for a Pod's binding to a node, nor for a write that only removes something. */
function isRoutineWithoutManager(paths: readonly string[], object: JsonObject): boolean {
  const allUnder = (pattern: RegExp): boolean => paths.every((path) => pattern.test(path));
  return (
    paths.includes('spec.nodeName') ||
    (['Endpoints', 'EndpointSlice'].includes(textIn(object, 'kind') ?? '') && allUnder(/^(subsets|endpoints|ports)/)) ||
    (isSpent(object) && allUnder(/^metadata\.finalizers/))
  );
}

function isDeleting(object: JsonObject): boolean {
  return textIn(object, 'metadata', 'deletionTimestamp') !== undefined;
}

/** Controllers clear away finished Pods and Jobs, and ReplicaSets that want no Pods. */
function isSpent(object: JsonObject): boolean {
  return (
    ['Succeeded', 'Failed'].includes(textIn(object, 'status', 'phase') ?? '') ||
    textIn(object, 'status', 'completionTime') !== undefined ||
    (textIn(object, 'kind') === 'ReplicaSet' && getIn(object, 'spec', 'replicas') === 0)
  );
}

/** Whether the owner has a reason to delete what it owns: it is being deleted, scaled down or updated. */
function isShedding(owner: JsonObject): boolean {
  const number = (...path: string[]): number => Number(getIn(owner, ...path) ?? NaN);
  const wanted = number('spec', 'replicas');
  const isUpdating =
    number('status', 'updatedNumberScheduled') < number('status', 'currentNumberScheduled') ||
    textIn(owner, 'status', 'updateRevision') !== textIn(owner, 'status', 'currentRevision');
  return (
    isDeleting(owner) ||
    wanted === 0 ||
    wanted < number('status', 'replicas') ||
    number('status', 'observedGeneration') < number('metadata', 'generation') ||
    (isUpdating && textIn(owner, 'spec', 'updateStrategy', 'type') !== 'OnDelete')
  );
}
