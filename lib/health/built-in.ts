// The exact rules. Degraded may roll back production, so it is kept for states that do not pass by themselves.
import { getIn, listIn, parseJson, textIn, type Json, type JsonObject } from '../kube/json.ts';
import type { Health } from './health.ts';
import { podHealth } from './pod-fault.ts';
import { degraded, healthy, joined, progressing, unjudged } from './reasons.ts';
import { conditionOf, conditionsIn, describeCondition, groupKindOf } from './status.ts';
import { daemonSetHealth, deploymentHealth, jobHealth, replicaSetHealth, statefulSetHealth } from './workloads.ts';

/** What a rule needs besides the object. */
export interface RelatedObjects {
  /** For a PersistentVolumeClaim, the StorageClass that its `spec.storageClassName` names. */
  storageClass?: JsonObject;
  /** For a Deployment past its progress deadline, the ReplicaSet that `timedOutReplicaSetOf` names. */
  replicaSet?: JsonObject;
}

type KindRule = (object: JsonObject, related: RelatedObjects) => Health;

const WITHOUT_STATUS: Record<string, string> = {
  '': 'ConfigMap Secret ServiceAccount Endpoints LimitRange PodTemplate Event',
  'apps/': 'ControllerRevision',
  'admissionregistration.k8s.io/':
    'MutatingWebhookConfiguration ValidatingWebhookConfiguration ValidatingAdmissionPolicyBinding ' +
    'MutatingAdmissionPolicy MutatingAdmissionPolicyBinding',
  'certificates.k8s.io/': 'ClusterTrustBundle',
  'coordination.k8s.io/': 'Lease LeaseCandidate',
  'discovery.k8s.io/': 'EndpointSlice',
  'events.k8s.io/': 'Event',
  'networking.k8s.io/': 'NetworkPolicy IngressClass IPAddress',
  'node.k8s.io/': 'RuntimeClass',
  'rbac.authorization.k8s.io/': 'Role RoleBinding ClusterRole ClusterRoleBinding',
  'resource.k8s.io/': 'DeviceClass ResourceClaimTemplate ResourceSlice',
  'scheduling.k8s.io/': 'PriorityClass',
  'storage.k8s.io/': 'StorageClass CSIDriver CSINode CSIStorageCapacity VolumeAttributesClass',
};

const withoutStatus: KindRule = () => healthy('its kind has no status');
const inEffect: KindRule = () => healthy('it takes effect once it exists');

/** These controllers always write `status.observedGeneration`, so without it they have not seen the object. */
const WORKLOAD_RULES = new Map<string, KindRule>([
  ['apps/Deployment', deploymentHealth],
  ['apps/StatefulSet', statefulSetHealth],
  ['apps/DaemonSet', daemonSetHealth],
  ['apps/ReplicaSet', replicaSetHealth],
  ['ReplicationController', replicaSetHealth],
]);

const RULES = new Map<string, KindRule>([
  ...Object.entries(WITHOUT_STATUS).flatMap(([group, kinds]) =>
    kinds.split(' ').map((kind): [string, KindRule] => [group + kind, withoutStatus]),
  ),
  ...WORKLOAD_RULES,
  ['batch/Job', jobHealth],
  ['batch/CronJob', inEffect],
  ['Pod', podHealth],
  ['PersistentVolumeClaim', claimHealth],
  ['PersistentVolume', volumeHealth],
  [
    'Service',
    (object) => (textIn(object, 'spec', 'type') === 'LoadBalancer' ? addressHealth(object) : inEffect(object, {})),
  ],
  ['networking.k8s.io/Ingress', addressHealth],
  [
    'Namespace',
    (object) => (phaseOf(object) === 'Terminating' ? progressing('it is Terminating') : healthy('it is Active')),
  ],
  ['Node', (object) => awaitCondition(object, 'Ready')],
  ['ResourceQuota', inEffect],
  ['policy/PodDisruptionBudget', budgetHealth],
  ['autoscaling/HorizontalPodAutoscaler', autoscalerHealth],
  ['apiextensions.k8s.io/CustomResourceDefinition', definitionHealth],
  ['apiregistration.k8s.io/APIService', (object) => awaitCondition(object, 'Available')],
  ['admissionregistration.k8s.io/ValidatingAdmissionPolicy', inEffect],
  ['flowcontrol.apiserver.k8s.io/PriorityLevelConfiguration', inEffect],
  ['flowcontrol.apiserver.k8s.io/FlowSchema', flowSchemaHealth],
]);

