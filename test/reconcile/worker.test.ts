import { randomBytes } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { describe, expect, it, vi } from 'vitest';
import { HOUR } from '../../lib/common/time.ts';
import { discoverVersion } from '../../lib/kube/discovery.ts';
import { CONCURRENCY } from '../../lib/reconcile/order.ts';
import { queueChanged } from '../../lib/work/reconcile.ts';
import { configMap, namespaceNamed, widget, widgetDefinition } from './samples.ts';
import { cluster, configMaps, liveNames, namespace, rig, useRig, writes } from './setup.ts';

useRig();

const many = (count: number) => Array.from({ length: count }, (_, i) => configMap(`c${i}`));

async function editByHand(name: string) {
  const { metadata } = await cluster.ok('PATCH', `${configMaps()}/${name}`, { data: { a: 'drift' } });
  const resource = (await discoverVersion(cluster.client, 'v1')).find(({ kind }) => kind === 'ConfigMap')!;
  await queueChanged(rig.services, 'one', resource, [
    { key: `${namespace}/${name}`, version: metadata.resourceVersion },
  ]);
  return metadata.resourceVersion;
}

it('passes over a scheduled check that was due before the last one started', async () => {
  await rig.apply('app', many(1), { namespace });
  const check = (dueAt: number) => rig.work({ type: 'check', cluster: 'one', bundle: 'app', dueAt });
  const value = async () => (await cluster.ok('GET', `${configMaps()}/c0`)).data.a;
  await editByHand('c0');
  await check(rig.services.now() - HOUR);
  expect(await value()).toBe('drift');
  await check(rig.services.now());
  expect(await value()).not.toBe('drift');
});

describe('writing', () => {
  it('puts namespaces and definitions first and webhooks last, in one pass', async () => {
    const [fresh, group] = [`${namespace}-new`, `${namespace}.example.com`];
    const webhooks = {
      apiVersion: 'admissionregistration.k8s.io/v1',
      kind: 'ValidatingWebhookConfiguration',
      metadata: { name: fresh },
    };
    await rig.commit(
      'app',
      [webhooks, widget(group, 'w'), configMap('a'), widgetDefinition(group), namespaceNamed(fresh)],
      { namespace: fresh },
    );
    await rig.work(rig.queue.shift()!);
    const created = writes().map(({ body }) => JSON.parse(body).kind);
    expect(created.slice(2)).toEqual(['ConfigMap', 'Widget', 'ValidatingWebhookConfiguration']);
    expect(writes().map(({ status }) => status)).toEqual([201, 201, 201, 201, 201]);

    const sent = writes().length;
    await rig.call('DELETE', '/v1/bundles/app', {
      prune: true,
      allowDelete: ['Namespace', 'CustomResourceDefinition'],
    });
    await rig.drain();
    const deleted = writes()
      .slice(sent)
      .map(({ path }) => path.split('/').at(-2));
    expect(deleted.slice(0, 3)).toEqual(['validatingwebhookconfigurations', 'widgets', 'configmaps']);
    expect(deleted).toHaveLength(5);
  });

  it('goes on past an object that fails, and tries it again when the user applies again', async () => {
    const objects = [configMap('lost', {}, { namespace: `${namespace}-later` }), configMap('fine')];
    await rig.apply('app', objects, { namespace });
    expect((await rig.status('app')).objects).toMatchObject([
      { lastKnown: 'Failed', reason: expect.stringContaining('does not exist'), retryAt: expect.any(Number) },
      { lastKnown: 'InSync' },
    ]);
    await cluster.ok('POST', '/api/v1/namespaces', namespaceNamed(`${namespace}-later`));
    await rig.apply('app', objects, { namespace });
    expect((await rig.status('app')).objects[0].lastKnown).toBe('InSync');
  });

  it('repairs an object that changed, and notes which version undid which', async () => {
    await rig.apply('app', [configMap('a')], { namespace });
    const driftedVersion = await editByHand('a');
    await rig.drain();
    const { data, metadata } = await cluster.ok('GET', `${configMaps()}/a`);
    expect(data).toEqual({ a: '1' });
    const versions = { driftedVersion, writtenVersion: metadata.resourceVersion };
    expect((await rig.status('app')).objects[0].lastRepair).toMatchObject({
      ...versions,
      patch: expect.stringContaining('/data/a'),
    });
    const notes = (await rig.items())
      .filter(({ pk }) => pk === 'repairs#one')
      .map(({ json }) => JSON.parse(String(json)));
    expect(notes).toMatchObject([{ cause: 'revision' }, { cause: 'repair', bundle: 'app', ...versions }]);
  });

  it('writes only its own time to the table when a check finds nothing new', async () => {
    await rig.apply('app', many(5), { namespace });
    const before = await rig.items();
    await rig.sync();
    const written = (await rig.items()).filter((item, i) => !isDeepStrictEqual(item, before[i]));
    expect(written).toMatchObject([{ pk: 'placements#one', sk: 'app' }]);
  });

  it('keeps the record of an object with very many fields in a blob, and only the latest', async () => {
    const keys = (count: number) =>
      Object.fromEntries(Array.from({ length: count }, (_, i) => [`key-${i}`, randomBytes(8).toString('hex')]));
    await rig.apply('app', [configMap('a', keys(4000))], { namespace });
    await rig.apply('app', [configMap('a', keys(3999))], { namespace });
    expect(Object.keys((await cluster.ok('GET', `${configMaps()}/a`)).data)).toHaveLength(3999);
    expect((await rig.items()).filter(({ pk }) => pk === 'blob#memory#one')).toHaveLength(1);
  });

  it('only reports drift while it observes, and then has nothing to prune', async () => {
    await cluster.ok('POST', configMaps(), configMap('theirs', { a: '0' }));
    await rig.apply('app', [configMap('theirs'), configMap('new')], { namespace, options: { observe: true } });
    expect((await rig.status('app')).objects).toMatchObject([{ lastKnown: 'Drifted' }, { lastKnown: 'Drifted' }]);
    await rig.call('DELETE', '/v1/bundles/app', { prune: true });
    await rig.drain();
    expect(writes()).toEqual([]);
  });
});

