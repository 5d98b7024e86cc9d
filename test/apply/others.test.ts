import { expect, test } from 'vitest';
import { configMap, CONTAINER, containerOf, deployment, env, job, role, rule, service } from './manifests.ts';
import { created, QUIET, subject, unique, type Loose } from './subject.ts';

const scaled = (replicas: number, image = 'web:1') => deployment({ spec: { replicas }, container: { image } });

test('replicas are written at creation only while an autoscaler targets the workload', async () => {
  const it = await created(scaled(1));
  await it.scale(5, 'kubectl');
  const outcome = await it.apply(scaled(2, 'web:2'), { autoscaled: async () => true });
  expect(outcome.yielded).toEqual([{ path: 'spec.replicas', reason: 'a HorizontalPodAutoscaler scales it' }]);
  const live = await it.get();
  expect([live.spec.replicas, containerOf(live).image]).toEqual([5, 'web:2']);
});

test('a scale between the plan and the patch is neither a conflict nor undone', async () => {
  const it = await created(scaled(1));
  const live = await it.recorded();
  await it.scale(5, 'kube-controller-manager');
  await it.apply(scaled(1, 'web:2'), { recorded: live });
  expect(it.methods()).toEqual(['PATCH']);
  expect((await it.get()).spec.replicas).toBe(5);
});

test("kubectl scale is undone, and a controller's scale stands until the manifest's value changes", async () => {
  const it = await created(scaled(2));
  const replicas = async () => (await it.get()).spec.replicas;
  await it.scale(4, 'kubectl');
  await it.again();
  expect(await replicas()).toBe(2);
  await it.scale(7, 'keda');
  expect((await it.apply(scaled(2, 'web:2'))).yielded).toEqual([{ path: 'spec.replicas', reason: 'scaled by keda' }]);
  expect(await replicas()).toBe(7);
  await it.apply(scaled(3, 'web:2'));
  expect(await replicas()).toBe(3);
});

test('dropping replicas from the manifest does not scale', async () => {
  const it = await created(scaled(3));
  await it.scale(20, 'kubectl');
  await it.apply(deployment());
  expect((await it.get()).spec.replicas).toBe(20);
  expect(await it.recheck()).toEqual(QUIET);
});

const budget = { apiVersion: 'policy/v1', kind: 'PodDisruptionBudget', spec: { minAvailable: 1, selector: {} } };
const probes = { livenessProbe: { httpGet: { port: 80 } }, readinessProbe: { httpGet: { port: 80 } } };
const toExec = (probe: string) => [
  { op: 'remove', path: `${CONTAINER}/${probe}/httpGet` },
  { op: 'add', path: `${CONTAINER}/${probe}/exec`, value: { command: ['true'] } },
];
const volume = {
  pod: { volumes: [{ name: 'v', emptyDir: {} }] },
  container: { volumeMounts: [{ name: 'v', mountPath: '/v' }] },
};

test.each<[string, Loose, Loose]>([
  ['a probe switched to exec', deployment({ container: probes }), toExec('livenessProbe')],
  [
    'two probes switched at once',
    deployment({ container: probes }),
    [...toExec('livenessProbe'), ...toExec('readinessProbe')],
  ],
  ['a budget switched to maxUnavailable', budget, { spec: { minAvailable: null, maxUnavailable: 1 } }],
  ['a named Service port moved to 81', service({}), [{ op: 'replace', path: '/spec/ports/0/port', value: 81 }]],
  [
    'an unnamed Service port moved to 81',
    service({ ports: [{ port: 80 }] }),
    [{ op: 'replace', path: '/spec/ports/0/port', value: 81 }],
  ],
  [
    'two Service ports with fixed node ports, both moved',
    service({
      type: 'NodePort',
      ports: [80, 90].map((port) => ({ name: `p${port}`, port, nodePort: 30_000 + port / 10 })),
    }),
    [0, 1].map((at) => ({ op: 'replace', path: `/spec/ports/${at}/port`, value: 1000 + at })),
  ],
  [
    'a named container port moved to 81',
    deployment({ container: { ports: [{ name: 'http', containerPort: 80 }] } }),
    [{ op: 'replace', path: `${CONTAINER}/ports/0/containerPort`, value: 81 }],
  ],
  [
    'a value switched to valueFrom',
    deployment({ container: { env: env('A') } }),
    [
      {
        op: 'replace',
        path: `${CONTAINER}/env/0`,
        value: { name: 'A', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } },
      },
    ],
  ],
  [
    'a volume switched to hostPath',
    deployment(volume),
    [{ op: 'replace', path: '/spec/template/spec/volumes/0', value: { name: 'v', hostPath: { path: '/' } } }],
  ],
  [
    'a second variable with our name',
    deployment({ container: { env: env('A') } }),
    [{ op: 'add', path: `${CONTAINER}/env/-`, value: { name: 'A', value: 'other' } }],
  ],
  ['a key added to a selector', service({ selector: { app: 'web' } }), { spec: { selector: { track: 'canary' } } }],
])('%s is put back', async (_, manifest, edit) => {
  const it = await created(manifest);
  const { spec } = await it.get();
  await it.edit(edit);
  expect(await it.again()).toMatchObject({ kind: 'patched' });
  expect((await it.get()).spec).toEqual(spec);
  expect(await it.recheck()).toEqual(QUIET);
});

