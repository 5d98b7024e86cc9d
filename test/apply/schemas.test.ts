import { expect, test } from 'vitest';
import { publishedSchema } from '../../lib/apply/schemas.ts';
import { eventually } from '../support/eventually.ts';
import { configMap, customKind, deployment, FREE_FORM, job, secret } from './manifests.ts';
import { created, define, QUIET, subject, type Loose } from './subject.ts';
import { serveReviews } from './webhook.ts';

const text = { type: 'string' };
const struct = (properties: Loose, rest = {}) => ({ type: 'object', properties, ...rest });

async function published(it: Loose, holds: (spec: Loose) => unknown) {
  const [group, version] = it.manifest.apiVersion.split('/');
  const resource: Loose = { group, version, kind: 'Widget' };
  await eventually(async () => {
    expect(holds((await publishedSchema(it.cluster.client, resource, 'write'))?.fields?.get('spec'))).toBeTruthy();
  });
}

test('what was applied under one schema is removed under the next', async () => {
  const list = (...keys: string[]) => ({
    type: 'array',
    items: struct({ name: text, role: text }, { required: ['name', 'role'] }),
    ...(keys.length > 0 ? { 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': keys } : {}),
  });
  const tags = (type: string) => ({ type: 'array', items: text, 'x-kubernetes-list-type': type });
  const { definition, widget, group } = customKind(
    struct({ users: list(), admins: list('name'), tags: tags('atomic') }),
  );
  const crd = await define(definition);
  const people = (...all: string[]) => all.map((name) => ({ name, role: 'r' }));
  const all = (...names: string[]) => ({ users: people(...names), admins: people(...names), tags: names });
  const it = await subject(widget(all('a', 'b')));
  await published(it, Boolean);
  await it.again();
  const next = struct({ users: list('name'), admins: list('name', 'role'), tags: tags('set') });
  await crd.apply(customKind(next, group).definition);
  await published(it, (spec) => spec.fields.get('users').keys);
  await it.edit({ spec: all('a', 'b', 'theirs') }, 'operator');
  await it.apply(widget(all('a')));
  expect((await it.get()).spec).toEqual(all('a', 'theirs'));
  expect(await it.recheck()).toEqual(QUIET);
});

test('a field that was applied under its name in another version is listed', async () => {
  const clientConfig = await serveReviews(({ objects, desiredAPIVersion }) => ({
    result: { status: 'Success' },
    convertedObjects: objects.map(({ spec: { debug, verbose, ...spec }, ...object }: Loose) => ({
      ...object,
      apiVersion: desiredAPIVersion,
      spec: { ...spec, [desiredAPIVersion.endsWith('/v1') ? 'verbose' : 'debug']: debug ?? verbose },
    })),
  }));
  const { definition, widget, group } = customKind(struct({ size: text, verbose: text }));
  const [beta] = customKind(struct({ size: text, debug: text })).definition.spec.versions;
  definition.spec.versions.push({ ...beta, name: 'v1beta1', storage: false });
  definition.spec.conversion = { strategy: 'Webhook', webhook: { conversionReviewVersions: ['v1'], clientConfig } };
  await define(definition);
  const old = await created({ ...widget({ size: 's', debug: 'yes' }), apiVersion: `${group}/v1beta1` });
  const it = await subject({ ...widget({}), metadata: { name: old.name, namespace: old.namespace } });
  it.lastApplied = old.lastApplied;
  for (const size of ['s', 'm']) {
    expect((await it.apply(widget({ size }))).extra).toEqual([{ path: 'spec.verbose', manager: 'tidemark' }]);
  }
  await it.cluster.ok('DELETE', it.path);
});

test('an object that history holds in another version gets no request while it stays the same', async () => {
  const scaleTargetRef = { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' };
  const spec = { scaleTargetRef, maxReplicas: 3, targetCPUUtilizationPercentage: 50 };
  const it = await created({ apiVersion: 'autoscaling/v1', kind: 'HorizontalPodAutoscaler', spec });
  const look = async () => {
    const object = await it.cluster.ok('GET', it.path.replace('/v1/', '/v2/'));
    return it.recheck({ recorded: { kind: 'found', object, version: object.metadata.resourceVersion } });
  };
  await look();
  expect(await look()).toEqual(QUIET);
  await it.cluster.ok('PATCH', `${it.path}/status`, { status: { currentReplicas: 2, desiredReplicas: 2 } });
  expect(await look()).toEqual(QUIET);
  await it.edit({ spec: { targetCPUUtilizationPercentage: 90 } });
  expect((await look()).kind).toBe('patched');
  expect(await look()).toEqual(QUIET);
});

/** What each manifest in turn makes of an object, and of a twin that gets it by server-side apply. */
async function besideServerSide(...manifests: Loose[]) {
  const [it, twin] = [await subject(manifests[0]), await subject(manifests[0])];
  const content = async (one: Loose) => {
    const { spec, data, metadata } = await one.get();
    return { spec, data, labels: metadata.labels };
  };
  const [ours, theirs] = [[] as Loose[], [] as Loose[]];
  for (const manifest of manifests) {
    await it.apply(manifest);
    await twin.kubectlApply(manifest, '--server-side');
    ours.push(await content(it));
    theirs.push(await content(twin));
    expect(await it.recheck({ asked: true })).toEqual(QUIET);
  }
  return { ours, theirs };
}

test('a null in a custom resource is stored as server-side apply stores it', async () => {
  const { definition, widget } = customKind(struct({ values: FREE_FORM, maybe: { ...text, nullable: true } }));
  await define(definition);
  await published({ manifest: widget({}), cluster: (await subject(widget({}))).cluster }, Boolean);
  const nulls = widget({ values: { limits: { cpu: null, memory: 1 }, list: [{ a: null, b: 1 }] }, maybe: null });
  const values = widget({ values: { limits: { cpu: 1, memory: 1 }, list: [{ a: 1, b: 1 }] }, maybe: 'x' });
  const dropped = widget({ values: { limits: { memory: 1 }, list: [{ b: 1 }] } });
  const { ours, theirs } = await besideServerSide(nulls, values, nulls, dropped);
  expect(ours).toEqual(theirs);
});

const blank = configMap({ a: null, b: '1' }, { labels: { l: null } });

test.each([
  ['a ConfigMap', [blank, configMap({ a: '1', b: '1' }), blank, configMap({ b: '1' })]],
  ['a Secret', [secret({ a: null }, { data: { b: null, c: 'eA==' } })]],
  ['a Deployment', [deployment({ container: { resources: null }, spec: { replicas: null } })]],
])('a null in %s is stored as server-side apply stores it', async (_, manifests) => {
  const { ours, theirs } = await besideServerSide(...manifests);
  expect(ours).toEqual(theirs);
});

test('an object whose nulls the first release dropped gets them at the next apply, and not before', async () => {
  const it = await created(configMap({ b: '1' }));
  it.lastApplied = { ...it.lastApplied, nulls: undefined };
  it.manifest = configMap({ a: null, b: '1' });
  for (let look = 0; look < 2; look++) expect(await it.recheck()).toMatchObject({ kind: 'unchanged', requests: [] });
  await it.again({ asked: true });
  expect((await it.get()).data).toEqual({ a: '', b: '1' });

  const expiring = await created(job('run:1', { ttlSecondsAfterFinished: 0 }));
  await expiring.cluster.ok('DELETE', `${expiring.path}?propagationPolicy=Background`);
  expiring.lastApplied = { ...expiring.lastApplied, nulls: undefined };
  const exported = job('run:1', { ttlSecondsAfterFinished: 0, parallelism: null });
  expect((await expiring.apply(exported, { asked: true })).kind).toBe('finished');
});