export function builtInRuleFor(object: JsonObject): KindRule | undefined {
  return RULES.get(groupKindOf(object));
}

export function hasNoStatus({ apiVersion, kind }: { apiVersion: string; kind: string }): boolean {
  return builtInRuleFor({ apiVersion, kind }) === withoutStatus;
}

export function alwaysReportsGeneration(object: JsonObject): boolean {
  return WORKLOAD_RULES.has(groupKindOf(object));
}

function phaseOf(object: JsonObject): string {
  return textIn(object, 'status', 'phase') || 'Pending';
}

function awaitCondition(object: JsonObject, type: string): Health {
  const condition = conditionOf(object, type);
  if (condition === undefined) return progressing(`it is not yet ${type}`);
  return condition.status === 'True' ? healthy(`it is ${type}`) : progressing(describeCondition(condition));
}

function claimHealth(claim: JsonObject, { storageClass }: RelatedObjects): Health {
  const phase = phaseOf(claim);
  if (phase === 'Bound') return healthy('it is Bound');
  if (phase === 'Lost') return degraded('it has lost its volume');
  // Its pod may be in a later wave, so waiting for it here would never end.
  const awaitsPod =
    textIn(storageClass, 'volumeBindingMode') === 'WaitForFirstConsumer' &&
    !textIn(claim, 'spec', 'volumeName') &&
    !textIn(claim, 'metadata', 'annotations', 'volume.kubernetes.io/selected-node');
  return awaitsPod ? unjudged('it is bound only once a pod uses it') : progressing(`it is ${phase}`);
}

function volumeHealth(volume: JsonObject): Health {
  const phase = phaseOf(volume);
  const reason = joined(`it is ${phase}`, textIn(volume, 'status', 'message'));
  if (phase === 'Available' || phase === 'Bound') return healthy(reason);
  if (phase === 'Released') return unjudged(reason);
  return phase === 'Failed' ? degraded(reason) : progressing(reason);
}

function addressHealth(object: JsonObject): Health {
  const hasAddress = listIn(object, 'status', 'loadBalancer', 'ingress').length > 0;
  return hasAddress ? healthy('it has an address') : progressing('it has no address in status.loadBalancer yet');
}

/** A budget that allows no disruption is doing its job, and the workload answers for its pods. */
function budgetHealth(budget: JsonObject): Health {
  const allowed = conditionOf(budget, 'DisruptionAllowed');
  return allowed?.reason === 'SyncFailed' ? progressing(describeCondition(allowed)) : inEffect(budget, {});
}

/** Never Degraded: a new autoscaler fails to get its target or its metrics until the pods have run for a while. */
function autoscalerHealth(autoscaler: JsonObject): Health {
  const conditions = conditionsIn(autoscalerStatus(autoscaler)).filter(({ type }) =>
    ['AbleToScale', 'ScalingActive'].includes(type),
  );
  if (conditions.length === 0) return progressing('its controller has not yet reported');
  // `ScalingDisabled` means that someone scaled the target to zero, and a back-off follows an ordinary scaling.
  const blocked = conditions.find(
    ({ status, reason }) => status !== 'True' && reason !== 'ScalingDisabled' && !reason.startsWith('Backoff'),
  );
  return blocked === undefined ? healthy('it is able to scale') : progressing(describeCondition(blocked));
}

/** autoscaling/v1 has no field for conditions, and keeps them in an annotation. */
function autoscalerStatus(autoscaler: JsonObject): Json | undefined {
  const annotation = textIn(autoscaler, 'metadata', 'annotations', 'autoscaling.alpha.kubernetes.io/conditions');
  try {
    return annotation === undefined ? getIn(autoscaler, 'status') : { conditions: parseJson(annotation) };
  } catch {
    return getIn(autoscaler, 'status');
  }
}

function definitionHealth(definition: JsonObject): Health {
  const names = conditionOf(definition, 'NamesAccepted');
  return names?.status === 'False' ? degraded(describeCondition(names)) : awaitCondition(definition, 'Established');
}

function flowSchemaHealth(schema: JsonObject): Health {
  const dangling = conditionOf(schema, 'Dangling');
  return dangling?.status === 'True' ? progressing(describeCondition(dangling)) : inEffect(schema, {});
}
