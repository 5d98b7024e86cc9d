import { expect, test } from 'vitest';
import { worstHealth } from '../../lib/health/health.ts';
import { healthOf } from '../../lib/health/judge.ts';

const of =
  (apiVersion, kind) =>
  (status, spec = {}, metadata = {}) => ({
    apiVersion,
    kind,
    metadata: { name: 'a', ...metadata },
    spec,
    status,
  });
const workload =
  (kind, base) =>
  (status, spec = {}) =>
    of('apps/v1', kind)({ observedGeneration: 2, ...base, ...status }, { replicas: 3, ...spec }, { generation: 2 });
const has = (type, status, reason = '', message = '') => ({ conditions: [{ type, status, reason, message }] });

const deployment = workload('Deployment', { replicas: 3, updatedReplicas: 3, availableReplicas: 3 });
const statefulSet = workload('StatefulSet', {
  readyReplicas: 3,
  updatedReplicas: 3,
  currentRevision: 'b',
  updateRevision: 'b',
});
const daemonSet = workload('DaemonSet', { desiredNumberScheduled: 3, updatedNumberScheduled: 3, numberAvailable: 3 });
const replicaSet = workload('ReplicaSet', { availableReplicas: 3 });
const job = of('batch/v1', 'Job');
const pod = of('v1', 'Pod');
const claim = of('v1', 'PersistentVolumeClaim');
const volume = of('v1', 'PersistentVolume');
const service = of('v1', 'Service');
const ingress = of('networking.k8s.io/v1', 'Ingress');
const definition = of('apiextensions.k8s.io/v1', 'CustomResourceDefinition');
const apiService = of('apiregistration.k8s.io/v1', 'APIService');
const autoscaler = of('autoscaling/v2', 'HorizontalPodAutoscaler');
const budget = of('policy/v1', 'PodDisruptionBudget');

const late = has('Progressing', 'False', 'ProgressDeadlineExceeded');
const quota = has('ReplicaFailure', 'True', 'FailedCreate', 'exceeded quota');
const onDelete = { updateStrategy: { type: 'OnDelete' } };
const partition = (partition) => ({ updateStrategy: { type: 'RollingUpdate', rollingUpdate: { partition } } });
const address = { loadBalancer: { ingress: [{ ip: '192.0.2.1' }] } };
const waiting = (reason, restartCount = 0) => ({
  containerStatuses: [{ name: 'c', restartCount, state: { waiting: { reason } } }],
});
const v1Conditions = (text) => ({ annotations: { 'autoscaling.alpha.kubernetes.io/conditions': text } });

