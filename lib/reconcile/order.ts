import { API_SERVICE, CRD, kindId, type Identity } from '../manifests/manifests.ts';

/** How many requests one bundle sends to one cluster at a time. */
export const CONCURRENCY = 8;

const FIRST = ['Namespace', CRD];
/** Pods and bindings refer to these, or they must be in force before a pod is admitted. */
const EARLY = [
  'ServiceAccount',
  'Secret',
  'ConfigMap',
  'Service',
  'PersistentVolume',
  'PersistentVolumeClaim',
  'LimitRange',
  'ResourceQuota',
  'networking.k8s.io/NetworkPolicy',
  'node.k8s.io/RuntimeClass',
  'rbac.authorization.k8s.io/Role',
  'rbac.authorization.k8s.io/ClusterRole',
  'scheduling.k8s.io/PriorityClass',
  'storage.k8s.io/StorageClass',
];
/** These make the API server call a service, which must be running first. */
const LAST = [
  API_SERVICE,
  'admissionregistration.k8s.io/MutatingWebhookConfiguration',
  'admissionregistration.k8s.io/ValidatingWebhookConfiguration',
];

/** Any kind that is in none of the lists above may run pods, since a custom resource can. */
export function mayRunPods(object: Identity): boolean {
  return ![FIRST, EARLY, LAST].some((kinds) => kinds.includes(kindId(object)));
}

/** Objects of a lower rank are written first. */
export function installRankOf(object: Identity): number {
  const kind = kindId(object);
  return FIRST.includes(kind) ? 0 : EARLY.includes(kind) ? 1 : LAST.includes(kind) ? 3 : 2;
}

/** The objects in the order in which they are written, a group of kinds at a time. Deletion goes the other way. */
export function inInstallOrder<T>(items: readonly T[], identify: (item: T) => Identity): T[][] {
  return [0, 1, 2, 3]
    .map((group) => items.filter((item) => installRankOf(identify(item)) === group))
    .filter((group) => group.length > 0);
}
