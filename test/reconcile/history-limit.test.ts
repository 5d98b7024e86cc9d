import { expect, it, vi } from 'vitest';
import { putCluster, requireCluster } from '../../lib/clusters/clusters.ts';
import { DAY, HOUR } from '../../lib/common/time.ts';
import { updatePlacement } from '../../lib/inventory/placements.ts';
import { commitsFor } from '../../lib/service/changes/commits.ts';
import { deleteExpired } from '../../lib/service/cleanup.ts';
import { ADMIN } from './rig.ts';
import { configMap, secret } from './samples.ts';
import { cluster, configMaps, liveNames, namespace, rig, useRig } from './setup.ts';

useRig();

const limited = (revisionHistoryLimit?: number, options = {}) => ({
  namespace,
  options: { revisionHistoryLimit, ...options },
});
const version = (n: number) => [configMap('a', { n: `${n}` })];
const listed = async (query = '') =>
  (await rig.call('GET', `/v1/bundles/app/revisions${query}`)).revisions.map((one: { number: number }) => one.number);
const keysIn = async (partition: string) =>
  (await rig.items()).filter(({ pk }) => pk === partition).map(({ sk }) => String(sk));
const stored = async () => (await keysIn('revisions#app')).map(Number);

async function applyAll(numbers: number[], settings = limited()) {
  for (const n of numbers) await rig.apply('app', version(n), settings);
}

async function sweep(ahead = 2 * DAY, hasTime?: () => boolean) {
  rig.clock.ahead = ahead;
  await deleteExpired(rig.services, await requireCluster(rig.services.table, 'one'), hasTime);
}

it('deletes what the diff named, frees the space after a day, and says that it is gone', async () => {
  await applyAll([1, 2, 3, 4]);
  await sweep();
  expect(await listed()).toEqual([4, 3, 2, 1]);

  const body = await rig.propose('app', version(5), limited(2));
  const { warnings } = await rig.call('POST', '/v1/bundles/app/diffs', body);
  expect(warnings).toEqual(['--revision-history-limit 2 deletes revisions 1-2, which no rollback can then restore']);
  expect(await listed()).toEqual([4, 3, 2, 1]);
  expect(await rig.call('POST', '/v1/bundles/app/revisions', body)).toMatchObject({ warnings });
  await rig.drain();

  for (const [ahead, left] of [
    [2 * DAY + 23 * HOUR, [1, 2, 3, 4]],
    [4 * DAY, [3, 4]],
  ] as const) {
    await sweep(ahead);
    expect(await stored()).toEqual(left);
    expect(await listed()).toEqual([5, 4, 3]);
    expect((await rig.call('GET', '/v1/bundles/app/revisions')).deleted).toEqual([[1, 2]]);
    const gone = 'revision 2 of the bundle "app" was deleted by --revision-history-limit';
    await expect(rig.call('POST', '/v1/bundles/app/rollback', { to: 2 })).rejects.toThrow(gone);
    await expect(rig.call('GET', '/v1/bundles/app/manifests?revision=2')).rejects.toThrow(gone);
    expect(await commitsFor(rig.services.table, ADMIN)('app', 2)).toEqual({ revisionDeleted: true });
  }
  // An index and a chunk for each of three revisions. The diff's index has gone too.
  expect(await keysIn('blob#bundle#app')).toHaveLength(6);
  const { ends } = await rig.call('POST', '/v1/bundles/app/rollback', { to: 3 });
  expect(ends).toMatchObject([{ what: 'revisionHistoryLimit' }]);
  await rig.drain();
  expect(await listed()).toEqual([6, 5, 4, 3]);
  expect((await cluster.ok('GET', `${configMaps()}/a`)).data).toEqual({ n: '3' });
});

it('keeps shared blobs and leaves no others, through crashes, short turns and a second worker', async () => {
  // An unchanged Secret stays in the first chunk, and a rollback shares an index.
  const objects = (n: number) => [...version(n), secret('s', { key: 'value' })];
  for (const n of [1, 2, 3]) await rig.apply('app', objects(n), limited());
  await rig.propose('app', objects(99));
  await rig.call('POST', '/v1/bundles/app/rollback', { to: 2 });
  await rig.drain();
  await rig.apply('app', objects(5), limited(1));
  const { table } = rig.services;
  const deleteMany = table.deleteMany.bind(table);
  const crash = vi.spyOn(table, 'deleteMany').mockImplementation(async (keys) => {
    const before = await keysIn('blob#bundle#app');
    await deleteMany(keys);
    if (keys.some(({ sk }) => before.includes(sk))) throw new Error('crash');
  });
  for (let i = 0; i < 4; i++) await expect(sweep()).rejects.toThrow('crash');
  crash.mockRestore();
  for (let i = 0; i < 12; i++) await Promise.all([sweep(2 * DAY, () => false), sweep(2 * DAY, () => false)]);

  expect(await keysIn('uploads')).toEqual([]);
  expect(await stored()).toEqual([4]);
  // The chunks of revisions 1, 2 and 5, and the indexes of 2 and 5.
  const blobs = await keysIn('blob#bundle#app');
  expect(blobs).toHaveLength(5);
  for (const revision of [4, 5])
    expect((await rig.call('GET', `/v1/bundles/app/manifests?revision=${revision}`)).manifests).toHaveLength(2);
});

