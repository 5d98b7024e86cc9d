import { expect, test } from 'vitest';
import { healthOf } from '../../lib/health/judge.ts';
import { failingPods, podSelectorOf } from '../../lib/health/pods.ts';
import { timedOutReplicaSetOf } from '../../lib/health/workloads.ts';
import { clusterWithControllers } from '../support/cluster.ts';
import { eventually } from '../support/eventually.ts';

const labels = { app: 'web' };
const template = (image) => ({ metadata: { labels }, spec: { containers: [{ name: 'main', image }] } });

test.concurrent.for([
  ['Deployment', { replicas: 2 }],
  // With the default policy, a StatefulSet never replaces a pod that is not ready, even when its template goes back.
  ['StatefulSet', { replicas: 2, podManagementPolicy: 'Parallel' }],
  ['DaemonSet', {}],
] as const)('a %s agrees with kubectl rollout status', async ([kind, spec], { expect }) => {
  const cluster = await clusterWithControllers();
  const namespace = await cluster.namespace();
  const collection = `/apis/apps/v1/namespaces/${namespace}/${kind.toLowerCase()}s`;
  const path = `${collection}/web`;

  /** Asks both about one version of the object. A version that changed while kubectl ran is not compared. */
  async function compare() {
    const object = await cluster.ok('GET', path);
    const { code, stdout, stderr } = await cluster.kubectl([
      'rollout',
      'status',
      `${kind}/web`,
      '-n',
      namespace,
      '--watch=false',
    ]);
    if ((await cluster.ok('GET', path)).metadata.resourceVersion !== object.metadata.resourceVersion) return undefined;
    if (code !== 0) expect.soft(stderr).toContain('exceeded its progress deadline');
    const state = code !== 0 ? 'Degraded' : /^waiting/i.test(stdout) ? 'Progressing' : 'Healthy';
    expect.soft(healthOf(object).state, JSON.stringify(object.status)).toBe(state);
    return state;
  }

  async function reasons() {
    const object = await cluster.ok('GET', path);
    const selector = encodeURIComponent(podSelectorOf(object));
    const { items } = await cluster.ok('GET', `/api/v1/namespaces/${namespace}/pods?labelSelector=${selector}`);
    return [...new Set(failingPods(object, items).map(({ reason }) => reason))];
  }

  const reaches = (state) => eventually(async () => expect(await compare()).toBe(state), { everyMs: 200 });

  await cluster.ok('POST', collection, {
    metadata: { name: 'web' },
    spec: { ...spec, selector: { matchLabels: labels }, template: template('app:1') },
  });
  await reaches('Healthy');

  await cluster.ok('PATCH', path, { spec: { template: template('app:2-never-ready') } });
  await eventually(async () => expect(await reasons()).toEqual(['NotReady: container main is running, but not ready']));
  await reaches('Progressing');
  if (kind === 'Deployment') {
    await cluster.ok('PATCH', path, { spec: { progressDeadlineSeconds: 1 } });
    await reaches('Degraded');
  }

  const deadline = kind === 'Deployment' ? { progressDeadlineSeconds: 600 } : {};
  await cluster.ok('PATCH', path, { spec: { ...deadline, template: template('app:1') } });
  await reaches('Healthy');
  expect(await reasons()).toEqual([]);
  await cluster.ok('DELETE', path);
});

test('a rollback is never Degraded by the deadline that the bad template passed', async () => {
  const cluster = await clusterWithControllers();
  const apps = `/apis/apps/v1/namespaces/${await cluster.namespace()}`;
  const path = `${apps}/deployments/web`;
  async function judge(object) {
    const name = timedOutReplicaSetOf(object);
    return healthOf(object, {}, { replicaSet: name && (await cluster.ok('GET', `${apps}/replicasets/${name}`)) }).state;
  }
  const reaches = (state) => eventually(async () => expect(await judge(await cluster.ok('GET', path))).toBe(state));
  const spec = { selector: { matchLabels: labels }, template: template('app:1') };
  await cluster.ok('POST', `${apps}/deployments`, { metadata: { name: 'web' }, spec });
  await reaches('Healthy');
  await cluster.ok('PATCH', path, { spec: { progressDeadlineSeconds: 1, template: template('app:2-never-ready') } });
  await reaches('Degraded');
  const timedOut = await cluster.ok('GET', path);
  await cluster.ok('PATCH', path, { spec: { ...spec, progressDeadlineSeconds: 600 } });
  await reaches('Healthy');

  // The controller writes this version between the two only when it wins a race, so it is put together here.
  const back = await cluster.ok('GET', path);
  const between = { ...back, status: { ...timedOut.status, observedGeneration: back.metadata.generation } };
  expect([healthOf(between).state, await judge(between)]).toEqual(['Degraded', 'Progressing']);
  await cluster.ok('DELETE', path);
});
