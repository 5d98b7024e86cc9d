import { createHash, randomBytes } from 'node:crypto';
import { describe, expect, it } from 'vitest';
import { requireBundle } from '../../lib/bundles/bundles.ts';
import { requireCluster } from '../../lib/clusters/clusters.ts';
import { DAY, HOUR } from '../../lib/common/time.ts';
import { digest } from '../../lib/kube/digest.ts';
import { forgetCluster, deleteExpired } from '../../lib/service/cleanup.ts';
import { deleteBlob } from '../../lib/store/blobs.ts';
import { decompress } from '../../lib/wire/format.ts';
import { configMap, secret, widget, widgetDefinition } from './samples.ts';
import { cluster, configMaps, namespace, rig, useRig } from './setup.ts';

useRig();

const numbers = async () =>
  (await rig.call('GET', '/v1/bundles/app/revisions')).revisions.map((one: { number: number }) => one.number);
const partitions = async () => [...new Set((await rig.items()).map(({ pk }) => String(pk)))].sort();

describe('revisions', () => {
  it('makes none for an unchanged apply, in any order and with a Secret', async () => {
    const objects = [configMap('a', { x: '1', y: '2' }), secret('s', { key: 'value' })];
    await rig.commit('app', objects, { namespace });
    const again = await rig.commit('app', [objects[1]!, configMap('a', { y: '2', x: '1' })], { namespace });
    expect(again).toMatchObject({ changed: false, number: 1 });
    const changed = await rig.commit('app', [objects[0]!, secret('s', { key: 'other' })], { namespace });
    expect(changed).toMatchObject({ changed: true, number: 2, author: 'root (a1)' });
  });

  it('keeps applies at once whole, each as a revision of its own', async () => {
    const version = (n: number) => ['a', 'b', 'c'].map((name) => configMap(name, { n: String(n) }));
    const proposals = await Promise.all([0, 1, 2, 3].map((n) => rig.propose('app', version(n), { namespace })));
    const commits = await Promise.all(proposals.map((body) => rig.call('POST', '/v1/bundles/app/revisions', body)));
    await rig.drain();
    expect(await numbers()).toEqual([4, 3, 2, 1]);
    const last = String(commits.findIndex(({ number }) => number === 4));
    expect((await cluster.ok('GET', configMaps())).items).toMatchObject([0, 1, 2].map(() => ({ data: { n: last } })));
  });

  it('rolls back as a new revision, even a deletion', async () => {
    await rig.apply('app', [configMap('a', { x: '1' })], { namespace });
    await rig.apply('app', [configMap('a', { x: '2', y: '2' })], { namespace });
    expect(await rig.call('POST', '/v1/bundles/app/rollback')).toMatchObject({ number: 3, restores: 1 });
    await rig.drain();
    expect((await cluster.ok('GET', `${configMaps()}/a`)).data).toEqual({ x: '1' });

    await rig.call('DELETE', '/v1/bundles/app', { prune: true });
    await rig.drain();
    await expect(rig.status('app')).rejects.toThrow('there is no bundle');
    await rig.call('POST', '/v1/bundles/app/rollback', { to: 2 });
    await rig.drain();
    expect((await cluster.ok('GET', `${configMaps()}/a`)).data).toEqual({ x: '2', y: '2' });
    await expect(rig.call('POST', '/v1/bundles/app/rollback', { to: 9 })).rejects.toThrow('no revision 9');
  });
});

