import { randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { sharedCluster } from '../support/cluster.ts';
import { atLeast, serverVersion } from '../support/server-version.ts';
import { configMap, CONTAINER, containerOf, deployment, env, job, names, role, rule, secret } from './manifests.ts';
import { created, QUIET, subject, unique, type Loose } from './subject.ts';

test('one port number with two protocols is two elements', async () => {
  const [udp, tcp] = [{ containerPort: 5353, protocol: 'UDP' }, { containerPort: 5353 }];
  const it = await created(deployment({ container: { ports: [udp] } }));
  const protocols = async () => containerOf(await it.get()).ports.map(({ protocol }: Loose) => protocol);
  await it.apply(deployment({ container: { ports: [udp, tcp] } }));
  expect(await protocols()).toEqual(['UDP', 'TCP']);
  await it.apply(deployment({ container: { ports: [udp] } }));
  expect(await protocols()).toEqual(['UDP']);
});

test('a variable listed twice and then once is there once, beside those of others', async () => {
  const [first, second] = ['a', 'b'].map((value) => ({ name: 'MODE', value }));
  const it = await created(deployment({ container: { env: [first, second] } }));
  expect(await it.recheck()).toEqual(QUIET);
  await it.edit([{ op: 'add', path: `${CONTAINER}/env/-`, value: env('THEIRS')[0] }]);
  await it.apply(deployment({ container: { env: [second] } }));
  expect(containerOf(await it.get()).env).toEqual([second, ...env('THEIRS')]);
});

test('a key dropped from stringData is deleted', async () => {
  const it = await created(secret({ a: '1', b: '2' }));
  await it.apply(secret({ a: '1' }));
  expect((await it.get()).data).toEqual({ a: btoa('1') });
});

test('Recreate takes the defaulted rollingUpdate away in the same patch', async () => {
  const it = await created(deployment());
  const { uid } = (await it.get()).metadata;
  await it.apply(deployment({ spec: { strategy: { type: 'Recreate' } } }));
  const live = await it.get();
  expect(live.spec.strategy).toEqual({ type: 'Recreate' });
  expect(live.metadata).toMatchObject({ uid, generation: 2 });
});

const daemonSet = (app: string): Loose => {
  const { spec } = deployment();
  spec.selector = { matchLabels: { app } };
  spec.template.metadata = { labels: { app } };
  return { apiVersion: 'apps/v1', kind: 'DaemonSet', spec };
};

test.each([
  ['spec.template', job('run:1'), job('run:2'), { active: 1 }],
  ['spec.selector', daemonSet('a'), daemonSet('b'), { numberReady: 1 }],
])('a change to the immutable %s fails once, naming the field', async (field, before, after, status) => {
  const it = await created(before);
  const failure = await it.apply(after);
  expect(failure).toMatchObject({
    kind: 'failed',
    code: 422,
    message: expect.stringMatching(`^${field}: .*field is immutable`),
  });
  expect(failure.message.length).toBeLessThan(600);
  expect(it.methods()).toEqual(['PATCH']);
  await it.cluster.ok('PATCH', `${it.path}/status`, { status });
  expect(await it.recheck()).toEqual({ kind: 'failed', requests: [], stores: false });
  expect((await it.again({ now: failure.retryAt })).retryAt).toBeGreaterThan(failure.retryAt);
  expect(it.methods()).toEqual(['PATCH']);
  await it.cluster.ok('DELETE', `${it.path}?propagationPolicy=Background`);
  expect((await it.again()).kind).toBe('created');
});

test('a misspelled field fails, on create and on patch', async () => {
  const misspelled = deployment({ spec: { replica: 2 } });
  const it = await subject(misspelled);
  const failure = { kind: 'failed', message: 'unknown field "spec.replica"' };
  expect(await it.apply(misspelled)).toMatchObject(failure);
  await it.apply(deployment());
  expect(await it.apply(misspelled)).toMatchObject(failure);
});

test('the fields of a refused manifest are not removed later', async () => {
  const it = await created(configMap({ a: '1' }));
  await it.edit({ data: { theirs: 'x' } });
  expect((await it.apply(configMap({ a: '1', theirs: 'y', 'bad key': '' }))).kind).toBe('failed');
  await it.apply(configMap({ a: '1' }));
  expect((await it.get()).data).toEqual({ a: '1', theirs: 'x' });
});

test('a Secret of 1 MB of random bytes is created, changed and pruned of a key, with a small record', async () => {
  const random = () => randomBytes(1_000_000).toString('base64');
  const manifest = (data: Loose) => ({ apiVersion: 'v1', kind: 'Secret', data });
  const it = await created(manifest({ big: random(), small: btoa('x') }));
  const big = random();
  expect((await it.apply(manifest({ big }))).kind).toBe('patched');
  const live = await it.get();
  expect(Object.keys(live.data)).toEqual(['big']);
  expect(live.data.big === big).toBe(true);
  expect(live.metadata.annotations).toBeUndefined();
  expect(JSON.stringify(it.lastApplied).length).toBeLessThan(1000);
});

test.each([
  [5001, 'PATCH'],
  [10_001, 'PUT'],
])('%i keys change in one %s', async (count, method) => {
  const data = (value: string) => Object.fromEntries(Array.from({ length: count }, (_, index) => [`k${index}`, value]));
  const it = await created(configMap(data('a')));
  await it.edit({ data: { theirs: 'x' } });
  expect((await it.apply(configMap(data('b')))).kind).toBe('patched');
  expect(it.methods()).toEqual([method]);
  expect((await it.get()).data).toEqual({ ...data('b'), theirs: 'x' });
});

test('one edit in 600 KB of HTML is applied', async () => {
  const page = '<b>&</b>'.repeat(75_000);
  const it = await created(configMap({ page }));
  await it.apply(configMap({ page: `${page}!` }));
  expect(it.methods()).toEqual(['PATCH']);
  expect((await it.get()).data.page === `${page}!`).toBe(true);
});

test('awkward keys, values and names are repaired with one guarded patch', async () => {
  // A guard is compared as text, and before 1.30 the server writes a backspace as \u0008. There it costs a second patch.
  const backspace = atLeast(await serverVersion(await sharedCluster()), '1.30') ? '\\b' : '';
  const data = JSON.parse(`{"__proto__":"p","constructor":"c","0":"z","-":"d","text":"<a> & é\\u2028${backspace}😀"}`);
  const it = await created(configMap(data, { annotations: { 'example.com/a': 'x' } }));
  const spoiled = Object.fromEntries(Object.entries(data).map(([key, value]) => [key, `${value as string}<`]));
  await it.edit({ data: spoiled, metadata: { annotations: { 'example.com/a': 'y' } } });
  expect((await it.again()).kind).toBe('patched');
  expect(it.methods()).toEqual(['PATCH']);
  expect(await it.get()).toMatchObject({ metadata: { annotations: { 'example.com/a': 'x' } } });
  expect(new Map(Object.entries((await it.get()).data))).toEqual(new Map(Object.entries(data)));

  const named = await created({ ...role(rule('pods', 'get')), metadata: { name: unique('System:Reader') } });
  await named.edit({ rules: [] });
  await named.again();
  expect((await named.get()).rules).toEqual([rule('pods', 'get')]);
});

test('a value that was once ours is repaired like any other', async () => {
  const image = (tag: number) => [{ op: 'replace', path: `${CONTAINER}/image`, value: `web:${tag}` }];
  const it = await created(deployment());
  await it.edit(image(2));
  expect((await it.apply(deployment({ container: { image: 'web:2' } }))).kind).toBe('unchanged');
  await it.edit(image(1));
  await it.again();
  expect(containerOf(await it.get()).image).toBe('web:2');
});

test('a field that is rolled back before its event arrives is gone', async () => {
  const it = await created(configMap({ a: '1' }));
  const live = await it.recorded();
  await it.apply(configMap({ a: '1', b: '2' }), { recorded: live });
  await it.apply(configMap({ a: '1' }), { recorded: live });
  expect(it.methods()).toEqual(['GET', 'PATCH']);
  expect((await it.get()).data).toEqual({ a: '1' });
});

test('init containers run in the order of the manifest', async () => {
  const withInit = (...all: string[]) =>
    deployment({ pod: { initContainers: all.map((name) => ({ name, image: name })) } });
  const it = await created(withInit('migrate'));
  const order = async () => names((await it.get()).spec.template.spec.initContainers);
  await it.edit([{ op: 'add', path: '/spec/template/spec/initContainers/0', value: { name: 'mesh', image: 'mesh' } }]);
  await it.apply(withInit('backup', 'migrate'));
  expect(await order()).toEqual(['mesh', 'backup', 'migrate']);
  await it.apply(withInit('migrate', 'backup'));
  expect(await order()).toEqual(['mesh', 'migrate', 'backup']);
});

test('a clash costs only the field that clashes', async () => {
  const it = await created(deployment());
  await it.edit([
    { op: 'replace', path: '/spec/replicas', value: 20 },
    { op: 'replace', path: '/spec/progressDeadlineSeconds', value: 30 },
    { op: 'replace', path: '/spec/revisionHistoryLimit', value: 3 },
    { op: 'add', path: `${CONTAINER}/env`, value: env('THEIRS') },
  ]);
  await it.apply(deployment({ spec: { minReadySeconds: 60 } }));
  const live = await it.get();
  expect(live.spec).toMatchObject({ minReadySeconds: 60, replicas: 20, revisionHistoryLimit: 3 });
  expect(containerOf(live).env).toEqual(env('THEIRS'));
});

test('an invalid manifest removes nothing, after a bounded search', async () => {
  const it = await created(deployment());
  const before = await it.edit({ spec: { revisionHistoryLimit: 3 } });
  expect(await it.apply(deployment({ spec: { minReadySeconds: -1 } }))).toMatchObject({
    kind: 'failed',
    message: expect.stringContaining('spec.minReadySeconds'),
  });
  expect(it.requests.length).toBeLessThanOrEqual(13);
  expect(await it.get()).toEqual(before);
});

test('dropping annotations, variables and a finalizer leaves those of others', async () => {
  const metadata = { annotations: { ours: '1' }, finalizers: ['example.com/ours'] };
  const it = await created(
    deployment({ metadata, container: { env: env('OURS'), securityContext: { runAsUser: 1 } } }),
  );
  await it.edit([
    { op: 'add', path: '/metadata/annotations/theirs', value: '2' },
    { op: 'add', path: '/metadata/finalizers/0', value: 'example.com/theirs' },
    { op: 'add', path: `${CONTAINER}/env/0`, value: env('THEIRS')[0] },
    { op: 'add', path: `${CONTAINER}/securityContext/runAsGroup`, value: 2 },
  ]);
  await it.apply(deployment());
  const live = await it.get();
  expect([live.metadata.annotations, live.metadata.finalizers]).toEqual([{ theirs: '2' }, ['example.com/theirs']]);
  expect([containerOf(live).env, containerOf(live).securityContext]).toEqual([env('THEIRS'), { runAsGroup: 2 }]);
});

test.each(['Tidemark', 'kubectl'])('a dropped probe that %s created goes whole, with its defaults', async (creator) => {
  const probed = deployment({ container: { livenessProbe: { httpGet: { port: 80 } } } });
  const it = await subject(probed);
  if (creator === 'kubectl') await it.kubectlApply(probed);
  await it.apply(probed);
  await it.apply(deployment());
  expect(it.methods()).toEqual(['PATCH']);
  expect(containerOf(await it.get()).livenessProbe).toBeUndefined();
});

test('a dry run shows the patch, and neither writes nor counts as applied', async () => {
  const it = await created(configMap({ a: '1', b: '2' }));
  const before = await it.get();
  expect(await it.apply(configMap({ a: '9' }), { mode: 'dry-run' })).toMatchObject({
    kind: 'would-patch',
    fields: ['data.a', 'data.b'],
    before: { data: { a: '1', b: '2' } },
    after: { data: { a: '9' } },
  });
  expect([await it.get(), it.intents]).toEqual([before, 0]);
  await it.again();
  expect((await it.get()).data).toEqual({ a: '9' });
});

test('in a missing namespace a dry run would create, and a write fails until it is there', async () => {
  const manifest = configMap({ a: '1' }, { namespace: unique('later') });
  const it = await subject(manifest);
  expect(await it.apply(manifest, { mode: 'dry-run' })).toMatchObject({
    kind: 'would-create',
    after: { data: { a: '1' } },
  });
  expect(it.lastApplied).toBeUndefined();
  const failure = await it.again();
  expect(failure).toMatchObject({ kind: 'failed', code: 404, message: `the namespace ${it.namespace} does not exist` });
  await it.cluster.ok('POST', '/api/v1/namespaces', { metadata: { name: it.namespace } });
  expect((await it.again({ now: failure.retryAt })).kind).toBe('created');
});
