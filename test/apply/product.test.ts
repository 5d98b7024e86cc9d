import { afterAll, beforeAll, expect, test } from 'vitest';
import { statusOf, withObjects } from '../cli/bundles/support.ts';
import { startCluster, type PrivateCluster } from '../support/cluster.ts';
import { eventually } from '../support/eventually.ts';
import { startTidemark, type TestTidemark } from '../support/tidemark.ts';
import { configMap, CONTAINER, containerOf, deployment } from './manifests.ts';

/* What the server's audit log shows when the live object comes from recorded history, as it does in use. */

const addresses = Array.from({ length: 1000 }, (_, n) => ({
  ip: `10.1.${n >> 8}.${n & 255}`,
  nodeName: `node-${n % 50}`,
  targetRef: { kind: 'Pod', namespace: 'default', name: `web-${n}`, uid: String(n).padStart(36, '0') },
}));
const objects = [
  deployment({ metadata: { name: 'web' }, container: { resources: { limits: { cpu: 0.5 } } } }),
  configMap({ a: 'ours' }, { name: 'web' }),
  { apiVersion: 'v1', kind: 'Endpoints', metadata: { name: 'web' }, subsets: [{ addresses, ports: [{ port: 80 }] }] },
  // History holds it as autoscaling/v2.
  {
    apiVersion: 'autoscaling/v1',
    kind: 'HorizontalPodAutoscaler',
    metadata: { name: 'web' },
    spec: { scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'other' }, maxReplicas: 3 },
  },
];
const DEPLOYMENT = '/apis/apps/v1/namespaces/default/deployments/web';
const ENDPOINTS = '/api/v1/namespaces/default/endpoints/web';

let cluster: PrivateCluster;
let tidemark: TestTidemark;

/** Tidemark's requests for the bundle's objects from now on. */
function watchRequests() {
  const start = cluster.auditLog().length;
  return () =>
    cluster
      .auditLog()
      .slice(start)
      .filter(({ userAgent, objectRef }) => userAgent !== 'test' && objectRef?.name === 'web');
}

beforeAll(async () => {
  cluster = await startCluster({ audit: true });
  const selection = { include: ['deployments', 'configmaps', 'endpoints', 'horizontalpodautoscalers'] };
  tidemark = await startTidemark({ clusters: { test: cluster }, selection });
  const { code, stdout, stderr } = await withObjects(tidemark, ['apply', 'web', '--wait'], objects);
  if (code !== 0) throw new Error(stdout + stderr);
  // Until history has caught up with the writes, Tidemark has to ask.
  for (const path of [DEPLOYMENT, ENDPOINTS, '/api/v1/namespaces/default/configmaps/web']) await recorded(path);
  await recorded('/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers/web');
  await tidemark.sync();
});

afterAll(async () => {
  await tidemark?.stop();
  await cluster?.stop();
});

async function recorded(path: string) {
  const { metadata } = await cluster.ok('GET', path);
  await eventually(async () => {
    const { body } = await tidemark.request('GET', `/clusters/test${path}`);
    expect(body.metadata.resourceVersion).toBe(metadata.resourceVersion);
  });
  await tidemark.idle();
}

test('objects that are in sync get no request in three sync periods', async () => {
  const requests = watchRequests();
  for (let period = 0; period < 3; period++) await tidemark.sync();
  expect(requests()).toEqual([]);
  expect((await statusOf(tidemark, 'web')).state).toBe('InSync');
});

test('a hand edit costs one PATCH and no GET', async () => {
  const requests = watchRequests();
  await cluster.ok('PATCH', DEPLOYMENT, [{ op: 'replace', path: `${CONTAINER}/image`, value: 'other' }]);
  await eventually(async () => expect(containerOf(await cluster.ok('GET', DEPLOYMENT)).image).toBe('web:1'));
  await recorded(DEPLOYMENT);
  expect(requests().map(({ verb }) => verb)).toEqual(['patch']);
});

test.each([
  ['removed from', { op: 'remove', path: '/subsets/0/addresses/500' }],
  ['added to', { op: 'add', path: '/subsets/0/addresses/500', value: { ip: '10.9.9.9' } }],
])('an address %s the middle of 1,000 costs one PATCH of under a 200th of the object', async (_, edit) => {
  const before = await cluster.ok('GET', ENDPOINTS);
  const requests = watchRequests();
  await cluster.ok('PATCH', ENDPOINTS, [edit]);
  await eventually(async () => expect((await cluster.ok('GET', ENDPOINTS)).subsets).toEqual(before.subsets));
  await recorded(ENDPOINTS);
  const [patch, ...more] = requests();
  expect([patch?.verb, more]).toEqual(['patch', []]);
  expect(JSON.stringify(patch?.requestObject).length).toBeLessThan(JSON.stringify(before).length * 0.005);
});

test("an observer names another tool's objects, and the server's warnings reach a diff and status", async () => {
  const annotations = { 'meta.helm.sh/release-name': 'shop' };
  await cluster.ok(
    'POST',
    '/api/v1/namespaces/default/configmaps',
    configMap({ b: '1' }, { name: 'helms', annotations }),
  );
  const pod = { nodeSelector: { 'beta.kubernetes.io/os': 'linux' } };
  const bundle = [configMap({ a: null }, { name: 'helms' }), deployment({ metadata: { name: 'old' }, pod })];
  const diff = await withObjects(tidemark, ['diff', 'seen', '--observe', '-o', 'json'], bundle);
  expect(diff.stdout).toMatch(/Helm manages it[^]*deprecated/);
  const same = await withObjects(tidemark, ['diff', 'seen', '--observe'], [configMap({ b: '1' }, { name: 'helms' })]);
  expect(same).toMatchObject({ code: 0, stdout: expect.stringContaining('helms is in sync, and Helm manages it') });
  await withObjects(tidemark, ['apply', 'seen', '--observe'], bundle);
  await eventually(async () => {
    const status = JSON.stringify(await statusOf(tidemark, 'seen'));
    expect(status).toContain('it differs in data.a; Helm manages it');
    expect(status).toContain('deprecated');
  });
});