test('a rule appended while the first one is being changed is removed, and never taken for settled', async () => {
  const it = await created(role(rule('pods', 'get')));
  const live = await it.recorded();
  await it.edit([{ op: 'add', path: '/rules/-', value: rule('secrets', '*') }]);
  await it.apply(role(rule('pods', 'get', 'list')), { recorded: live });
  expect((await it.get()).rules).toEqual([rule('pods', 'get', 'list')]);
  expect(it.lastApplied?.normalized).toBeUndefined();
});

test('what others add is left, and reported with their name', async () => {
  const it = await created(deployment());
  await it.edit([{ op: 'add', path: `${CONTAINER}/env`, value: env('DEBUG') }], 'kubectl-set');
  await it.cluster.kubectl(['rollout', 'restart', `deployment/${it.name}`, '-n', it.namespace]);
  expect((await it.again()).extra).toEqual([
    { path: 'spec.template.metadata.annotations["kubectl.kubernetes.io/restartedAt"]', manager: 'kubectl-rollout' },
    { path: 'spec.template.spec.containers[name=web].env[name=DEBUG]', manager: 'kubectl-set' },
  ]);
  expect(it.requests).toEqual([]);

  const cron = await created({
    apiVersion: 'batch/v1',
    kind: 'CronJob',
    spec: { schedule: '@daily', jobTemplate: { spec: job('run:1').spec } },
  });
  await cron.edit({ spec: { suspend: true } });
  expect(await cron.again()).toMatchObject({
    kind: 'unchanged',
    extra: [{ path: 'spec.suspend', manager: 'kubectl-edit' }],
  });
});

test('aggregated rules are never reverted', async () => {
  const aggregationRule = { clusterRoleSelectors: [{ matchLabels: { part: unique('of') } }] };
  const it = await created({ ...role(), kind: 'ClusterRole', aggregationRule });
  await it.edit({ rules: [rule('pods', 'get')] }, 'clusterrole-aggregation-controller');
  expect(await it.recheck()).toMatchObject({ kind: 'unchanged', requests: [] });
});

test('an injected CA bundle stays, and a certificate in the manifest can be rotated', async () => {
  const certificate = (text: string) => btoa(`-----BEGIN CERTIFICATE-----\n${text}`);
  const configuration = (caBundle?: string) => ({
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'ValidatingWebhookConfiguration',
    webhooks: [
      {
        name: 'idle.example.com',
        admissionReviewVersions: ['v1'],
        sideEffects: 'None',
        clientConfig: { url: 'https://127.0.0.1:1/', caBundle: caBundle ?? null },
      },
    ],
  });
  const it = await created(configuration('Cg=='));
  const stored = async () => (await it.get()).webhooks[0].clientConfig.caBundle;
  await it.edit(
    [{ op: 'replace', path: '/webhooks/0/clientConfig/caBundle', value: certificate('injected') }],
    'cainjector',
  );
  expect(await it.recheck()).toEqual(QUIET);
  await it.apply(configuration());
  expect(await stored()).toBe(certificate('injected'));
  await it.apply(configuration(certificate('ours')));
  expect(await stored()).toBe(certificate('ours'));
});

