import { describe, expect, test } from 'vitest';
import { configMap, CONTAINER, containerOf, deployment, job, names, service } from './manifests.ts';
import { created, QUIET, subject, type Loose } from './subject.ts';
import { mutating } from './webhook.ts';

const resources = { requests: { cpu: 0.5, memory: '3072Mi' } };
const claim = {
  metadata: { name: 'data' },
  spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1024Mi' } } },
};
const statefulSet = {
  ...deployment({ spec: { serviceName: 'db', volumeClaimTemplates: [claim] } }),
  kind: 'StatefulSet',
};
const exported = { ...deployment({ metadata: { creationTimestamp: null } }), status: { replicas: 7 } };
exported.spec.template.metadata.creationTimestamp = null;

describe.each<[string, Loose]>([
  ['quantities that the server respells', deployment({ container: { resources } })],
  ['a claim template that gains defaults', statefulSet],
  ['null timestamps and a status', exported],
  [
    'empty values that the server drops',
    deployment({
      metadata: { annotations: {} },
      pod: { hostNetwork: false, tolerations: [] },
      container: { env: [{ name: 'A', value: '' }] },
    }),
  ],
  ['a null rollingUpdate', deployment({ spec: { strategy: { type: 'RollingUpdate', rollingUpdate: null } } })],
  [
    'a default inside an atomic struct',
    deployment({ container: { env: [{ name: 'POD', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } }] } }),
  ],
  ['an empty clusterIP', service({ clusterIP: '' })],
  ['a Job, which gains labels and a selector', job('run:1')],
  [
    'a Pod, which gains tolerations',
    {
      apiVersion: 'v1',
      kind: 'Pod',
      spec: { containers: [{ name: 'a', image: 'a' }], tolerations: [{ key: 'k', operator: 'Exists' }] },
    },
  ],
])('%s', (_, manifest) => {
  test('is in sync once created, with no request', async () => {
    const it = await created(manifest);
    expect(await it.recheck()).toEqual(QUIET);
  });

  test('shows no difference from what kubectl applied, and asks only once', async () => {
    const it = await subject(manifest);
    await it.kubectlApply(manifest);
    expect(await it.apply(manifest, { mode: 'dry-run', observe: true })).toMatchObject({
      kind: 'unchanged',
      extra: [],
    });
    expect(await it.recheck({ mode: 'dry-run', observe: true })).toEqual(QUIET);
  });
});

test('two spellings of a quantity differ in a ConfigMap', async () => {
  const it = await created(configMap({ cpu: '0.5' }));
  await it.edit({ data: { cpu: '500m' } });
  expect(await it.again()).toMatchObject({ kind: 'patched', cause: 'drift', fields: ['data.cpu'] });
  expect((await it.get()).data.cpu).toBe('0.5');
});

test('a hand edit of a respelled or dropped value is repaired, and nothing else is sent', async () => {
  const it = await created(deployment({ container: { resources }, pod: { hostPID: false } }));
  await it.edit([
    { op: 'replace', path: `${CONTAINER}/resources/requests/cpu`, value: '2' },
    { op: 'add', path: '/spec/template/spec/hostPID', value: true },
  ]);
  expect((await it.again()).fields).toEqual([
    'spec.template.spec.containers[name=web].resources.requests.cpu',
    'spec.template.spec.hostPID',
  ]);
  expect({ requests: it.methods(), intents: it.intents }).toEqual({ requests: ['PATCH'], intents: 0 });
  expect(containerOf(await it.get()).resources.requests.cpu).toBe('500m');
  expect(await it.recheck()).toEqual(QUIET);
});

test('an empty emptyDir and an empty selector are kept', async () => {
  const pod = await created(deployment({ pod: { volumes: [{ name: 'tmp', emptyDir: {} }] } }));
  expect((await pod.get()).spec.template.spec.volumes).toEqual([{ name: 'tmp', emptyDir: {} }]);
  const budget = await created({
    apiVersion: 'policy/v1',
    kind: 'PodDisruptionBudget',
    spec: { minAvailable: 1, selector: {} },
  });
  for (const selector of [null, { matchLabels: { app: 'one' } }]) {
    await budget.edit({ spec: { selector } });
    await budget.again();
    expect((await budget.get()).spec.selector).toEqual({});
  }
});

test('an allocated address stays when an empty clusterIP is dropped, and None is a real value', async () => {
  const it = await created(service({ clusterIP: '' }));
  const { clusterIP } = (await it.get()).spec;
  expect((await it.apply(service({}))).kind).toBe('unchanged');
  expect((await it.get()).spec.clusterIP).toBe(clusterIP);
  expect(await it.recheck()).toEqual(QUIET);
  expect(await it.apply(service({ clusterIP: 'None' }))).toMatchObject({
    kind: 'failed',
    message: expect.stringContaining('spec.clusterIP'),
  });
});

/** Rewrites the image, appends a sidecar and a toleration, and sorts the variables. */
function mutate({ spec: { template } }: Loose) {
  const { containers, tolerations = [] } = template.spec;
  const [web] = containers;
  if (!web.image.startsWith('mirror/')) web.image = `mirror/${web.image}`;
  web.env?.sort((a: Loose, b: Loose) => a.name.localeCompare(b.name));
  if (!names(containers).includes('proxy')) containers.push({ name: 'proxy', image: 'proxy:1' });
  if (!tolerations.some(({ key }: Loose) => key === 'mesh')) tolerations.push({ key: 'mesh', operator: 'Exists' });
  return [{ op: 'replace', path: '/spec/template/spec', value: { ...template.spec, tolerations } }];
}

test('what a mutating webhook does stays, and a hand edit is still repaired', async () => {
  const variables = [
    { name: 'B', value: 'b' },
    { name: 'A', value: 'a' },
  ];
  const manifest = (image: string) =>
    deployment({ container: { image, env: variables }, pod: { tolerations: [{ key: 'ours', operator: 'Exists' }] } });
  const it = await subject(manifest('web:1'));
  await mutating(it, mutate);

  const expectMutated = async (image: string) => {
    const { containers, tolerations } = (await it.get()).spec.template.spec;
    expect(containers.map((container: Loose) => container.image)).toEqual([image, 'proxy:1']);
    expect(tolerations.map(({ key }: Loose) => key)).toEqual(['ours', 'mesh']);
    expect(await it.recheck()).toEqual(QUIET);
  };
  await it.apply(manifest('web:1'));
  await expectMutated('mirror/web:1');
  await it.edit([
    { op: 'replace', path: `${CONTAINER}/image`, value: 'other:9' },
    { op: 'add', path: '/spec/template/spec/tolerations/-', value: { key: 'hand', operator: 'Exists' } },
  ]);
  expect((await it.again()).kind).toBe('patched');
  await expectMutated('mirror/web:1');
  await it.apply(manifest('web:2'));
  await expectMutated('mirror/web:2');
});
