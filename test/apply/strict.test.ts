import { expect, test } from 'vitest';
import { describeDrift } from '../../lib/apply/compare.ts';
import { parseRedactedPath } from '../../lib/kube/redaction-rules.ts';
import { Redactor } from '../../lib/kube/redactor.ts';
import { configMap, containerOf, deployment, env, names, secret, service } from './manifests.ts';
import { created, QUIET, subject, type Loose } from './subject.ts';

const STRICT = { strict: { keptKeys: ['helm.sh/resource-policy'] } };
const POD = '/spec/template/spec';
const add = (path: string, value: unknown) => ({ op: 'add', path, value });
const PROBE = { httpGet: { port: 80 } };

type Subject = Awaited<ReturnType<typeof subject>>;
const serverSide = (it: Subject, manager: string, manifest: Loose) =>
  it.cluster.ok(
    'PATCH',
    `${it.path}?fieldManager=${manager}`,
    { ...manifest, metadata: { ...manifest.metadata, name: it.name } },
    { 'content-type': 'application/apply-patch+yaml' },
  );

test('what people added goes in one guarded patch, as a repair, and a dry run shows the same', async () => {
  const it = await created(deployment({ container: { env: env('A') } }));
  const original = await it.get();
  await it.edit([
    add('/metadata/labels', { debug: 'yes' }),
    add(`${POD}/containers/0/env/0`, { name: 'DEBUG', value: '1' }),
    add(`${POD}/containers/0/livenessProbe`, PROBE),
    add(`${POD}/containers/0/resources`, { limits: { cpu: '1' } }),
    add(`${POD}/containers/-`, { name: 'shell', image: 'busybox:1' }),
    add(`${POD}/tolerations`, [{ operator: 'Exists' }]),
    add('/spec/strategy/rollingUpdate/maxSurge', 3),
  ]);
  expect((await it.again()).kind).toBe('unchanged');

  const shown = await it.again({ ...STRICT, mode: 'dry-run' });
  expect(shown).toMatchObject({ kind: 'would-patch', extra: [] });
  const repair = await it.again(STRICT);
  expect(repair).toMatchObject({ kind: 'patched', cause: 'drift', patch: shown.patch, extra: [] });
  expect(repair.fields).toContain('spec.template.spec.containers[name=web].env[name=DEBUG]');
  expect(it.methods()).toEqual(['PATCH']);
  const removed = repair.patch.filter(({ op }: Loose) => op === 'remove');
  expect(repair.patch.filter(({ op }: Loose) => op !== 'test')).toEqual(removed);
  for (const { path } of removed) expect(repair.patch).toContainEqual(expect.objectContaining({ op: 'test', path }));
  const live = await it.get();
  expect([live.spec, live.metadata.labels]).toEqual([original.spec, undefined]);
  expect(await it.recheck(STRICT)).toEqual(QUIET);
});

test('what others own stays, and so do restarts, scales, marks, finalizers and ignored paths', async () => {
  const it = await created(deployment());
  await it.edit([add(`${POD}/containers/-`, { name: 'proxy', image: 'proxy:1' })], 'injector');
  await it.edit([add(`${POD}/containers/1/image`, 'proxy:2')]);
  await it.edit([add(`${POD}/containers/0/env`, env('MINE', 'MIXED', 'IGNORED'))], 'kubectl-set');
  await it.edit([add(`${POD}/containers/0/env/1/value`, 'theirs')], 'operator');
  await it.edit({ metadata: { annotations: { lease: '1' } } }, 'operator');
  await it.edit({ metadata: { annotations: { script: '1' } } }, 'curl');
  await it.edit({ metadata: { annotations: { 'tidemark.dev/last-sync': '1' } } }, 'tidemark-stamp');
  const annotations = { note: '1', ignored: '1', 'tidemark.dev/paused': 'false', 'helm.sh/resource-policy': 'keep' };
  await it.edit({ metadata: { annotations, labels: { shared: '1' }, finalizers: ['example.com/hold'] } });
  await serverSide(it, 'operator', {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { labels: { shared: '1' } },
  });
  const restart = { 'kubectl.kubernetes.io/restartedAt': '2026-01-01T00:00:00Z' };
  await it.edit({ spec: { template: { metadata: { annotations: restart } } } }, 'kubectl-rollout');
  await it.scale(5, 'kubectl');
  const before = await it.get();

  const ignore = ['*:metadata.annotations.ignored', '*:spec.template.spec.containers[*].env[name=IGNORED].value'];
  expect((await it.again({ ...STRICT, ignore })).fields.sort()).toEqual([
    'metadata.annotations.note',
    'spec.template.spec.containers[name=web].env[name=MINE]',
  ]);
  delete before.metadata.annotations.note;
  containerOf(before).env.shift();
  const { annotations: left, labels, finalizers } = before.metadata;
  const live = await it.get();
  expect(live.spec).toEqual(before.spec);
  expect(live.metadata).toMatchObject({ annotations: left, labels, finalizers });
  expect(await it.recheck({ ...STRICT, ignore })).toEqual(QUIET);
});

