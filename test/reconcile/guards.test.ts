import { describe, expect, it } from 'vitest';
import { putCluster } from '../../lib/clusters/clusters.ts';
import { headerOf } from '../../lib/manifests/manifests.ts';
import { ADMIN } from './rig.ts';
import { claim, configMap, deployment, secret } from './samples.ts';
import { cluster, configMaps, liveNames, namespace, rig, useRig } from './setup.ts';

useRig();

const maps = (names: string) => names.split('').map((name) => configMap(name));
const pruning = (maxPrune?: object) => ({ namespace, options: { prune: true }, maxPrune });
const plan = (objects: object[], settings: object) =>
  rig.call('POST', '/v1/bundles/app/plans', {
    target: { clusters: ['one'] },
    ...settings,
    objects: objects.map((object) => ({ ...headerOf(object as never, 'test'), source: 'test' })),
  });
const hook = configMap('hook', {}, { annotations: { 'helm.sh/hook': 'pre-delete' } });

describe('maxPrune', () => {
  it('counts what earlier revisions left behind, and refuses at each step with nothing stored', async () => {
    await rig.apply('app', maps('abcd'), { namespace });
    await rig.apply('app', maps('ab'), { namespace });
    const proposal = await rig.propose('app', maps('a'), pruning({ objects: 2 }));
    const before = await rig.items();
    await expect(plan(maps('a'), pruning({ objects: 2 }))).rejects.toThrow('3 of 4 objects in one');
    await expect(plan(maps('a'), pruning({ percent: 74 }))).rejects.toThrow('--max-prune');
    for (const step of ['diffs', 'revisions']) {
      await expect(rig.call('POST', `/v1/bundles/app/${step}`, proposal)).rejects.toThrow('3 of 4 objects');
    }
    expect(await rig.items()).toEqual(before);
    await plan(maps('a'), { namespace, maxPrune: { objects: 0 } });
    await plan(maps('a'), pruning({ percent: 75 }));
    await rig.apply('app', maps('a'), pruning({ objects: 3 }));
    expect(await liveNames()).toEqual(['a']);
  });

  it('does not count what is gone, kept, guarded or handed over, and assumes the worst of a cluster that is offline', async () => {
    const marked = configMap('m', {}, { annotations: { 'helm.sh/resource-policy': 'keep' } });
    await rig.apply('app', [...maps('abcde'), marked, claim('data')], { namespace });
    await rig.apply('other', maps('b'), { namespace });
    await cluster.ok('DELETE', `${configMaps()}/c`);
    await cluster.ok('PATCH', `${configMaps()}/d`, { metadata: { annotations: { 'tidemark.dev/prune': 'false' } } });
    await expect(plan(maps('a'), pruning({ objects: 0 }))).rejects.toThrow(/1 of 7 objects in one \(\S+ \S+\/e\)$/);

    const fault = rig.proxy.inject(() => true, { cut: true }, Infinity);
    await expect(plan(maps('a'), pruning({ objects: 2 }))).rejects.toThrow(/3 of 7 .* could not be asked/);
    await plan(maps('a'), pruning({ objects: 3 }));
    fault.lift();
    await rig.apply('app', maps('a'), pruning({ objects: 1 }));
    expect(await liveNames()).toEqual(['a', 'b', 'd', 'm']);
  });

  it('counts, in a paused cluster, what an unwritten revision has yet to delete and to write', async () => {
    await rig.apply('app', maps('abc'), { namespace });
    await rig.call('PUT', '/v1/pauses', { cluster: 'one' });
    await rig.apply('app', maps('abx'), pruning({ objects: 1 }));
    await expect(rig.commit('app', maps('a'), pruning({ objects: 2 }))).rejects.toThrow(
      /3 of 4 objects .* counting 1 that revision 2 may yet write/,
    );
  });

  it('holds for each cluster alone, and for a rollback', async () => {
    await putCluster(rig.services, 'two', { access: { type: 'local' } });
    const target = { clusters: ['one', 'two'] };
    await rig.apply('app', maps('a'), { ...pruning(), target });
    await rig.apply('app', maps('abc'), { namespace, target });
    const rollback = (step: string, objects: number) =>
      rig.call('POST', `/v1/bundles/app/rollback${step}`, { maxPrune: { objects } });
    for (const step of ['/plans', '/diffs', '']) await expect(rollback(step, 1)).rejects.toThrow(/in one .* in two/);
    expect(await rollback('', 2)).toMatchObject({ number: 3 });
  });
});

