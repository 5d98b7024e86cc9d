// One ordered reconciler, and failures that do not spread.
import { describe, expect, it, vi } from 'vitest';
import { HOUR } from '../../lib/common/time.ts';
import { discoverVersion } from '../../lib/kube/discovery.ts';
import { Keyring } from '../../lib/store/keyring.ts';
import { queueChanged } from '../../lib/work/reconcile.ts';
import { reconcile } from '../../lib/workers/reconcile.ts';
import { configMap, deployment, namespaceNamed, secret } from './samples.ts';
import { cluster, configMaps, liveNames, namespace, rig, useRig, writes } from './setup.ts';

useRig();

const web = () => `/apis/apps/v1/namespaces/${namespace}/deployments/web`;
const imageOfWeb = async () => (await cluster.ok('GET', web())).spec.template.spec.containers[0].image;
const release = (n: number) => [deployment('web', `app:${n}`), configMap('settings', { release: String(n) })];
const statesOf = async (bundle: string) => (await rig.status(bundle)).objects.map(({ lastKnown }) => lastKnown);

/** The message that `ingest` would queue for this version of an object. */
async function eventFor({ apiVersion, kind, metadata }) {
  const resource = (await discoverVersion(cluster.client, apiVersion)).find((one) => one.kind === kind)!;
  const key = [metadata.namespace, metadata.name].filter(Boolean).join('/');
  await queueChanged(rig.services, 'one', resource, [{ key, version: metadata.resourceVersion }]);
  return rig.queue.pop()!;
}

/** As another worker would. */
async function rewriteRecord(kind: string) {
  const record = (await rig.items()).find(({ sk }) => String(sk).startsWith(`${kind}#`))!;
  await rig.services.table.put({ ...record, serial: crypto.randomUUID() } as never);
}

describe('a watch event that races a revision', () => {
  it('does not write the Deployment before its ConfigMap', async () => {
    await rig.apply('app', release(1), { namespace });
    const event = await eventFor(await cluster.ok('PATCH', web(), { spec: { replicas: 3 } }));
    await rig.commit('app', release(2), { namespace });
    const sent = writes().length;
    await rig.work(event);
    await rig.drain();
    const written = writes().map(({ path }) => path.split('?')[0]!.split('/').at(-1));
    expect(written.slice(sent)).toEqual(['settings', 'web']);
  });

  it('gets the revision written even if the message for that was lost', async () => {
    await rig.apply('app', release(1), { namespace });
    await rig.commit('app', release(2), { namespace });
    rig.queue.length = 0;
    await rig.work(await eventFor(await cluster.ok('GET', web())));
    await rig.drain();
    expect(await imageOfWeb()).toBe('app:2');
  });

  it("does not take the new revision's write for drift", async () => {
    await rig.apply('app', release(1), { namespace });
    const event = await eventFor(await cluster.ok('PATCH', web(), { spec: { replicas: 3 } }));
    // With the monotonic clock still, the repair does not read the revision again: only the record can stop it.
    const clock = vi.spyOn(performance, 'now').mockReturnValue(performance.now());
    const isRead = ({ method, path }) => method === 'GET' && path === web();
    rig.proxy.inject(isRead, { before: () => rig.apply('app', release(2), { namespace }) }, 1);
    await rig.work(event).finally(() => clock.mockRestore());
    expect(await imageOfWeb()).toBe('app:2');
  });

  it('does not make the ordered pass skip the object whose record it wrote', async () => {
    await rig.apply('app', release(1), { namespace });
    await rig.commit('app', release(2), { namespace });
    rig.proxy.inject(
      ({ method, path }) => method === 'GET' && path === web(),
      { before: () => rewriteRecord('apps/Deployment') },
      1,
    );
    await rig.work(rig.queue.shift()!);
    expect(await imageOfWeb()).toBe('app:2');
  });
});

it('finishes a check while repairs keep changing the record of an object that has its revision', async () => {
  await rig.apply('app', release(1), { namespace });
  const settings = `${configMaps()}/settings`;
  await Promise.all([cluster.ok('DELETE', settings), cluster.ok('DELETE', web())]);
  rig.proxy.inject(({ path }) => path === settings, { before: () => rewriteRecord('ConfigMap') });
  await rig.sync();
  expect(await rig.status('app')).toMatchObject({ blocked: false, finished: true });
  expect(await imageOfWeb()).toBe('app:1');
});

it('skips a check that another process has covered, unless that one had a wrong clock', async () => {
  await rig.apply('app', [configMap('a')], { namespace });
  await cluster.ok('DELETE', `${configMaps()}/a`);
  const elsewhere = (dueAt: number) =>
    reconcile({ ...rig.services }, { type: 'check', cluster: 'one', bundle: 'app', dueAt }, Infinity);
  await elsewhere(rig.services.now() - HOUR);
  expect(await liveNames()).toEqual([]);
  rig.clock.ahead = -HOUR;
  await elsewhere(rig.services.now());
  expect(await liveNames()).toEqual(['a']);
});