test('a field that a webhook added has no owner, and stays beside a hand edit', async () => {
  const it = await created(deployment({ pod: { securityContext: { fsGroup: 7 } } }));
  const disown = '/metadata/managedFields/0/fieldsV1/f:spec/f:template/f:spec/f:securityContext';
  await it.edit([{ op: 'remove', path: disown }]);
  await it.edit([add(`${POD}/securityContext/runAsUser`, 1)]);
  await it.apply(deployment(), { ...STRICT, lastApplied: {} });
  expect((await it.get()).spec.template.spec.securityContext).toEqual({ fsGroup: 7 });
});

test('a struct from a server-side apply goes with the defaults that nobody owns', async () => {
  const it = await created(deployment());
  await serverSide(it, 'kubectl', deployment({ container: { livenessProbe: PROBE } }));
  expect((await it.again(STRICT)).kind).toBe('patched');
  expect(containerOf(await it.get()).livenessProbe).toBeUndefined();
});

test("a predecessor's defaults stay, and what it is known to have chosen goes", async () => {
  const it = await subject(deployment());
  await it.kubectlApply(deployment());
  const original = await it.get();
  const observing = { ...STRICT, mode: 'dry-run', observe: true } as const;
  expect((await it.again(observing)).kind).toBe('unchanged');
  await it.edit([add(`${POD}/containers/0/env`, env('EARLY'))], 'kubectl-set');
  expect((await it.again(observing)).fields).toEqual(['spec.template.spec.containers[name=web].env[name=EARLY]']);
  await it.again(STRICT);
  expect((await it.get()).spec).toEqual(original.spec);

  await it.kubectlApply(deployment({ container: { livenessProbe: PROBE }, pod: { hostPID: true } }));
  expect(await it.again(STRICT)).toMatchObject({ kind: 'patched', cause: 'drift' });
  const live = await it.get();
  expect([live.spec, live.metadata.annotations]).toEqual([original.spec, undefined]);
  expect(await it.recheck(STRICT)).toEqual(QUIET);
});

test("a person's key in an atomic map goes, although it was there at adoption", async () => {
  const it = await subject(service({ selector: { app: 'web' } }));
  const first = { ...service({ selector: { app: 'web', track: 'old' } }), metadata: { name: it.name } };
  await it.cluster.ok('POST', `/api/v1/namespaces/${it.namespace}/services?fieldManager=kubectl-create`, first);
  expect((await it.again()).kind).toBe('unchanged');
  expect((await it.again(STRICT)).fields).toEqual(['spec.selector.track']);
  expect((await it.get()).spec.selector).toEqual({ app: 'web' });
});

test('a default that a person owns costs one patch, and no more', async () => {
  const it = await created(deployment());
  for (const limit of [5, 10]) await it.edit({ spec: { revisionHistoryLimit: limit } });
  expect((await it.again(STRICT)).kind).toBe('unchanged');
  expect(await it.recheck(STRICT)).toEqual(QUIET);
});