const CASES = {
  Healthy: {
    'a Deployment that has rolled out': deployment({}),
    'a Deployment of no replicas': deployment(
      { replicas: 0, updatedReplicas: 0, availableReplicas: 0 },
      { replicas: 0 },
    ),
    'a paused Deployment with nothing to roll out': deployment({}, { paused: true }),
    'a StatefulSet that has rolled out': statefulSet({}),
    'a StatefulSet updated down to its partition': statefulSet(
      { updatedReplicas: 1, currentRevision: 'a' },
      partition(2),
    ),
    'an OnDelete StatefulSet whose pods are all new': statefulSet({ currentRevision: 'a' }, onDelete),
    'a DaemonSet that has rolled out': daemonSet({}),
    'a DaemonSet for no node': daemonSet({ desiredNumberScheduled: 0, updatedNumberScheduled: 0, numberAvailable: 0 }),
    'a full ReplicaSet': replicaSet({}),
    'a complete Job, though a pod failed': job({ failed: 1, ...has('Complete', 'True') }),
    'a CronJob that has never run': of('batch/v1', 'CronJob')({}),
    'a ready Pod': pod({ phase: 'Running', ...has('Ready', 'True') }),
    'a Pod that succeeded': pod({ phase: 'Succeeded' }, { restartPolicy: 'Never' }),
    'a bound claim': claim({ phase: 'Bound' }),
    'an available volume': volume({ phase: 'Available' }),
    'a ClusterIP Service': service({ loadBalancer: {} }),
    'a LoadBalancer with an address': service(address, { type: 'LoadBalancer' }),
    'an Ingress with an address': ingress(address),
    'an established CRD': definition(has('Established', 'True')),
    'an available APIService': apiService(has('Available', 'True')),
    'an active autoscaler': autoscaler(has('ScalingActive', 'True')),
    'an autoscaler of a target scaled to zero': autoscaler(has('ScalingActive', 'False', 'ScalingDisabled')),
    'an autoscaler read as v1': autoscaler({}, {}, v1Conditions('[{"type":"ScalingActive","status":"True"}]')),
    'a budget that allows no disruption': budget(has('DisruptionAllowed', 'False', 'InsufficientPods')),
    'a Namespace': of('v1', 'Namespace')({ phase: 'Active' }),
    'a ConfigMap': { apiVersion: 'v1', kind: 'ConfigMap' },
    'a Role': { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'Role' },
  },
  Unjudged: {
    'an OnDelete StatefulSet with old pods': statefulSet({ updatedReplicas: 0 }, onDelete),
    'an OnDelete DaemonSet with old pods': daemonSet({ updatedNumberScheduled: 0 }, onDelete),
    'a released volume': volume({ phase: 'Released' }),
    'a custom resource named like a built-in kind': { apiVersion: 'example.com/v1', kind: 'ConfigMap' },
    'a custom resource in a group of k8s.io': { apiVersion: 'gateway.networking.k8s.io/v1', kind: 'Gateway' },
  },
  Progressing: {
    'a Deployment that no controller has seen': of('apps/v1', 'Deployment')({}, { replicas: 0 }, { generation: 1 }),
    'a Deployment that was healthy at the generation before': deployment({ observedGeneration: 1 }),
    'a Deployment that was late at the generation before': deployment({ observedGeneration: 1, ...late }),
    'a Deployment with an old replica': deployment({ replicas: 4 }),
    'a Deployment with an unavailable replica': deployment({ availableReplicas: 2 }),
    'a paused Deployment with a new template': deployment({ updatedReplicas: 0 }, { paused: true }),
    'a Deployment over its quota': deployment({ updatedReplicas: 1, ...quota }),
    'a StatefulSet between revisions': statefulSet({ currentRevision: 'a' }),
    'a StatefulSet short of its partition': statefulSet({ updatedReplicas: 2 }, partition(0)),
    'an OnDelete StatefulSet that is not ready': statefulSet({ readyReplicas: 2 }, onDelete),
    'a DaemonSet with an old pod': daemonSet({ updatedNumberScheduled: 2 }),
    'an OnDelete DaemonSet that is not available': daemonSet({ numberAvailable: 2 }, onDelete),
    'a ReplicaSet over its quota': replicaSet({ availableReplicas: 1, ...quota }),
    'a Job that has merely started': job({ active: 1, startTime: '2026-01-01T00:00:00Z' }),
    'a Job that is retrying': job({ failed: 2 }),
    'a suspended Job': job(has('Suspended', 'True'), { suspend: true }),
    'a running Pod that is meant to end': pod(
      { phase: 'Running', ...has('Ready', 'True') },
      { restartPolicy: 'Never' },
    ),
    'a Pod that waits for a node': pod({ phase: 'Pending', ...has('PodScheduled', 'False', 'Unschedulable') }),
    'a Pod that cannot pull yet': pod(waiting('ImagePullBackOff')),
    'a Pod in its first back-off': pod(waiting('CrashLoopBackOff', 1)),
    'a pending claim': claim({ phase: 'Pending' }),
    'a LoadBalancer with only a cluster IP': service({}, { type: 'LoadBalancer', clusterIP: '10.0.0.1' }),
    'an Ingress with no address': ingress({ loadBalancer: {} }),
    'a CRD that is being installed': definition(has('Established', 'False', 'Installing')),
    'an APIService with no endpoints': apiService(has('Available', 'False', 'MissingEndpoints')),
    'a new autoscaler': autoscaler({}),
    'an autoscaler with no metrics': autoscaler(has('ScalingActive', 'False', 'FailedGetResourceMetric')),
    'an autoscaler with no target': autoscaler(has('AbleToScale', 'False', 'FailedGetScale')),
    'an autoscaler with a spoilt annotation': autoscaler({}, {}, v1Conditions('[')),
    'a budget that cannot count its pods': budget(has('DisruptionAllowed', 'False', 'SyncFailed')),
    'a failed Job that is being deleted': job(has('Failed', 'True'), {}, { deletionTimestamp: '2026-01-01T00:00:00Z' }),
  },
  Degraded: {
    'a Deployment past its deadline': deployment({ availableReplicas: 0, ...late }),
    'a failed Job': job(has('Failed', 'True', 'BackoffLimitExceeded')),
    'a Job that is bound to fail': job(has('FailureTarget', 'True', 'DeadlineExceeded')),
    'a failed Pod': pod({ phase: 'Failed' }),
    'a Pod that keeps crashing': pod(waiting('CrashLoopBackOff', 3)),
    'a Pod whose image has no valid name': pod(waiting('InvalidImageName')),
    'a lost claim': claim({ phase: 'Lost' }),
    'a failed volume': volume({ phase: 'Failed' }),
    'a CRD whose names are taken': definition(has('NamesAccepted', 'False', 'PluralConflict')),
  },
};

for (const [state, cases] of Object.entries(CASES)) {
  test.for(Object.entries(cases))(`%s is ${state}`, ([, object]) => expect(healthOf(object).state).toBe(state));
}

test('a Deployment says what holds it back', () => {
  expect(healthOf(deployment({ updatedReplicas: 1, ...quota })).reason).toBe(
    '1 of 3 replicas are updated: FailedCreate: exceeded quota',
  );
  expect(healthOf(deployment({ updatedReplicas: 0 }, { paused: true })).reason).toContain('paused');
});

test('a claim that waits for its first pod holds no gate until it has one', () => {
  const state = (volumeBindingMode, metadata = {}) =>
    healthOf(claim({ phase: 'Pending' }, {}, metadata), {}, { storageClass: { volumeBindingMode } }).state;
  expect(state('WaitForFirstConsumer')).toBe('Unjudged');
  expect(state('WaitForFirstConsumer', { annotations: { 'volume.kubernetes.io/selected-node': 'n' } })).toBe(
    'Progressing',
  );
  expect(state('Immediate')).toBe('Progressing');
});

test('the worst state wins', () => {
  const order = ['Healthy', 'Unjudged', 'Progressing', 'Unknown', 'Degraded'];
  expect(order.map((_, index) => worstHealth(order.slice(0, index + 1)))).toEqual(order);
  expect(worstHealth([])).toBe('Healthy');
});