it('puts back what went with a Namespace as soon as that is back, in every bundle', async () => {
  const fresh = `${namespace}-new`;
  await rig.apply('base', [namespaceNamed(fresh)]);
  const gone = await cluster.ok('DELETE', `/api/v1/namespaces/${fresh}`);
  await cluster.ok('PUT', `/api/v1/namespaces/${fresh}/finalize`, { ...gone, spec: { finalizers: [] } });
  await rig.apply('app', [configMap('a')], { namespace: fresh });
  expect(await statesOf('app')).toEqual(['Failed']);
  await rig.work(await eventFor(gone));
  await rig.drain();
  expect(await statesOf('app')).toEqual(['InSync']);
});

describe("one object's failure", () => {
  it.each([
    ['times out', { silent: true }],
    ['is cut off', { cut: true }],
  ] as const)('holds up no later group when its request %s, and is not tried again at once', async (_, fault) => {
    await rig.commit('app', release(1), { namespace });
    const struck = rig.proxy.inject(({ method, path }) => method === 'POST' && path.includes('configmaps'), fault);
    // The clock stands still, so that no retry falls due. A deadline this near shortens the wait for an answer.
    const now = rig.services.now();
    rig.services.now = () => now;
    await rig.work(rig.queue.shift()!, 3000);
    await rig.drain();
    expect(await imageOfWeb()).toBe('app:1');
    expect(await rig.status('app')).toMatchObject({
      finished: true,
      blocked: false,
      objects: [{ lastKnown: 'InSync' }, { lastKnown: 'Failed', reason: expect.stringContaining('did not answer') }],
    });
    await rig.sync();
    expect(struck.hits).toBe(1);
  });

  it('is recorded, shown and acknowledged when its key is gone', async () => {
    await rig.apply('app', [secret('login', { password: 'hunter2' }), deployment('web', 'app:1')], { namespace });
    await cluster.ok('DELETE', web());
    rig.services.keyring = new Keyring(async () => []);
    await rig.sync();
    expect((await rig.status('app')).objects).toMatchObject([
      { lastKnown: 'Failed', reason: expect.stringContaining('the encryption key "k1" is gone') },
      { lastKnown: 'InSync' },
    ]);
    expect(await imageOfWeb()).toBe('app:1');
  });

  it("is the bundle's when its index is gone, and no other bundle's status is lost", async () => {
    await rig.apply('other', [configMap('b')], { namespace });
    await rig.commit('app', [configMap('a')], { namespace });
    const item = (await rig.items()).find(({ pk, sk }) => pk === 'bundles' && sk === 'app')!;
    const json = String(item['json']).replace(/"hash":"\w+"/, `"hash":"${'0'.repeat(32)}"`);
    await rig.services.table.put({ ...item, json } as never);
    await rig.drain();
    expect((await rig.call('GET', '/v1/bundles')).bundles).toMatchObject([
      { bundle: 'app', clusters: [{ state: 'Unknown', blocked: true, reason: expect.stringContaining('the blob') }] },
      { bundle: 'other', clusters: [{ finished: true }] },
    ]);
  });

  it('is not blamed for a table that is throttled: the message is tried again', async () => {
    await rig.commit('app', [configMap('a')], { namespace });
    const { table } = rig.services;
    const put = table.put.bind(table);
    const throttled = Object.assign(new Error('slow down'), {
      name: 'ThrottlingException',
      $metadata: { httpStatusCode: 400 },
    });
    let refusals = 1;
    vi.spyOn(table, 'put').mockImplementation((item, condition) =>
      item.pk === 'objects#one' && refusals-- > 0 ? Promise.reject(throttled) : put(item, condition),
    );
    await expect(rig.drain()).rejects.toBe(throttled);
    expect(await statesOf('app')).toEqual(['Pending']);
  });
});

it('a cluster that drops every packet keeps one worker waiting, however many bundles it has', async () => {
  const names = ['a', 'b', 'c', 'd', 'e', 'f'];
  for (const name of names) await rig.apply(name, [configMap(name)], { namespace });
  const checkAll = () => Promise.all(names.map((bundle) => rig.work({ type: 'check', cluster: 'one', bundle })));
  const dropping = rig.proxy.inject(() => true, { silent: true });
  await rig.work({ type: 'check', cluster: 'one', bundle: 'a' });
  expect(await rig.status('a')).toMatchObject({ state: 'Unknown', reason: expect.stringContaining('cannot reach') });

  const before = dropping.hits;
  const checking = checkAll();
  const blocked = async () => (await Promise.all(names.map((name) => rig.status(name)))).filter((one) => one.blocked);
  await expect.poll(async () => (await blocked()).length, { timeout: 30_000 }).toBeGreaterThanOrEqual(names.length - 1);
  await checking;
  expect(dropping.hits - before).toBe(1);

  // The first worker to find it back has the other bundles checked.
  dropping.lift();
  await rig.work({ type: 'check', cluster: 'one', bundle: 'a' });
  await rig.drain();
  expect(await blocked()).toEqual([]);
});
