import { expect, test } from 'vitest';
import { failingPods, podSelectorOf } from '../../lib/health/pods.ts';
import { matchesLabels, parseLabelSelector } from '../../lib/kube/labels.ts';

const containers = (image) => [{ name: 'main', image }];
const workload = (kind, status = {}, metadata = {}) => ({
  apiVersion: kind === 'Job' ? 'batch/v1' : 'apps/v1',
  kind,
  metadata: { name: 'web', namespace: 'shop', uid: 'own', generation: 2, ...metadata },
  spec: { selector: { matchLabels: { app: 'web' } }, template: { spec: { containers: containers('app:2') } } },
  status: { observedGeneration: 2, ...status },
});
const pod = (name, status, metadata = {}, image = 'app:2') => ({
  metadata: {
    name,
    uid: `uid-${name}`,
    namespace: 'shop',
    ownerReferences: [{ controller: true, uid: 'own' }],
    ...metadata,
  },
  spec: { containers: containers(image) },
  status,
});
const main = (state, more = {}) => ({ phase: 'Running', containerStatuses: [{ name: 'main', state, ...more }] });
const exited = (exitCode, reason = 'Error') => ({ terminated: { exitCode, reason, message: 'password=hunter2' } });
const backOff = { waiting: { reason: 'CrashLoopBackOff' } };
const unready = main({ running: {} });
const names = (owner, pods) => failingPods(owner, pods).map(({ name }) => name);

test('each fault has its reason, and the worst is first', () => {
  const faults = [
    [
      'ImagePullBackOff: app:2 not found',
      main({ waiting: { reason: 'ImagePullBackOff', message: 'Back-off pulling image "app:2": not found' } }),
    ],
    [
      'ErrImagePull: app:2: 401 Unauthorized',
      main({ waiting: { reason: 'ErrImagePull', message: '401\nUnauthorized' } }),
    ],
    [
      'CreateContainerConfigError: container main: secret "db" not found',
      main({ waiting: { reason: 'CreateContainerConfigError', message: 'secret "db" not found' } }),
    ],
    ['CrashLoopBackOff: container main ended with exit code 2', main(backOff, { lastState: exited(2) })],
    [
      'CrashLoopBackOff: container main was OOMKilled, with exit code 137',
      main(backOff, { lastState: exited(137, 'OOMKilled') }),
    ],
    ['Error: container main ended with exit code 1', { ...main(exited(1)), phase: 'Failed' }],
    ['Error: container main ended with exit code 3', main({ running: {} }, { lastState: exited(3) })],
    [
      'CrashLoopBackOff: init container migrate ended with exit code 1',
      {
        ...main({ waiting: { reason: 'PodInitializing' } }),
        initContainerStatuses: [
          { name: 'done', state: exited(0) },
          { name: 'migrate', state: backOff, lastState: exited(1) },
        ],
      },
    ],
    [
      'Unschedulable: no node',
      { conditions: [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message: 'no node' }] },
    ],
    ['Evicted: low on memory', { phase: 'Failed', reason: 'Evicted', message: 'low on memory' }],
    ['NotReady: container main is running, but not ready', unready],
    ['ContainerCreating: container main', main({ waiting: { reason: 'ContainerCreating' } })],
  ];
  const pods = faults.map(([, status], index) => pod(`p${index + 10}`, status)).toReversed();
  expect(failingPods(workload('Job'), pods)).toEqual(
    faults.map(([reason], index) => ({ name: `p${index + 10}`, uid: `uid-p${index + 10}`, reason })),
  );
});

test.for(['Job', 'ReplicaSet', 'StatefulSet', 'DaemonSet'])("only a %s's own living, unready pods count", (kind) => {
  const pods = [
    pod('own', unready),
    pod('ready', {
      ...main({ running: {} }, { lastState: exited(1) }),
      conditions: [{ type: 'Ready', status: 'True' }],
    }),
    pod('done', { phase: 'Succeeded' }),
    pod('ending', unready, { deletionTimestamp: '2026-01-01T00:00:00Z' }),
    pod('bare', unready, { ownerReferences: [] }),
    pod('other', unready, { ownerReferences: [{ controller: true, name: 'web', uid: 'other' }] }),
  ];
  expect(names(workload(kind), pods)).toEqual(['own']);
});

test('a Deployment counts the pods of its newest ReplicaSet, even if a webhook changed them', () => {
  const of = (owner, hash, image, namespace = 'shop') =>
    pod(
      `${owner}-${hash}`,
      unready,
      {
        namespace,
        labels: { 'pod-template-hash': hash },
        ownerReferences: [{ controller: true, kind: 'ReplicaSet', name: `${owner}-${hash}` }],
      },
      image,
    );
  const naming = (name) => ({
    conditions: [{ type: 'Progressing', status: 'True', message: `ReplicaSet "${name}" is progressing.` }],
  });
  const others = [of('web', 'old', 'app:1'), of('web-canary', 'new', 'app:2'), of('web', 'new', 'app:2', 'elsewhere')];
  expect(names(workload('Deployment', naming('web-new')), [...others, of('web', 'new', 'mirror/app:2')])).toEqual([
    'web-new',
  ]);
  const unobserved = workload('Deployment', { ...naming('web-old'), observedGeneration: 1 });
  expect(names(unobserved, [...others, of('web', 'new', 'app:2')])).toEqual(['web-new']);
});

test('pods of an older template do not count', () => {
  const marked = (label) => ['1', '2'].map((value) => pod(value, unready, { labels: { [label]: value } }));
  expect(names(workload('StatefulSet', { updateRevision: '2' }), marked('controller-revision-hash'))).toEqual(['2']);
  const annotations = { 'deprecated.daemonset.template.generation': '2' };
  expect(names(workload('DaemonSet', {}, { annotations }), marked('pod-template-generation'))).toEqual(['2']);
  expect(names(workload('ReplicaSet'), [pod('1', unready, {}, 'app:1'), pod('2', unready)])).toEqual(['2']);
});

test('the selector has every requirement, and only a workload has one', () => {
  const matchExpressions = [
    { key: 'tier', operator: 'In', values: ['a', 'b'] },
    { key: 'zone', operator: 'NotIn', values: ['x'] },
    { key: 'team', operator: 'Exists' },
    { key: 'old', operator: 'DoesNotExist' },
  ];
  const text = podSelectorOf({
    ...workload('Job'),
    spec: { selector: { matchLabels: { app: 'web' }, matchExpressions } },
  });
  expect(text).toBe('app=web,tier in (a,b),zone notin (x),team,!old');
  expect(matchesLabels(parseLabelSelector(text), { app: 'web', tier: 'b', team: '' })).toBe(true);
  expect(podSelectorOf({ ...workload('Job'), spec: {} })).toBeUndefined();
  expect(podSelectorOf({ ...workload('Deployment'), apiVersion: 'example.com/v1' })).toBeUndefined();
});
