import { describe, expect, it } from 'vitest';
import { putCluster } from '../../lib/clusters/clusters.ts';
import { HOUR } from '../../lib/common/time.ts';
import { claim, configMap, namespaceNamed, widget, widgetDefinition } from './samples.ts';
import { cluster, configMaps, liveNames, namespace, rig, useRig, writes } from './setup.ts';

useRig();

const [a, b] = [configMap('a'), configMap('b')];
const pruning = (options: object = {}) => ({ namespace, options: { prune: true, ...options } });
const deletions = () => writes().filter(({ method }) => method === 'DELETE');

async function diffOf(...args: Parameters<typeof rig.propose>) {
  const { jobs } = await rig.call('POST', `/v1/bundles/${args[0]}/diffs`, await rig.propose(...args));
  return (await rig.call('GET', `/v1/clusters/one/jobs/${jobs[0].id}`)).result.differences;
}

describe('pruning', () => {
  it('leaves a dropped object until it is asked to delete it', async () => {
    await rig.apply('app', [a, b], { namespace });
    await rig.apply('app', [a], { namespace });
    expect(await liveNames()).toEqual(['a', 'b']);
    expect((await rig.status('app')).dropped).toMatchObject([{ name: 'b', reason: 'apply with --prune to delete it' }]);
    await rig.apply('app', [a], pruning());
    expect(await liveNames()).toEqual(['a']);
    expect((await rig.status('app')).dropped).toEqual([]);
  });

  it('leaves everything running, and forgets it, when a bundle is deleted without it', async () => {
    await rig.apply('app', [a], pruning());
    await rig.call('DELETE', '/v1/bundles/app');
    await rig.drain();
    expect(await liveNames()).toEqual(['a']);
    expect((await rig.items()).filter(({ pk }) => /^(objects|members|placements)#/.test(String(pk)))).toEqual([]);
  });

  it("spares someone else's object of the same name, and one that is paused", async () => {
    await rig.apply('app', [a, b, configMap('c')], { namespace });
    await cluster.ok('DELETE', `${configMaps()}/b`);
    await cluster.ok('POST', configMaps(), b);
    await cluster.ok('PATCH', `${configMaps()}/c`, { metadata: { annotations: { 'tidemark.dev/paused': 'true' } } });
    expect(await diffOf('app', [a], pruning())).toMatchObject([{ object: { name: 'c' }, action: 'keep' }]);
    await rig.apply('app', [a], pruning());
    expect(await liveNames()).toEqual(['a', 'b', 'c']);
  });

  it('deletes a Namespace only with consent, never while a bundle has objects in it, and never by itself afterwards', async () => {
    const name = `${namespace}-own`;
    await rig.apply('app', [a, namespaceNamed(name)], { namespace });
    await rig.apply('tenant', [b], { namespace: name });
    await rig.apply('app', [a], pruning());
    expect((await rig.status('app')).dropped[0].reason).toContain('--allow-delete Namespace');
    await rig.apply('app', [a], pruning({ allowDelete: ['Namespace'] }));
    expect((await rig.status('app')).dropped[0].reason).toContain('the bundle tenant');
    expect(deletions()).toEqual([]);
    await rig.call('DELETE', '/v1/bundles/tenant');
    await rig.sync();
    await rig.sync();
    expect(deletions()).toEqual([]);
    await rig.apply('app', [a], pruning({ allowDelete: ['Namespace'] }));
    expect((await cluster.ok('GET', `/api/v1/namespaces/${name}`)).status.phase).toBe('Terminating');
  });

  it('deletes nothing while an object of the revision fails, and goes on once it is written', async () => {
    const later = `${namespace}-later`;
    await rig.apply('app', [a, b], pruning());
    await rig.apply('app', [a, b], { ...pruning(), namespace: later });
    await rig.sync();
    expect(await liveNames()).toEqual(['a', 'b']);
    expect((await rig.status('app')).dropped[0].reason).toContain(`once ConfigMap ${later}/a has been written`);
    await cluster.ok('POST', '/api/v1/namespaces', namespaceNamed(later));
    rig.clock.ahead = HOUR;
    await rig.sync();
    expect(await liveNames()).toEqual([]);
  });

  it('does not delete a claim that has no consent by way of its Namespace', async () => {
    const name = `${namespace}-own`;
    await rig.apply('app', [namespaceNamed(name), claim('data'), configMap('c', {}, { namespace })], {
      namespace: name,
    });
    const consenting = (...allowDelete: string[]) =>
      diffOf('app', [configMap('c', {}, { namespace })], pruning({ allowDelete }));
    expect(await consenting('Namespace')).toMatchObject([{ action: 'keep' }, { action: 'keep' }]);
    expect(await consenting('Namespace', 'PersistentVolumeClaim')).toMatchObject([
      { action: 'delete' },
      { action: 'delete' },
    ]);
    await rig.call('DELETE', '/v1/bundles/app', { prune: true, allowDelete: ['Namespace'] });
    await rig.drain();
    expect(deletions().map(({ path }) => path)).toEqual([`${configMaps()}/c`]);
    await rig.call('DELETE', '/v1/bundles/app', { prune: true, allowDelete: ['Namespace', 'PersistentVolumeClaim'] });
    await rig.drain();
    expect(deletions()).toHaveLength(3);
  });

  it('does not delete what another bundle left running by way of its definition', async () => {
    const group = `${namespace}.example.com`;
    await rig.apply('app', [a, widgetDefinition(group)], { namespace });
    await rig.apply('tenant', [b, widget(group, 'w')], { namespace });
    await rig.apply('tenant', [b], { namespace });
    await rig.apply('app', [a], pruning({ allowDelete: ['CustomResourceDefinition'] }));
    expect((await rig.status('app')).dropped).toMatchObject([{ reason: expect.stringContaining('the bundle tenant') }]);
    expect(deletions()).toEqual([]);
  });

  it('spares a dropped object that another tool has taken up, until the user insists', async () => {
    await rig.apply('app', [a, b], { namespace });
    await rig.apply('app', [a], { namespace });
    await cluster.ok('PATCH', `${configMaps()}/b`, { metadata: { annotations: { 'meta.helm.sh/release-name': 'x' } } });
    await rig.apply('app', [a], pruning());
    expect((await rig.status('app')).dropped).toMatchObject([
      { reason: expect.stringMatching(/Helm.*apply with --take/) },
    ]);
    // A check always records its time in the placement.
    const stored = async () => (await rig.items()).filter(({ pk }) => pk !== 'placements#one');
    const before = await stored();
    await rig.sync();
    expect(await stored()).toEqual(before);
    await rig.apply('app', [a], pruning({ takeOver: true }));
    expect(await liveNames()).toEqual(['a']);
  });

  it("never deletes a claim to which an operator copied a managed object's labels and annotations", async () => {
    await rig.apply('app', [a, configMap('b', {}, { labels: { app: 'db' }, annotations: { team: 'x' } })], pruning());
    const { labels, annotations } = (await cluster.ok('GET', `${configMaps()}/b`)).metadata;
    const claims = `/api/v1/namespaces/${namespace}/persistentvolumeclaims`;
    await cluster.ok('POST', claims, claim('b', { labels, annotations }));
    await rig.call('DELETE', '/v1/bundles/app', { prune: true, allowDelete: ['PersistentVolumeClaim'] });
    await rig.sync();
    expect(await liveNames()).toEqual([]);
    expect((await cluster.ok('GET', `${claims}/b`)).metadata.deletionTimestamp).toBeUndefined();
  });

  it.each([
    ['deletes an object that was dropped before its creation was recorded', true, []],
    ["spares someone else's object where its own creation never arrived", false, ['a']],
  ])('%s', async (_, arrived, left) => {
    await rig.commit('app', [a], { namespace });
    rig.proxy.inject(({ method }) => method === 'POST', { cut: true, after: arrived }, 1);
    await rig.drain();
    expect(await liveNames()).toEqual(arrived ? ['a'] : []);
    if (!arrived) await cluster.ok('POST', configMaps(), a);
    await rig.call('DELETE', '/v1/bundles/app', { prune: true });
    await rig.drain();
    expect(await liveNames()).toEqual(left);
  });

  it('refuses to prune a bundle whose objects it has let go, and can after a rollback', async () => {
    await rig.apply('app', [a], { namespace });
    await rig.call('DELETE', '/v1/bundles/app');
    await rig.drain();
    await expect(rig.call('DELETE', '/v1/bundles/app', { prune: true })).rejects.toThrow('tidemark rollback app');
    await rig.call('POST', '/v1/bundles/app/rollback');
    await rig.drain();
    await rig.call('DELETE', '/v1/bundles/app', { prune: true });
    await rig.drain();
    expect(await liveNames()).toEqual([]);
  });

  it("does not give an earlier revision's reason for an object that the next check deletes", async () => {
    await rig.apply('app', [a, b], { namespace });
    await rig.apply('app', [a], { namespace });
    await rig.commit('app', [a], pruning());
    expect((await rig.status('app')).dropped).toMatchObject([{ reason: 'a check is due' }]);
  });

  it('deletes nothing in a cluster that the bundle no longer targets', async () => {
    await rig.apply('app', [a], pruning());
    await rig.apply('app', [a], { ...pruning(), target: { selector: 'env=none' } });
    expect(deletions()).toEqual([]);
    expect(await rig.call('GET', '/v1/bundles/app')).toMatchObject({ state: 'Pending', clusters: [] });
    await putCluster(rig.services, 'one', { labels: { env: 'none' } });
    await rig.sync();
    expect(await rig.status('app')).toMatchObject({ cluster: 'one', finished: true });
  });

  it('reports a deletion that fails, and waits out a 429', async () => {
    await rig.apply('app', [a, b], { namespace });
    const isDelete = ({ method }: { method: string }) => method === 'DELETE';
    rig.proxy.inject(isDelete, { fail: { status: 403, body: { message: 'not allowed' } } }, 1);
    await rig.apply('app', [a], pruning());
    expect((await rig.status('app')).dropped).toMatchObject([
      { failed: true, reason: expect.stringContaining('not allowed') },
    ]);
    rig.proxy.inject(isDelete, { fail: { status: 429 } }, 1);
    await rig.sync();
    expect(await liveNames()).toEqual(['a']);
  });
});

describe('two bundles', () => {
  it('leaves an object with its owner while both name it', async () => {
    await rig.apply('first', [a], { namespace });
    await rig.apply('second', [configMap('a', { a: '2' })], { namespace });
    expect((await rig.status('second')).objects).toMatchObject([
      { lastKnown: 'Failed', reason: expect.stringContaining('bundle first') },
    ]);
    await rig.call('DELETE', '/v1/bundles/second', { prune: true });
    await rig.drain();
    expect((await cluster.ok('GET', `${configMaps()}/a`)).data).toEqual({ a: '1' });
  });

  it.each([
    ['the new one is applied first', ['new', 'old']],
    ['the old one drops it first, and prunes last', ['old, no pruning', 'new', 'old']],
  ])('moves an object without deleting it when %s', async (_, steps) => {
    await rig.apply('old', [a, b], pruning());
    for (const step of steps) {
      if (step === 'new') await rig.apply('new', [b], pruning());
      else await rig.apply('old', [a], pruning({ prune: step === 'old' }));
      await rig.sync();
    }
    expect(deletions()).toEqual([]);
    expect((await rig.status('new')).objects).toMatchObject([{ lastKnown: 'InSync' }]);
  });

  it.each(['old', 'new'])('moves an object without deleting it when the %s bundle is checked first', async (first) => {
    await rig.apply('old', [a, configMap('b', { a: '1', stale: '1' })], pruning());
    await rig.commit('new', [b], pruning());
    await rig.commit('old', [a], pruning());
    rig.queue.sort((x) => ('bundle' in x && x.bundle === first ? -1 : 1));
    await rig.drain();
    expect(deletions()).toEqual([]);
    expect((await cluster.ok('GET', `${configMaps()}/b`)).data).toEqual({ a: '1' });
    expect((await rig.status('new')).objects).toMatchObject([{ lastKnown: 'InSync' }]);
    expect((await rig.status('old')).dropped).toEqual([]);
  });
});
