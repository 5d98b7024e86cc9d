// A workload's pods say why it is not healthy. They never change its state.
import { getIn, isObject, listIn, textIn, type Json, type JsonObject } from '../kube/json.ts';
import { isRedacted } from '../kube/sensitive.ts';
import { compareFaults, podFault } from './pod-fault.ts';
import { boundedLine } from './reasons.ts';
import { conditionOf, groupKindOf, numberIn, olderGeneration } from './status.ts';

export interface FailingPod {
  name: string;
  uid: string;
  reason: string;
}

const WORKLOADS = ['apps/Deployment', 'apps/StatefulSet', 'apps/DaemonSet', 'apps/ReplicaSet', 'batch/Job'];

/** Returns the workload's selector as `kubectl get -l` takes it. It may also select pods of other workloads. */
export function podSelectorOf(workload: JsonObject): string | undefined {
  if (!WORKLOADS.includes(groupKindOf(workload)) || isRedacted(getIn(workload, 'spec', 'selector'))) return undefined;
  const labels = getIn(workload, 'spec', 'selector', 'matchLabels');
  const requirements = [
    ...Object.keys(isObject(labels) ? labels : {}).map((key) => `${key}=${textIn(labels, key) ?? ''}`),
    ...listIn(workload, 'spec', 'selector', 'matchExpressions').map(printRequirement),
  ];
  return requirements.join(',') || undefined;
}

function printRequirement(requirement: Json): string {
  const key = textIn(requirement, 'key') ?? '';
  const operator = textIn(requirement, 'operator');
  if (operator === 'Exists') return key;
  if (operator === 'DoesNotExist') return `!${key}`;
  const values = listIn(requirement, 'values').filter((value) => typeof value === 'string');
  return `${key} ${operator === 'In' ? 'in' : 'notin'} (${values.join(',')})`;
}

/** Returns the workload's own pods, of its current template, that are neither ready nor done. The worst is first. */
export function failingPods(workload: JsonObject, pods: JsonObject[]): FailingPod[] {
  return pods
    .filter(
      (pod) => !getIn(pod, 'metadata', 'deletionTimestamp') && isOwnedBy(workload, pod) && isCurrent(workload, pod),
    )
    .flatMap((pod) => {
      const fault = podFault(pod);
      return fault === undefined ? [] : [{ name: metadata(pod, 'name'), uid: metadata(pod, 'uid'), fault }];
    })
    .sort((a, b) => compareFaults(a.fault, b.fault) || (a.name < b.name ? -1 : 1))
    .map(({ name, uid, fault }) => ({ name, uid, reason: boundedLine(fault.reason) }));
}

const metadata = (object: JsonObject, ...path: string[]): string => textIn(object, 'metadata', ...path) ?? '';

function controllerOf(pod: JsonObject): Json | undefined {
  return listIn(pod, 'metadata', 'ownerReferences').find((owner) => getIn(owner, 'controller') === true);
}

function isOwnedBy(workload: JsonObject, pod: JsonObject): boolean {
  const owner = controllerOf(pod);
  if (metadata(pod, 'namespace') !== metadata(workload, 'namespace')) return false;
  if (groupKindOf(workload) !== 'apps/Deployment') return textIn(owner, 'uid') === metadata(workload, 'uid');
  // A Deployment names each ReplicaSet after itself and the template's hash, cut to fit 253 characters.
  const suffix = `-${metadata(pod, 'labels', 'pod-template-hash')}`;
  const replicaSet = metadata(workload, 'name').slice(0, 253 - suffix.length) + suffix;
  return textIn(owner, 'kind') === 'ReplicaSet' && textIn(owner, 'name') === replicaSet;
}

/** The controller's own marks come first, because a webhook may have changed the pod, such as its image's registry. */
function isCurrent(workload: JsonObject, pod: JsonObject): boolean {
  const isObserved = olderGeneration(workload, numberIn(workload, 'status', 'observedGeneration') ?? 0) === undefined;
  switch (groupKindOf(workload)) {
    case 'apps/Deployment': {
      const newest = /"([^"]+)"/.exec(conditionOf(workload, 'Progressing')?.message ?? '')?.[1];
      const isNamed = isObserved && newest?.startsWith(`${metadata(workload, 'name')}-`);
      return isNamed ? textIn(controllerOf(pod), 'name') === newest : hasTemplate(workload, pod);
    }
    case 'apps/StatefulSet': {
      const revision = isObserved ? textIn(workload, 'status', 'updateRevision') : undefined;
      return revision ? metadata(pod, 'labels', 'controller-revision-hash') === revision : hasTemplate(workload, pod);
    }
    case 'apps/DaemonSet': {
      const generation = metadata(workload, 'annotations', 'deprecated.daemonset.template.generation');
      const ofPod = metadata(pod, 'labels', 'pod-template-generation');
      return generation && ofPod ? ofPod === generation : hasTemplate(workload, pod);
    }
    case 'apps/ReplicaSet':
      return hasTemplate(workload, pod);
    default:
      return true;
  }
}

function hasTemplate(workload: JsonObject, pod: JsonObject): boolean {
  const paths = [
    ['metadata', 'labels'],
    ['metadata', 'annotations'],
    ['spec', 'containers'],
    ['spec', 'initContainers'],
    ['spec', 'nodeSelector'],
  ];
  return paths.every((path) => isWithin(getIn(workload, 'spec', 'template', ...path), getIn(pod, ...path)));
}

/** Whether `whole` has all that `part` has. Admission adds to a pod, so it has more than its template. */
function isWithin(part: Json | undefined, whole: Json | undefined): boolean {
  if (part === undefined || part === null) return true;
  if (Array.isArray(part)) return part.every((one) => listIn(whole).some((other) => isWithin(one, other)));
  if (isObject(part)) return Object.entries(part).every(([key, value]) => isWithin(value, getIn(whole, key)));
  return part === whole;
}
