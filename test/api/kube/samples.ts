import fc from 'fast-check';

/** These objects exercise the branches of the Table printers. No age is close to a point where its text changes. */
const daysAgo = (days: number) => new Date(Date.now() - (days + 0.5) * 86_400_000).toISOString().replace(/\.\d+Z/, 'Z');
const microseconds = (time: string) => time.replace('Z', '.000000Z');

export const containers = [
  { name: 'a', image: 'one' },
  { name: 'b', image: 'two' },
];
const labels = { app: 'web', 'app.tier': 'front' };
const template = (spec = {}) => ({ metadata: { labels }, spec: { containers, ...spec } });
const matchExpressions = [
  { key: 'app', operator: 'In', values: ['web', 'api'] },
  { key: 'old', operator: 'DoesNotExist' },
  { key: 'zone', operator: 'NotIn', values: ['x'] },
  { key: 'app.tier', operator: 'Exists' },
];
const workload = { replicas: 3, selector: { matchLabels: labels }, template: template() };
const counts = { replicas: 3, readyReplicas: 2, availableReplicas: 1 };
const job = (spec = {}) => ({ template: template({ restartPolicy: 'Never' }), ...spec });
const holds = (...types: string[]) => types.map((type) => ({ type, status: 'True' }));
const addresses = (count: number) => Array.from({ length: count }, (_, i) => `10.1.0.${i + 1}`);
const rules = (...hosts: string[]) => hosts.map((host) => ({ host }));
const scaling = { scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' }, maxReplicas: 5 };
const cpu = { type: 'Resource', resource: { name: 'cpu', target: { type: 'Utilization', averageUtilization: 80 } } };
const average = { type: 'AverageValue', averageValue: '10' };
const metric = { name: 'queue' };
const claim = { accessModes: ['ReadWriteMany', 'ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
const volume = { accessModes: ['ReadOnlyMany'], capacity: { storage: '2Gi' }, hostPath: { path: '/data' } };
const balanced = { loadBalancer: { ingress: [{ hostname: 'lb.example.com' }, { ip: '10.9.0.1' }] } };
const binding = {
  roleRef: { kind: 'ClusterRole', name: 'view' },
  subjects: [
    { kind: 'User', name: 'u1' },
    { kind: 'User', name: 'u2' },
    { kind: 'Group', name: 'g' },
    { kind: 'ServiceAccount', name: 's', namespace: 'n' },
  ],
};

const state = fc.constantFrom(
  { running: {} },
  { running: {} },
  { waiting: { reason: 'CrashLoopBackOff' } },
  { waiting: { reason: 'PodInitializing' } },
  { terminated: { exitCode: 0, reason: 'Completed' } },
  { terminated: { exitCode: 0, reason: 'Completed' } },
  { terminated: { exitCode: 1, reason: 'Error' } },
  { terminated: { exitCode: 2 } },
  { terminated: { exitCode: 137, signal: 9 } },
);
const containerStatus = (name: string) =>
  fc.record({
    name: fc.constant(name),
    state,
    ready: fc.boolean(),
    started: fc.boolean(),
    restartCount: fc.nat(2),
    lastState: fc.constantFrom(
      {},
      ...[20, 30].map((days) => ({ terminated: { exitCode: 1, finishedAt: daysAgo(days) } })),
    ),
  });
const initContainers = [
  { name: 'sidecar', image: 'x', restartPolicy: 'Always' },
  { name: 'setup', image: 'x' },
];
const podStatus = fc.record({
  phase: fc.constantFrom('Pending', 'Running', 'Succeeded', 'Failed'),
  reason: fc.constantFrom('', '', 'Evicted', 'NodeLost'),
  podIP: fc.constantFrom('', '10.0.0.7'),
  conditions: fc.subarray(holds('Initialized', 'Ready', 'example.com/gate')),
  initContainerStatuses: fc.oneof(fc.constant([]), fc.tuple(containerStatus('sidecar'), containerStatus('setup'))),
  containerStatuses: fc.tuple(containerStatus('a'), containerStatus('b')),
});
const podSpec = { containers, initContainers, nodeName: 'n1', readinessGates: [{ conditionType: 'example.com/gate' }] };

/** The keys are paths of collections, with `NS` for a namespace. An object with `deleted` is left terminating. */
export const SAMPLES: Record<string, Record<string, unknown>[]> = {
  '/api/v1/NS/pods': [
    { spec: { containers } },
    { spec: { containers, schedulingGates: [{ name: 'wait' }] } },
    ...fc
      .sample(podStatus, { seed: 4, numRuns: 150 })
      .map((status, i) => ({ spec: podSpec, status, deleted: i % 10 === 0 })),
  ],
  '/api/v1/NS/configmaps': [{}, { data: { a: '1' }, binaryData: { b: 'AA==' } }],
  '/api/v1/NS/secrets': [{}, { type: 'example.com/key', stringData: { a: '1', b: '2' } }],
  '/api/v1/NS/serviceaccounts': [{}, { secrets: [{ name: 's' }] }],
  '/api/v1/NS/services': [
    { spec: { clusterIP: 'None' } },
    { spec: { selector: labels, externalIPs: ['192.0.2.1'], ports: [{ port: 53, protocol: 'UDP' }] } },
    { spec: { type: 'ExternalName', externalName: 'example.com' } },
    { spec: { type: 'LoadBalancer', ports: [{ port: 80 }] } },
    { spec: { type: 'LoadBalancer', ports: [{ port: 80 }] }, status: balanced },
  ],
  '/api/v1/NS/endpoints': [
    {},
    { subsets: [{ notReadyAddresses: [{ ip: '10.1.0.1' }], ports: [{ port: 80 }] }] },
    { subsets: [{ addresses: [{ ip: '2001:db8::1' }], ports: [{ port: 80 }] }] },
    { subsets: [{ addresses: addresses(5).map((ip) => ({ ip })) }] },
    {
      subsets: [
        { addresses: addresses(2).map((ip) => ({ ip })), ports: [80, 81].map((port) => ({ name: `p${port}`, port })) },
      ],
    },
  ],
  '/api/v1/NS/events': [
    { involvedObject: { kind: 'Node' } },
    {
      involvedObject: { kind: 'Pod', name: 'p', fieldPath: 'spec' },
      type: 'Warning',
      reason: 'Failed',
      message: ' padded\n',
      count: 3,
      source: { component: 'kubelet', host: 'n1' },
      firstTimestamp: daysAgo(900),
      lastTimestamp: daysAgo(9),
    },
    {
      involvedObject: { kind: 'Pod', name: 'p' },
      reason: 'Pulled',
      action: 'Pull',
      reportingComponent: 'example.com/c',
      reportingInstance: 'i',
      eventTime: microseconds(daysAgo(4000)),
      series: { count: 7, lastObservedTime: microseconds(daysAgo(10)) },
    },
  ],
  '/api/v1/NS/persistentvolumeclaims': [
    { spec: claim, deleted: true },
    {
      spec: { ...claim, volumeName: 'v', storageClassName: 'fast' },
      status: { phase: 'Bound', accessModes: claim.accessModes, capacity: { storage: '2Gi' } },
    },
  ],
  '/api/v1/NS/replicationcontrollers': [{ spec: { template: template() }, status: counts }],
  '/api/v1/NS/resourcequotas': [
    {},
    { status: { hard: { pods: '9', 'limits.cpu': '2', 'requests.cpu': '1' }, used: { 'limits.cpu': '500m' } } },
  ],
  '/api/v1/persistentvolumes': [{ spec: volume }, { spec: { ...volume, claimRef: { namespace: 'n', name: 'c' } } }],
  '/api/v1/namespaces': [{}],
  '/api/v1/nodes': [
    {},
    {
      metadata: { labels: { 'node-role.kubernetes.io/worker': '', 'kubernetes.io/role': 'edge' } },
      spec: { unschedulable: true },
      status: {
        conditions: holds('Ready'),
        addresses: [{ type: 'InternalIP', address: '10.0.0.1' }],
        nodeInfo: { kubeletVersion: 'v1', osImage: 'Linux' },
      },
    },
    { status: { conditions: [{ type: 'Ready', status: 'Unknown' }] } },
  ],
  '/apis/apps/v1/NS/deployments': [
    { spec: workload, status: { ...counts, updatedReplicas: 3 } },
    { spec: { ...workload, selector: { matchExpressions } } },
  ],
  '/apis/apps/v1/NS/replicasets': [{ spec: workload, status: counts }],
  '/apis/apps/v1/NS/statefulsets': [{ spec: workload, status: counts }],
  '/apis/apps/v1/NS/daemonsets': [
    {
      spec: { selector: workload.selector, template: template({ nodeSelector: labels }) },
      status: {
        desiredNumberScheduled: 5,
        currentNumberScheduled: 4,
        numberReady: 3,
        updatedNumberScheduled: 2,
        numberAvailable: 1,
      },
    },
  ],
  '/apis/apps/v1/NS/controllerrevisions': [
    { revision: 1, data: {} },
    {
      revision: 2,
      data: {},
      metadata: {
        ownerReferences: [{ apiVersion: 'apps/v1', kind: 'DaemonSet', name: 'd', uid: 'u', controller: true }],
      },
    },
  ],
  '/apis/batch/v1/NS/jobs': [
    { spec: job({ parallelism: 3 }), status: { startTime: daysAgo(12) } },
    { spec: job({ suspend: true }), status: { conditions: holds('Suspended') } },
    { spec: job(), deleted: true },
    ...[119, 120, 185, 600, 10_799, 10_860, 28_800, 172_800, 180_000].map((seconds) => ({
      spec: job({ completions: 2 }),
      status: {
        succeeded: 2,
        conditions: holds('SuccessCriteriaMet', 'Complete'),
        startTime: new Date(1e12).toISOString(),
        completionTime: new Date(1e12 + seconds * 1000).toISOString(),
      },
    })),
  ],
  '/apis/batch/v1/NS/cronjobs': [
    { spec: { schedule: '@daily', jobTemplate: { spec: job() } } },
    {
      spec: { schedule: '0 3 * * *', timeZone: 'UTC', suspend: true, jobTemplate: { spec: job() } },
      status: { lastScheduleTime: daysAgo(9), active: [{ name: 'j' }] },
    },
  ],
  '/apis/autoscaling/v2/NS/horizontalpodautoscalers': [
    { spec: scaling },
    {
      spec: { ...scaling, metrics: [cpu] },
      status: {
        currentReplicas: 2,
        currentMetrics: [
          { type: 'Resource', resource: { name: 'cpu', current: { averageUtilization: 40, averageValue: '1' } } },
        ],
      },
    },
    {
      spec: {
        ...scaling,
        metrics: [
          { type: 'Pods', pods: { metric, target: average } },
          { type: 'External', external: { metric, target: average } },
          cpu,
        ],
      },
    },
    {
      spec: {
        ...scaling,
        metrics: [
          { type: 'ContainerResource', containerResource: { name: 'memory', container: 'a', target: average } },
          {
            type: 'Object',
            object: { metric, describedObject: scaling.scaleTargetRef, target: { type: 'Value', value: '3' } },
          },
        ],
      },
    },
  ],
  '/apis/policy/v1/NS/poddisruptionbudgets': [{ spec: { minAvailable: 0 } }, { spec: { maxUnavailable: '10%' } }],
  '/apis/discovery.k8s.io/v1/NS/endpointslices': [
    { addressType: 'IPv4' },
    {
      addressType: 'IPv4',
      ports: [{ name: 'a', port: 1 }, { name: 'b' }, {}],
      endpoints: [{ addresses: addresses(4) }],
    },
  ],
  '/apis/networking.k8s.io/v1/NS/ingresses': [
    { spec: { rules: rules('') } },
    { spec: { rules: rules('a', '', 'b', 'c') } },
    { spec: { rules: rules('a', '', 'b', 'c', 'd'), ingressClassName: 'edge', tls: [{}] }, status: balanced },
  ],
  '/apis/networking.k8s.io/v1/ingressclasses': [
    { spec: { controller: 'example.com/c' } },
    { spec: { controller: 'example.com/c', parameters: { apiGroup: 'example.com', kind: 'P', name: 'p' } } },
  ],
  '/apis/networking.k8s.io/v1/NS/networkpolicies': [
    { spec: {} },
    { spec: { podSelector: { matchLabels: { b: 'c' }, matchExpressions } } },
  ],
  '/apis/rbac.authorization.k8s.io/v1/NS/roles': [{}],
  '/apis/rbac.authorization.k8s.io/v1/NS/rolebindings': [binding],
  '/apis/rbac.authorization.k8s.io/v1/clusterrolebindings': [binding],
  '/apis/storage.k8s.io/v1/storageclasses': [
    { provisioner: 'example.com/p' },
    {
      provisioner: 'example.com/p',
      allowVolumeExpansion: true,
      metadata: { annotations: { 'storageclass.kubernetes.io/is-default-class': 'true' } },
    },
  ],
  '/apis/storage.k8s.io/v1/volumeattachments': [
    { spec: { attacher: 'a', nodeName: 'n1', source: { persistentVolumeName: 'v' } }, status: { attached: true } },
  ],
  '/apis/scheduling.k8s.io/v1/priorityclasses': [{ value: 5 }],
  '/apis/node.k8s.io/v1/runtimeclasses': [{ handler: 'runc' }],
  '/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations': [{}],
  '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations': [{}],
  '/apis/apiregistration.k8s.io/v1/apiservices': [],
};
