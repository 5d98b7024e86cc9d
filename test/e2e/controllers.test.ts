import { randomBytes } from 'node:crypto';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { statusOf, withObjects } from '../cli/bundles/support.ts';
import { clusterWithControllers, type TestCluster } from '../support/cluster.ts';
import { eventually } from '../support/eventually.ts';
import { startTidemark, type TestTidemark } from '../support/tidemark.ts';

/* Tidemark beside a real controller manager. No sync period passes, so every repair here comes from a watch event. */

let cluster: TestCluster;
let tidemark: TestTidemark;

beforeAll(async () => {
  cluster = await clusterWithControllers();
  const include = ['namespaces', 'configmaps', 'secrets', 'serviceaccounts', 'deployments', 'jobs'];
  tidemark = await startTidemark({ clusters: { test: cluster }, selection: { include } });
});

afterAll(() => tidemark?.stop());

const flags = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'flags' }, data: { mode: 'fast' } };
const deployment = (image: string) => ({
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: { name: 'web' },
  spec: {
    replicas: 2,
    selector: { matchLabels: { app: 'web' } },
    template: { metadata: { labels: { app: 'web' } }, spec: { containers: [{ name: 'web', image }] } },
  },
});
const imageOf = (pod) => pod.spec.containers[0].image;
const uidsOf = (objects) => objects.map(({ metadata }) => metadata.uid).sort();

/** A bundle, and a namespace of the same name. */
function bundleIn(namespace: string) {
  const [core, apps] = [`/api/v1/namespaces/${namespace}`, `/apis/apps/v1/namespaces/${namespace}`];
  const web = `${apps}/deployments/web`;
  const pods = async () => (await cluster.ok('GET', `${core}/pods`)).items;
  return {
    core,
    apps,
    web,
    pods,
    replicaSets: async () => (await cluster.ok('GET', `${apps}/replicasets`)).items,
    apply: async (objects: object[], ...more: string[]) => {
      const args = ['apply', namespace, '-n', namespace, '--wait', '--timeout', '1m', ...more];
      const { code, stdout, stderr } = await withObjects(tidemark, args, objects);
      expect(code, stdout + stderr).toBe(0);
    },
    inSync: () =>
      eventually(async () => {
        const status = await statusOf(tidemark, namespace);
        expect(status.state, JSON.stringify(status.clusters)).toBe('InSync');
        return status.clusters[0].objects;
      }),
    rolledOut: (image: string) =>
      eventually(async () => {
        const { metadata, status } = await cluster.ok('GET', web);
        expect(status).toMatchObject({ observedGeneration: metadata.generation, replicas: 2, availableReplicas: 2 });
        expect((await pods()).map(imageOf)).toEqual([image, image]);
      }),
  };
}

/** Waits for another object under the same name, and gives it. */
function replacementOf(path: string, old) {
  return eventually(async () => {
    const object = await cluster.ok('GET', path);
    expect(object.metadata.uid).not.toBe(old.metadata.uid);
    return object;
  });
}

describe.concurrent('beside the garbage collector', () => {
  test('pruning a Deployment and a Job leaves none of their pods', async () => {
    const { apply, pods, replicaSets } = bundleIn(await cluster.namespace());
    const template = { spec: { restartPolicy: 'Never', containers: [{ name: 'job', image: 'busybox' }] } };
    const job = { apiVersion: 'batch/v1', kind: 'Job', metadata: { name: 'migrate' }, spec: { template } };
    await apply([flags, deployment('web:1'), job], '--prune');
    await eventually(async () =>
      expect((await pods()).map(({ status }) => status.phase).sort()).toEqual(['Running', 'Running', 'Succeeded']),
    );
    await apply([flags], '--prune');
    await eventually(async () => expect([await pods(), await replicaSets()]).toEqual([[], []]));
  });

  test.for([
    ['Foreground', false],
    ['Orphan', true],
  ] as const)('a Deployment deleted with the policy %s comes back', async ([propagationPolicy, keepsPods]) => {
    const { apply, web, pods, rolledOut, inSync } = bundleIn(await cluster.namespace());
    await apply([deployment('web:1')]);
    await rolledOut('web:1');
    const [before, podsBefore] = [await cluster.ok('GET', web), uidsOf(await pods())];
    await cluster.ok('DELETE', web, { propagationPolicy });
    await replacementOf(web, before);
    await rolledOut('web:1');
    expect(uidsOf(await pods()).filter((uid) => podsBefore.includes(uid))).toEqual(keepsPods ? podsBefore : []);
    await inSync();
  });

  test('an object that is collected with an owner that somebody gave it comes back without one', async () => {
    const { apply, core, inSync } = bundleIn(await cluster.namespace());
    await apply([flags]);
    const owner = await cluster.ok('POST', `${core}/configmaps`, { metadata: { name: 'owner' } });
    const ownerReferences = [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'owner', uid: owner.metadata.uid }];
    const owned = await cluster.ok('PATCH', `${core}/configmaps/flags`, { metadata: { ownerReferences } });
    await cluster.ok('DELETE', `${core}/configmaps/owner`);
    const again = await replacementOf(`${core}/configmaps/flags`, owned);
    expect([again.data, again.metadata.ownerReferences]).toEqual([flags.data, undefined]);
    await inSync();
  });
});

