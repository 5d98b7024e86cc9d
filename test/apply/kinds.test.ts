import { expect, test } from 'vitest';
import { eventually } from '../support/eventually.ts';
import { containerOf, customKind, deployment, FREE_FORM, job, service } from './manifests.ts';
import { created, QUIET, subject, type Loose } from './subject.ts';

const accountOf = (workload: Loose) => workload.spec.template.spec.serviceAccountName;

test.each(['serviceAccountName', 'serviceAccount'])('%s is changed, repaired and dropped', async (field) => {
  const it = await created(deployment({ pod: { [field]: 'admin' } }));
  await it.apply(deployment({ pod: { [field]: 'reader' } }));
  expect(accountOf(await it.get())).toBe('reader');
  await it.edit({ spec: { template: { spec: { serviceAccountName: 'admin' } } } });
  await it.again();
  expect(accountOf(await it.get())).toBe('reader');
  await it.apply(deployment());
  expect(accountOf(await it.get())).toBeUndefined();
  expect(await it.recheck()).toEqual(QUIET);
});

test("a custom kind's scale is yielded in whichever field its CRD names", async () => {
  const { definition, widget } = customKind(FREE_FORM);
  const scale = { specReplicasPath: '.spec.instances', statusReplicasPath: '.status.instances' };
  definition.spec.versions[0].subresources = { scale };
  await created(definition);
  const it = await created(widget({ instances: 1 }));
  const instances = async () => (await it.get()).spec.instances;
  await eventually(() => it.scale(5, 'keda'));
  expect((await it.again()).yielded).toEqual([{ path: 'spec.instances', reason: 'scaled by keda' }]);
  await it.apply(widget({ instances: 2 }));
  expect(await instances()).toBe(2);
  await it.apply(widget({ instances: 3 }), { autoscaled: async () => true });
  expect(await instances()).toBe(2);
  await it.apply(widget({ other: true }));
  expect(await instances()).toBe(2);
});

test('a restart time in the manifest restarts only when it changes', async () => {
  const key = 'kubectl.kubernetes.io/restartedAt';
  const restarted = (time: string) => {
    const manifest = deployment();
    manifest.spec.template.metadata.annotations = { [key]: time };
    return manifest;
  };
  const it = await created(restarted('first'));
  const time = async () => (await it.get()).spec.template.metadata.annotations[key];
  await it.cluster.kubectl(['rollout', 'restart', `deployment/${it.name}`, '-n', it.namespace]);
  expect(await it.again()).toMatchObject({ kind: 'unchanged', yielded: [{ reason: 'restarted by kubectl-rollout' }] });
  await it.apply(restarted('second'));
  expect(await time()).toBe('second');
  await it.apply(deployment());
  expect(await time()).toBe('second');
});

const claim = (storage: string, spec = {}): Loose => ({
  apiVersion: 'v1',
  kind: 'PersistentVolumeClaim',
  spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage } }, ...spec },
});

test('a claim stays bound when its manifest has an empty volumeName, or drops it', async () => {
  const it = await created(claim('1024Mi', { volumeName: '' }));
  await it.edit({ spec: { volumeName: 'pv-1', storageClassName: 'fast' } }, 'kube-controller-manager');
  for (const spec of [{ volumeName: '' }, { volumeName: 'pv-1', storageClassName: 'fast' }, {}]) {
    expect((await it.apply(claim('1024Mi', spec))).kind).toBe('unchanged');
  }
  const { message } = await it.apply(claim('1024Mi', { volumeName: 'pv-2' }));
  expect(message).toMatch(/^spec: .*immutable.*pv-2.*$/);
});

test('a bound claim grows', async () => {
  const storageClass = await created({
    apiVersion: 'storage.k8s.io/v1',
    kind: 'StorageClass',
    provisioner: 'example.com/disk',
    allowVolumeExpansion: true,
  });
  const spec = { storageClassName: storageClass.name };
  const it = await created(claim('1024Mi', spec));
  await it.edit({ spec: { volumeName: 'pv-1' } }, 'kube-controller-manager');
  await it.cluster.ok('PATCH', `${it.path}/status`, { status: { phase: 'Bound', capacity: { storage: '1Gi' } } });
  expect(await it.apply(claim('2048Mi', spec))).toMatchObject({ fields: ['spec.resources.requests.storage'] });
  expect(await it.recheck()).toEqual(QUIET);
});

test('an exported Job is adopted as it is, and can be created elsewhere', async () => {
  const original = await subject(job('run:1'));
  await original.kubectlApply(job('run:1'), '--server-side');
  const exported = await original.get();
  expect((await original.apply(exported)).kind).toBe('unchanged');
  const copy = await created({ ...exported, metadata: { ...exported.metadata, namespace: undefined } });
  expect(containerOf(await copy.get()).image).toBe('run:1');
  expect(await copy.recheck()).toEqual(QUIET);
});

test('a Service goes through every type, and keeps its node port while it has one', async () => {
  const it = await created(service({}));
  const become = async (spec: Loose) => {
    expect((await it.apply(service(spec))).kind).toBe('patched');
    expect(await it.recheck()).toEqual(QUIET);
    return (await it.get()).spec;
  };
  const { nodePort } = (await become({ type: 'NodePort' })).ports[0];
  const balanced = { type: 'LoadBalancer', externalTrafficPolicy: 'Local', ports: [{ name: 'http', port: 81 }] };
  expect((await become(balanced)).ports).toMatchObject([{ port: 81, nodePort }]);
  const plain = await become({});
  expect([plain.type, plain.ports[0].nodePort, plain.healthCheckNodePort]).toEqual(['ClusterIP', undefined, undefined]);
  expect(await become({ type: 'ExternalName', externalName: 'example.com' })).not.toHaveProperty('clusterIP');
});

test.each<[string, Loose]>([
  ['a rule that allows all', { ingress: [{}] }],
  ['a narrower selector', { podSelector: { matchLabels: { a: 'b' } } }],
  ['a rule without its peers', { egress: [{}] }],
])('a NetworkPolicy of empty values that is given %s is put back', async (_, edit) => {
  const spec = { podSelector: {}, ingress: [], egress: [{ to: [{ namespaceSelector: {} }], ports: [] }] };
  const it = await created({ apiVersion: 'networking.k8s.io/v1', kind: 'NetworkPolicy', spec });
  const before = await it.get();
  await it.edit({ spec: edit });
  await it.again();
  expect((await it.get()).spec).toEqual(before.spec);
  expect(await it.recheck()).toEqual(QUIET);
});