it('lets one of several applies with the same ifRevision through', async () => {
  await expect(plan(maps('a'), { ifRevision: 1 })).rejects.toThrow('has no revision');
  const proposals = await Promise.all(maps('abc').map((one) => rig.propose('app', [one], { ifRevision: 0 })));
  const ends = await Promise.allSettled(proposals.map((body) => rig.call('POST', '/v1/bundles/app/revisions', body)));
  expect(ends.map(({ status }) => status).sort()).toEqual(['fulfilled', 'rejected', 'rejected']);
  await expect(plan(maps('a'), { ifRevision: 2 })).rejects.toThrow('is at revision 1');
  expect(await rig.commit('app', maps('d'), { ifRevision: 1 })).toMatchObject({ number: 2 });
});

it('says what an apply, a diff and a rollback end', async () => {
  await putCluster(rig.services, 'two', { access: { type: 'local' }, labels: { fleet: 'y' } });
  const options = { observe: true, prune: true, takeOver: true, allowDelete: ['Namespace'], ignore: ['*:data.a'] };
  await rig.commit('app', maps('ab'), { target: { selector: 'fleet=y' }, options });
  const diff = await rig.call('POST', '/v1/bundles/app/diffs', await rig.propose('app', maps('a'), { namespace }));
  expect(diff.ends).toMatchObject([
    { what: 'clusters', names: ['two'] },
    { what: 'selector', names: ['fleet=y'] },
    { what: 'observe' },
    { what: 'ignore', names: ['*:data.a'] },
    ...['prune', 'allowDelete', 'takeOver', 'objects'].map((what) => ({ what })),
  ]);
  expect((await rig.commit('app', maps('a'), { namespace })).ends).toEqual(diff.ends);
  expect((await rig.commit('app', maps('a'), { namespace })).ends).toEqual([]);
  expect((await rig.call('POST', '/v1/bundles/app/rollback')).ends).toMatchObject([
    { what: 'clusters', names: ['one'] },
    { what: 'writing' },
    { what: 'objects' },
  ]);
});

it('warns of each ignore rule that matches nothing, and of no other', async () => {
  const containers = 'Deployment:spec.template.spec.containers';
  const good = ['deployment/web:spec.replicas', `${containers}[name=app].image`, `${containers}[*]`, 'Secret:data.k'];
  const bad = {
    'Deploymnt:spec.replicas': 'kind',
    'Deployment/wbe:spec.replicas': 'name',
    '*:spec.replcas': 'path',
    [`${containers}[name=ap].image`]: 'path',
    [`${containers}.image`]: 'path',
    'Secret:stringData.k': 'path',
  };
  const options = { ignore: [...good, ...Object.keys(bad)] };
  const { warnings } = await rig.commit('app', [deployment('web', 'web'), secret('s', { k: 'v' })], { options });
  expect(warnings.map((text: string) => /^--ignore (\S+) matches nothing: .* (\w+)$/.exec(text)?.slice(1))).toEqual(
    Object.entries(bad),
  );
});

it('names hooks that are left out, does not count them, and refuses a bundle of nothing else', async () => {
  await expect(rig.commit('app', [hook], pruning())).rejects.toThrow('no objects to apply, only hooks');
  const named = { objects: 1, leftOut: [{ object: { name: 'hook' }, reason: expect.stringContaining('pre-delete') }] };
  expect(await rig.commit('app', [hook, ...maps('a')])).toMatchObject(named);
  await rig.commit('app', maps('b'));
  expect(await rig.call('POST', '/v1/bundles/app/rollback')).toMatchObject(named);
});

it('shows a token only revisions that lie within its scope', async () => {
  await putCluster(rig.services, 'two', { access: { type: 'local' } });
  await rig.commit('app', maps('a'), { namespace: 'elsewhere' });
  await rig.commit('app', maps('b'), { namespace, target: { clusters: ['one', 'two'] } });
  const show = (query: string, scope: object) =>
    rig.call('GET', `/v1/bundles/app/manifests?${query}`, {}, { ...ADMIN, role: 'viewer', ...scope });
  const shown = { revision: 2, manifests: [{ object: { metadata: { name: 'b', namespace } } }] };
  expect(await show('', { namespaces: [namespace] })).toMatchObject(shown);
  expect(await show('cluster=two', { clusters: ['two'] })).toMatchObject(shown);
  await expect(show('revision=1', { namespaces: [namespace] })).rejects.toThrow('reaches beyond');
  await expect(show('', { clusters: ['two'] })).rejects.toThrow('reaches beyond');
  await expect(show('cluster=one', { clusters: ['two'] })).rejects.toThrow('no access');
  await expect(show('cluster=two&revision=1', { clusters: ['two'] })).rejects.toThrow('is not for the cluster');
});