test('an ignored image is kept while a variable is added beside it', async () => {
  const it = await created(deployment());
  await it.edit([{ op: 'replace', path: `${CONTAINER}/image`, value: 'web:9' }]);
  const ignore = ['Deployment:spec.template.spec.containers[name=web].image', 'Deployment/other:spec'];
  await it.apply(deployment({ container: { env: env('NEW') } }), { ignore });
  expect(containerOf(await it.get())).toMatchObject({ image: 'web:9', env: env('NEW') });
});

test('an ignored key is not brought back with its map, and an ignored element of an atomic list stays', async () => {
  const tolerations = [{ key: 'ours', operator: 'Exists' }];
  const it = await created(deployment({ metadata: { annotations: { 'a.b/c': '1' } }, pod: { tolerations } }));
  await it.edit([
    { op: 'remove', path: '/metadata/annotations' },
    { op: 'add', path: '/spec/template/spec/tolerations/0', value: { key: 'spot', operator: 'Exists' } },
  ]);
  const ignore = ['*:metadata.annotations["a.b/c"]', 'deployment:spec.template.spec.tolerations[key=spot]'];
  expect(await it.recheck({ ignore })).toEqual(QUIET);
  expect((await it.again({ ignore })).yielded).toHaveLength(2);
  expect((await it.again()).fields).toHaveLength(2);
});

test('a Job removed by its TTL runs again only for a new manifest, and one with no TTL comes back', async () => {
  const [expiring, plain] = [await created(job('run:1', { ttlSecondsAfterFinished: 0 })), await created(job('run:1'))];
  for (const it of [expiring, plain]) await it.cluster.ok('DELETE', `${it.path}?propagationPolicy=Background`);
  expect(await expiring.recheck()).toEqual({ kind: 'finished', requests: [], stores: false });
  expect((await expiring.apply(job('run:2', { ttlSecondsAfterFinished: 0 }))).kind).toBe('created');
  expect(await plain.again()).toMatchObject({ kind: 'created', cause: 'drift' });
});

test('adoption from kubectl apply removes what was dropped and its annotation, and nothing else', async () => {
  const it = await subject(configMap({}));
  await it.kubectlApply(configMap({ a: '1', b: '2' }));
  await it.edit({ data: { theirs: '3' } });
  await it.apply(configMap({ a: '1' }));
  const live = await it.get();
  expect([live.data, live.metadata.annotations]).toEqual([{ a: '1', theirs: '3' }, undefined]);
  expect(it.lastApplied?.uid).toBe(live.metadata.uid);
});

test('adoption restarts nothing', async () => {
  const manifest = deployment({ container: { resources: { limits: { cpu: 0.5 } } } });
  const it = await subject(manifest);
  await it.kubectlApply(manifest);
  const { spec } = await it.get();
  await it.apply(manifest);
  expect((await it.get()).spec).toEqual(spec);
  expect(await it.recheck()).toEqual(QUIET);
});

test.each([
  ['Helm', { annotations: { 'meta.helm.sh/release-name': 'web' } }],
  ['Argo CD', { annotations: { 'argocd.argoproj.io/tracking-id': 'web' } }],
  ['Flux', { labels: { 'kustomize.toolkit.fluxcd.io/name': 'web' } }],
])('an object of %s is taken only by force, even before history has seen it', async (tool, metadata) => {
  const it = await subject(configMap({}));
  const live = await it.recorded();
  await it.kubectlApply(configMap({ a: 'theirs' }, metadata), '--server-side');
  expect(await it.apply(configMap({ a: 'ours' }), { recorded: live })).toMatchObject({ kind: 'refused', tool });
  expect([(await it.get()).data.a, it.lastApplied?.uid]).toEqual(['theirs', undefined]);
  expect((await it.again({ takeOver: true })).kind).toBe('patched');
  expect(await it.recheck()).toEqual(QUIET);
});

test('an object that is paused or being deleted is not written', async () => {
  const it = await created(configMap({ a: '1' }, { finalizers: ['example.com/hold'] }));
  await it.edit({ data: { a: '2' }, metadata: { annotations: { 'tidemark.dev/paused': 'true' } } });
  expect(await it.recheck()).toMatchObject({ kind: 'paused', requests: [] });
  await it.cluster.ok('DELETE', it.path);
  expect(await it.recheck()).toMatchObject({ kind: 'terminating', requests: [] });
});