it('refuses a rollback or an apply whose revision is deleted just before it commits', async () => {
  await applyAll([1, 2]);
  const { table } = rig.services;
  const put = table.put.bind(table);
  const overtake = (numbers: number[]) => {
    const spy = vi.spyOn(table, 'put').mockImplementation(async (item, condition) => {
      if (item.pk === 'bundles') {
        spy.mockRestore();
        await applyAll(numbers, limited(1));
      }
      return put(item, condition);
    });
  };
  overtake([3]);
  await expect(rig.call('POST', '/v1/bundles/app/rollback', { to: 1 })).rejects.toThrow('was deleted');
  overtake([4, 5]);
  await expect(rig.commit('app', version(9), limited())).rejects.toThrow('deleted revision 3 while this upload');
  expect(await listed()).toEqual([5, 4]);
});

it('keeps what a paused cluster has, until it has moved on', async () => {
  await applyAll([1, 2]);
  await rig.call('PUT', '/v1/pauses', { cluster: 'one' });
  await applyAll([3, 4]);
  const { warnings } = await rig.apply('app', version(5), limited(1));
  expect(warnings).toContainEqual(expect.stringContaining('keeps revision 2 only while'));
  await sweep();
  expect([await listed(), await listed('?before=4'), await stored()]).toEqual([[5, 4, 2], [2], [2, 4]]);
  await rig.call('DELETE', '/v1/pauses', { cluster: 'one' });
  await rig.sync();
  await applyAll([6], limited(1));
  expect(await listed()).toEqual([6, 5]);
});

it('keeps what a later stage is assigned, which is also what a failure goes back to', async () => {
  await putCluster(rig.services, 'one', { labels: { env: 'canary' } });
  await putCluster(rig.services, 'two', { access: { type: 'local' } });
  const target = { clusters: ['one', 'two'] };
  // No check runs, so no placement names a revision.
  for (const n of [1, 2]) await rig.commit('app', version(n), { namespace, target });
  const staged = { ...limited(1, { rollout: { stages: ['env=canary'], rollbackOnFailure: true } }), target };
  for (const n of [3, 4, 5, 6]) await rig.commit('app', version(n), staged);
  await sweep();
  // The canary was assigned 4 until 5 began, and may still have it.
  expect(await stored()).toEqual([2, 4, 5]);
  expect((await rig.call('GET', '/v1/bundles/app/manifests?cluster=two')).revision).toBe(2);
});

it('leaves a revision in the table if a slow check gave it to a cluster after all', async () => {
  await applyAll([1, 2, 3]);
  await applyAll([4], limited(1));
  await updatePlacement(rig.services.table, 'one', 'app', () => ({ finished: 1 }));
  await sweep();
  expect(await stored()).toEqual([1, 3]);
});

it('keeps the last manifest of a dropped object, so that its keep mark still holds', async () => {
  await rig.apply('app', [...version(1), configMap('kept'), configMap('plain')], limited());
  // The mark never reaches the cluster.
  const marked = configMap('kept', undefined, { annotations: { 'helm.sh/resource-policy': 'keep' } });
  await rig.commit('app', [...version(2), marked], limited());
  await applyAll([3, 4, 5], limited(1));
  await sweep();
  expect(await stored()).toEqual([1, 2, 4]);
  await applyAll([6], limited(1, { prune: true }));
  expect(await liveNames()).toEqual(['a', 'kept']);
  await applyAll([7], limited(1, { prune: true }));
  expect(await listed()).toEqual([7, 6, 2]);
});

it('deletes no revision that the token cannot see', async () => {
  await rig.commit('app', version(1), { namespace: 'default' });
  for (const n of [2, 3]) await rig.commit('app', version(n), limited());
  await rig.commit('app', version(4), limited(1), { ...ADMIN, role: 'operator', namespaces: [namespace] });
  expect(await listed()).toEqual([4, 3, 1]);
});

it.each([0, 101, 1.5])('refuses a limit of %s', async (limit) => {
  await expect(rig.commit('app', version(1), limited(limit))).rejects.toThrow('revisionHistoryLimit');
});