test.concurrent('a deleted namespace of a bundle comes back with its contents', async () => {
  const name = `test-${randomBytes(5).toString('hex')}`;
  const { apply, core, rolledOut, inSync } = bundleIn(name);
  const secret = { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'key' }, data: { key: btoa('value') } };
  await apply([{ apiVersion: 'v1', kind: 'Namespace', metadata: { name } }, flags, secret, deployment('web:1')]);
  await rolledOut('web:1');

  await replacementOf(core, await cluster.ok('DELETE', core));
  await rolledOut('web:1');
  // Each object has its own repair, and status does not know of a deletion before that repair has run.
  await eventually(async () => {
    expect((await cluster.ok('GET', `${core}/configmaps/flags`)).data).toEqual(flags.data);
    expect((await cluster.ok('GET', `${core}/secrets/key`)).data).toEqual(secret.data);
  });
  await inSync();
});

test.concurrent(
  'a Deployment is adopted and repaired in the middle of a rollout, which a revision then ends',
  async () => {
    const { apply, apps, web, pods, replicaSets, rolledOut, inSync } = bundleIn(await cluster.namespace());
    const setImage = (value: string) =>
      cluster.ok('PATCH', web, [{ op: 'replace', path: '/spec/template/spec/containers/0/image', value }]);
    await cluster.ok('POST', `${apps}/deployments`, deployment('web:1'));
    await rolledOut('web:1');
    const serving = uidsOf(await pods());
    await setImage('web:never-ready');
    await eventually(async () => expect(await pods()).toHaveLength(3));
    const [podsBefore, setsBefore] = [uidsOf(await pods()), uidsOf(await replicaSets())];

    await apply([deployment('web:never-ready')]);
    expect((await cluster.ok('GET', web)).metadata.generation).toBe(2);
    expect([uidsOf(await pods()), uidsOf(await replicaSets())]).toEqual([podsBefore, setsBefore]);

    await setImage('web:does-not-exist');
    await eventually(async () => expect(imageOf((await cluster.ok('GET', web)).spec.template)).toBe('web:never-ready'));
    await eventually(async () => expect(await inSync()).toMatchObject([{ lastRepair: { action: 'patch' } }]));
    expect(uidsOf(await pods())).toEqual(expect.arrayContaining(serving));

    await apply([deployment('web:2')]);
    await rolledOut('web:2');
    await inSync();
    // The controller's own annotation is no drift.
    expect((await cluster.ok('GET', web)).metadata.annotations).toHaveProperty(['deployment.kubernetes.io/revision']);
  },
);

test.concurrent("a token Secret keeps its controller's data, and comes back after its ServiceAccount", async () => {
  const { apply, core, inSync } = bundleIn(await cluster.namespace());
  const path = `${core}/secrets/robot`;
  const account = { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'robot' } };
  const secret = (labels: object) => ({
    apiVersion: 'v1',
    kind: 'Secret',
    type: 'kubernetes.io/service-account-token',
    metadata: { name: 'robot', labels, annotations: { 'kubernetes.io/service-account.name': 'robot' } },
  });
  const withValidToken = () =>
    eventually(async () => {
      const live = await cluster.ok('GET', path);
      const spec = { token: atob(live.data.token) };
      const review = await cluster.ok('POST', '/apis/authentication.k8s.io/v1/tokenreviews', { spec });
      expect(review.status.authenticated).toBe(true);
      return live;
    });

  // The Secret is listed first, and its controller deletes one whose account does not exist.
  await apply([secret({ step: 'one' }), account]);
  const first = await withValidToken();
  await apply([secret({ step: 'two' }), account]);
  expect(await cluster.ok('GET', path)).toMatchObject({
    metadata: { uid: first.metadata.uid, labels: { step: 'two' } },
    data: first.data,
  });
  await eventually(async () => {
    const { body } = await tidemark.request('GET', `/clusters/test${path}`);
    expect(atob(body.data.token)).toMatch(/^redacted:/);
  });

  await cluster.ok('DELETE', `${core}/serviceaccounts/robot`);
  await replacementOf(path, first);
  await withValidToken();
  await inSync();
});
