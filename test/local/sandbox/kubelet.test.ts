import { beforeAll, expect, it } from 'vitest';
import { nextPodStatus } from '../../../lib/local/sandbox/kubelet/pod-status.ts';
import { clusterWithControllers, type TestCluster } from '../../support/cluster.ts';
import { eventually } from '../../support/eventually.ts';

let cluster: TestCluster;
let namespace: string;

beforeAll(async () => {
  cluster = await clusterWithControllers();
  namespace = await cluster.namespace();
});

const containers = (image: string, name = 'main') => [{ name, image }];
const condition = (type: string, status: string, reason?: string) =>
  expect.arrayContaining([expect.objectContaining({ type, status, ...(reason && { reason }) })]);
const waiting = (reason: string) => [{ ready: false, state: { waiting: { reason } } }];

/** Creates the object, and gives it once its status matches. */
async function reaches(group: string, resource: string, spec: object, status: object) {
  const path = `${group}/namespaces/${namespace}/${resource}`;
  const { metadata } = await cluster.ok('POST', path, { metadata: { generateName: 'test-' }, spec });
  return eventually(async () => {
    const object = await cluster.ok('GET', `${path}/${metadata.name}`);
    expect(object.status).toMatchObject(status);
    return object;
  });
}

it.for([
  ['runs', { containers: containers('nginx:1.27') }, { phase: 'Running', conditions: condition('Ready', 'True') }],
  [
    'has no image',
    { containers: containers('nginx:does-not-exist') },
    { phase: 'Pending', containerStatuses: waiting('ImagePullBackOff') },
  ],
  [
    'crashes',
    { containers: containers('nginx:1.27-crash') },
    {
      phase: 'Running',
      conditions: condition('Ready', 'False', 'ContainersNotReady'),
      containerStatuses: [{ ...waiting('CrashLoopBackOff')[0], lastState: { terminated: { exitCode: 1 } } }],
    },
  ],
  [
    'is never ready',
    { containers: containers('nginx:never-ready') },
    { phase: 'Running', containerStatuses: [{ ready: false, started: true }] },
  ],
  [
    'has an init container that crashes',
    { initContainers: containers('busybox:crash', 'init'), containers: containers('nginx') },
    {
      phase: 'Pending',
      conditions: condition('Initialized', 'False'),
      initContainerStatuses: waiting('CrashLoopBackOff'),
      containerStatuses: waiting('PodInitializing'),
    },
  ],
  [
    'completes after an init container, beside a sidecar',
    {
      restartPolicy: 'Never',
      initContainers: [...containers('busybox', 'init'), { name: 'proxy', image: 'envoy', restartPolicy: 'Always' }],
      containers: containers('busybox'),
    },
    { phase: 'Succeeded', conditions: condition('Ready', 'False', 'PodCompleted') },
  ],
  [
    'fits no node',
    { nodeSelector: { disk: 'ssd' }, containers: containers('nginx') },
    { phase: 'Pending', conditions: condition('PodScheduled', 'False', 'Unschedulable') },
  ],
] as const)('reports a pod that %s, then rests, and finishes its deletion', async ([, spec, status]) => {
  const pod = await reaches('/api/v1', 'pods', spec, status);
  // A status that never equalled the server's copy would be written for ever.
  if (pod.spec.nodeName) expect(nextPodStatus(pod, Date.parse(pod.status.startTime))).toEqual(pod.status);
  expect(JSON.stringify(pod.metadata.managedFields)).not.toContain('tidemark');
  const path = `/api/v1/namespaces/${namespace}/pods/${pod.metadata.name}`;
  await cluster.ok('DELETE', path);
  await eventually(async () => expect((await cluster.request('GET', path)).status).toBe(404));
});

it('restarts a crashed container when its back-off is over, and doubles the next', async () => {
  const spec = { containers: containers('nginx:crash') };
  const pod = await reaches('/api/v1', 'pods', spec, { containerStatuses: waiting('CrashLoopBackOff') });
  const [{ restartCount, lastState }] = pod.status.containerStatuses;
  const due = Date.parse(lastState.terminated.finishedAt) + 10_000 * 2 ** (restartCount - 1);
  expect(nextPodStatus(pod, due - 1)).toEqual(pod.status);
  for (let step = 0; step < 3; step++) pod.status = nextPodStatus(pod, due);
  expect(pod.status.containerStatuses).toMatchObject([{ restartCount: restartCount + 1 }]);
  expect(nextPodStatus(pod, due + 10_000)).toEqual(pod.status);
});

it.concurrent.for([
  ['busybox', 'Never', 'Complete'],
  ['busybox:crash', 'Never', 'Failed'],
  ['busybox:crash', 'OnFailure', 'Failed'],
] as const)('ends a Job of %s with restartPolicy %s as %s', async ([image, restartPolicy, end]) => {
  const spec = { backoffLimit: 0, template: { spec: { restartPolicy, containers: containers(image) } } };
  expect(await reaches('/apis/batch/v1', 'jobs', spec, { conditions: condition(end, 'True') })).toBeDefined();
});

it.concurrent.for([
  ['deployments', { replicas: 2 }, { availableReplicas: 2 }],
  ['statefulsets', { replicas: 2 }, { readyReplicas: 2 }],
  ['daemonsets', {}, { desiredNumberScheduled: 1, numberReady: 1 }],
] as const)('makes %s ready', async ([resource, more, status]) => {
  const labels = { app: resource };
  const template = { metadata: { labels }, spec: { containers: containers('nginx') } };
  const spec = { ...more, selector: { matchLabels: labels }, template };
  expect(await reaches('/apis/apps/v1', resource, spec, status)).toBeDefined();
});