describe('interruptions', () => {
  it('goes on from where the deadline stopped it', async () => {
    await rig.commit('app', many(4), { namespace });
    await rig.work(rig.queue.shift()!, 0);
    expect(await liveNames()).toEqual(['c0']);
    expect(await rig.status('app')).toMatchObject({ finished: false });
    for (let message; (message = rig.queue.shift());) await rig.work(message, 0);
    expect(await liveNames()).toHaveLength(4);
    expect(await rig.status('app')).toMatchObject({ finished: true });
  });

  it('comes to the same end when two workers take one message', async () => {
    await rig.commit('app', many(10), { namespace });
    await Promise.all([rig.work(rig.queue[0]!), rig.work(rig.queue[0]!)]);
    await rig.drain();
    const { items } = await cluster.ok('GET', configMaps());
    expect(items).toMatchObject(many(10).map(({ metadata, data }) => ({ metadata, data })));
    expect(writes().filter(({ status }) => status! < 300)).toHaveLength(10);
    expect((await rig.status('app')).objects).toMatchObject(many(10).map(() => ({ lastKnown: 'InSync' })));
  });

  it.each([0, 1, 2, 3])('leaks no field when the table fails from write %i on', async (allowed) => {
    await rig.apply('app', [configMap('a')], { namespace });
    await rig.commit('app', [configMap('a', { a: '1', added: '1' })], { namespace });
    const { table } = rig.services;
    const put = table.put.bind(table);
    let count = 0;
    const spy = vi
      .spyOn(table, 'put')
      .mockImplementation((...args) => (count++ < allowed ? put(...args) : Promise.reject(new Error('crash'))));
    await expect(rig.drain()).rejects.toThrow('crash');
    spy.mockRestore();
    await rig.apply('app', [configMap('a')], { namespace });
    expect((await cluster.ok('GET', `${configMaps()}/a`)).data).toEqual({ a: '1' });
  });

  it('prunes an object whose creation it did not live to record', async () => {
    await rig.commit('app', [configMap('a')], { namespace });
    rig.proxy.inject(({ method }) => method === 'POST', { cut: true, after: true }, 1);
    await rig.drain();
    await rig.sync();
    await rig.call('DELETE', '/v1/bundles/app', { prune: true });
    await rig.drain();
    expect(await liveNames()).toEqual([]);
  });
});

describe('pauses', () => {
  it.each([{}, { cluster: 'one' }, { bundle: 'app' }, { bundle: 'app', cluster: 'one' }])(
    '%j stops a repair that is already queued',
    async (scope) => {
      await rig.apply('app', [configMap('a')], { namespace });
      await editByHand('a');
      await rig.call('PUT', '/v1/pauses', { ...scope, reason: 'incident' });
      await rig.sync();
      expect((await cluster.ok('GET', `${configMaps()}/a`)).data.a).toBe('drift');
      expect((await rig.status('app')).reason).toContain('is paused by root (a1): incident');
      await rig.call('DELETE', '/v1/pauses', scope);
      await rig.drain();
      expect((await cluster.ok('GET', `${configMaps()}/a`)).data.a).toBe('1');
    },
  );

  it('ends by itself, and holds no other bundle', async () => {
    await rig.commit('app', [configMap('a')], { namespace });
    await rig.call('PUT', '/v1/pauses', { bundle: 'app', forMs: HOUR });
    await rig.apply('other', [configMap('b')], { namespace });
    expect(await liveNames()).toEqual(['b']);
    rig.clock.ahead = HOUR;
    await rig.sync();
    expect(await liveNames()).toEqual(['a', 'b']);
  });

  it('still says what differs once it has ended by itself, until the next check repairs that', async () => {
    await rig.apply('app', [configMap('a')], { namespace });
    await rig.call('PUT', '/v1/pauses', { forMs: HOUR });
    await editByHand('a');
    await rig.drain();
    rig.clock.ahead = HOUR;
    expect(await rig.status('app')).toMatchObject({ blocked: false, objects: [{ lastKnown: 'Drifted' }] });
    await rig.sync();
    expect(await rig.status('app')).toMatchObject({ objects: [{ lastKnown: 'InSync' }] });
  });

  it('stops a pass that is under way', async () => {
    await rig.commit('app', many(40), { namespace });
    rig.proxy.inject(({ method }) => method === 'POST', { before: () => rig.call('PUT', '/v1/pauses') }, 1);
    rig.proxy.inject(({ method }) => method === 'POST', { delayMs: 300 }, Infinity);
    await rig.drain();
    // Only requests that were already on their way may land.
    expect((await liveNames()).length).toBeGreaterThan(0);
    expect((await liveNames()).length).toBeLessThanOrEqual(2 * CONCURRENCY);
    rig.proxy.liftAll();
    await rig.call('DELETE', '/v1/pauses', {});
    await rig.drain();
    expect(await liveNames()).toHaveLength(40);
  });
});