describe('refusals', () => {
  it.each([
    ['an empty bundle', [], 'there are no objects'],
    [
      'one object twice',
      [configMap('a'), configMap('a', {}, { namespace: 'default' })],
      'app.yaml:2: ConfigMap default/a is also at app.yaml:1',
    ],
    ['an unknown kind', [configMap('a'), widget('nowhere.example.com', 'w')], 'app.yaml:2: unknown kind Widget'],
    ['a version that is not served', [{ ...configMap('a'), apiVersion: 'v2' }], 'unknown kind ConfigMap in v2'],
    [
      'a redacted value',
      [{ ...secret('s', {}), data: { k: btoa('redacted:00ff') } }],
      'app.yaml:1: Secret s: data.k is a redacted value',
    ],
  ])('refuses %s', async (_, objects, message) => {
    await expect(rig.commit('app', objects, { options: { prune: true } })).rejects.toThrow(message);
    expect((await rig.call('GET', '/v1/bundles')).bundles).toEqual([]);
  });

  it('accepts a kind that was defined a moment ago, or that a bundle is about to define', async () => {
    const [made, coming] = [`made.${namespace}.io`, `coming.${namespace}.io`];
    await cluster.ok('POST', '/apis/apiextensions.k8s.io/v1/customresourcedefinitions', widgetDefinition(made));
    await rig.commit('definitions', [widgetDefinition(coming)]);
    expect(await rig.commit('app', [widget(made, 'a'), widget(coming, 'b')], { namespace })).toMatchObject({
      number: 1,
    });
  });

  it('accepts any kind while the cluster cannot be asked, and finds its scope later', async () => {
    const fault = rig.proxy.inject(() => true, { cut: true }, Infinity);
    const role = { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole', metadata: { name: namespace } };
    await rig.apply('app', [role, configMap('a')], { namespace });
    const unreached = await rig.status('app');
    expect(unreached).toMatchObject({
      state: 'Unknown',
      finished: false,
      reason: expect.stringContaining('cannot reach'),
      foundAt: expect.closeTo(unreached.checkedAt),
    });
    fault.lift();
    await rig.sync();
    const { objects } = await rig.status('app');
    expect(objects).toMatchObject([{ lastKnown: 'InSync' }, { lastKnown: 'InSync', namespace }]);
    expect(objects[0].namespace).toBeUndefined();
  });
});

describe('storage', () => {
  it('holds neither a Secret value nor a hash of it in any item, log, message or reply', async () => {
    const value = randomBytes(18).toString('hex');
    const manifest = secret('s', { key: value });
    await rig.apply('app', [manifest, { ...secret('bad', { key: value }), misspelled: true }], { namespace });
    await cluster.ok('PATCH', `/api/v1/namespaces/${namespace}/secrets/s`, { stringData: { key: `${value}-drift` } });
    const { jobs } = await rig.call(
      'POST',
      '/v1/bundles/app/diffs',
      await rig.propose('app', [manifest], { namespace }),
    );
    const { result } = await rig.call('GET', `/v1/clusters/one/jobs/${jobs[0].id}`);
    expect(result.differences[0]).toMatchObject({ action: 'patch' });
    await rig.sync();
    expect((await rig.status('app')).objects).toMatchObject([
      { lastRepair: { action: 'patch' } },
      { lastKnown: 'Failed' },
    ]);

    const stored = (await rig.items()).flatMap((item) =>
      Object.values(item).map((x) => String(Buffer.isBuffer(x) ? decompress(x) : x)),
    );
    const everything = [...stored, ...rig.said].join('\n');
    expect(everything).toContain(namespace);
    for (const trace of [
      value,
      btoa(value),
      digest(manifest),
      createHash('sha256').update(value).digest('hex').slice(0, 16),
    ]) {
      expect(everything).not.toContain(trace);
    }
  });

  it('sweeps nothing that a revision uses, whatever the clock said when the next one was made', async () => {
    const values = ['right', 'behind', 'ahead', 'right again'];
    for (const [i, ahead] of [0, -2 * HOUR, 3 * HOUR, 0].entries()) {
      rig.clock.ahead = ahead;
      await rig.commit('app', [configMap('a', { v: values[i]! })], { namespace });
    }
    rig.clock.ahead = 2 * DAY;
    await deleteExpired(rig.services, await requireCluster(rig.services.table, 'one'));
    expect(await partitions()).not.toContain('uploads');
    expect((await rig.items()).filter(({ pk }) => pk === 'blob#bundle#app')).toHaveLength(2 * values.length);
  });

  it("goes on sweeping, and deletes nothing in doubt, when a revision's index is missing", async () => {
    await rig.commit('app', [configMap('a')], { namespace });
    const { table } = rig.services;
    await deleteBlob(table, 'bundle#app', (await requireBundle(table, 'app')).index!);
    rig.clock.ahead = 2 * DAY;
    await deleteExpired(rig.services, await requireCluster(table, 'one'));
    expect(await partitions()).not.toContain('uploads');
    expect(await partitions()).toContain('blob#bundle#app');
  });

  it('sweeps old jobs, notes of writes and unused uploads, and keeps what a revision needs', async () => {
    await rig.apply('app', [configMap('a', { v: '1' })], { namespace });
    await rig.apply('app', [configMap('a', { v: '2' })], { namespace });
    const abandoned = await rig.propose('other', [configMap('b')], { namespace });
    await rig.call('POST', '/v1/bundles/other/diffs', abandoned);
    const sweep = async (ahead: number) => {
      rig.clock.ahead = ahead;
      await deleteExpired(rig.services, await requireCluster(rig.services.table, 'one'));
      return partitions();
    };
    expect(await sweep(0)).toEqual(
      expect.arrayContaining(['jobs#one', 'blob#jobs#one', 'blob#bundle#other', 'uploads']),
    );
    expect(await sweep(2 * HOUR)).not.toContain('jobs#one');
    await expect(rig.call('POST', '/v1/bundles/other/revisions', abandoned)).rejects.toThrow('more than an hour old');
    expect(await sweep(29 * DAY)).toContain('repairs#one');
    const kept = ['blob#bundle#app', 'bundles', 'clusters', 'revisions#app'];
    expect(await sweep(32 * DAY)).toEqual([...kept, 'members#one', 'objects#one', 'placements#one'].sort());
    expect((await rig.items()).filter(({ pk }) => pk === 'blob#bundle#app')).toHaveLength(4);

    await forgetCluster(rig.services, 'one');
    expect(await partitions()).toEqual(kept);
  });
});