test("a Secret's added keys go unseen, although it was known to be in sync", async () => {
  const it = await created(secret({ a: '1' }));
  await it.edit({ stringData: { b: 'hunter2' } });
  await serverSide(it, 'kubectl', secret({ c: 'hunter2' }));
  await it.edit({ stringData: { token: 'theirs' } }, 'operator');
  await it.again();
  expect(await it.recheck()).toEqual(QUIET);
  const repair = await it.again(STRICT);
  expect(repair.fields).toEqual(['data.b', 'data.c']);
  expect(JSON.stringify([repair, it.lastApplied])).not.toMatch(new RegExp(`hunter2|${btoa('hunter2')}`));
  expect(Object.keys((await it.get()).data)).toEqual(['a', 'token']);
  expect(await it.recheck(STRICT)).toEqual(QUIET);
});

test('a stale copy removes neither the wrong element nor what a controller has set since', async () => {
  const it = await created(deployment({ container: { env: env('A') } }));
  await it.edit([add(`${POD}/containers/0/env/0`, env('HAND')[0]), add('/metadata/labels', { x: 'hand' })]);
  const recorded = await it.recorded();
  await it.edit([add(`${POD}/containers/0/env/0`, env('THEIRS')[0]), add('/metadata/labels/x', 'theirs')], 'operator');
  await it.again({ ...STRICT, recorded });
  const live = await it.get();
  expect([names(containerOf(live).env), live.metadata.labels]).toEqual([['THEIRS', 'A'], { x: 'theirs' }]);
});

test('what cannot be removed fails the object, holds up nothing else, and recreates nothing', async () => {
  const it = await created(configMap({ a: '1' }));
  await it.edit({ immutable: true, data: { b: '2' }, metadata: { labels: { x: '1' } } });
  const options = { ...STRICT, recreate: { consent: [], askedAt: Date.now(), inspect: async () => ({}) } };
  const shortfall = expect.stringMatching(/^--strict cannot remove data.b, immutable .*immutable/);
  expect(await it.again(options)).toMatchObject({ kind: 'patched', fields: ['metadata.labels.x'], shortfall });
  const failure = await it.again(options);
  expect(failure).toMatchObject({ kind: 'failed', message: shortfall });
  expect(it.methods()).toEqual(['PATCH']);
  expect(await it.recheck(options)).toEqual({ kind: 'failed', requests: [], stores: false });
  await it.again({ ...options, now: failure.retryAt });
  expect(it.lastApplied?.failure?.count).toBe(2);
});

test("a controller's field does not give way to a removal, as it would to the manifest", async () => {
  const it = await created(deployment({ container: { volumeMounts: [] } }));
  await it.edit([add(`${POD}/volumes`, [{ name: 'scratch', emptyDir: {} }])]);
  await it.edit([add(`${POD}/containers/0/volumeMounts`, [{ name: 'scratch', mountPath: '/s' }])], 'operator');
  expect((await it.again(STRICT)).kind).toBe('failed');
  expect(names(containerOf(await it.get()).volumeMounts)).toEqual(['scratch']);

  const other = await created(deployment());
  await other.edit({ metadata: { labels: { x: '1' } } });
  const { fields, shortfall } = await other.apply(deployment({ spec: { strategy: { type: 'Recreate' } } }), STRICT);
  expect([fields.includes('metadata.labels.x'), shortfall]).toEqual([true, undefined]);
});

test('a long list key is redacted before its path is cut', async () => {
  const [wanted, added] = ['W', 'A'].map((letter) => `CANARY${letter.repeat(500)}`);
  const path = parseRedactedPath('spec.template.spec.containers[*].env[*].name');
  const ruled = () => ({ redactor: new Redactor([path], () => 'redacted:hidden') });
  const it = await created(deployment({ container: { env: env(wanted) } }));
  await it.edit([add(`${POD}/containers/0/env/0/value`, 'drifted'), add(`${POD}/containers/0/env/-`, { name: added })]);
  const drift = await describeDrift({ ...it.input, ...ruled(), recorded: await it.recorded() });
  const { fields, extra } = await it.again(ruled());
  const body = Buffer.from('{"kind":"Status","code":403,"message":"no"}');
  it.onRequest = async ({ method }, send) => (method === 'PATCH' ? { status: 403, headers: {}, body } : send());
  const { message } = await it.again({ ...STRICT, ...ruled() });
  for (const text of [drift, fields[0], extra[0].path, message]) expect.soft(text).toContain('env[name=(hidden)]');
});
