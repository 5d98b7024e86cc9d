import { describe, expect, it } from 'vitest';
import { eventually } from '../support/eventually.ts';
import { claim, configMap, deployment, namespaceNamed, widget, widgetDefinition } from './samples.ts';
import { cluster, configMaps, liveNames, namespace, rig, useRig, writes } from './setup.ts';

useRig();

const [a, b] = [configMap('a'), configMap('b')];
const KEEP = { annotations: { 'helm.sh/resource-policy': 'keep' } };
const PAUSED = { metadata: { annotations: { 'tidemark.dev/paused': 'true' } } };
const pruning = (...allowDelete: string[]) => ({ namespace, options: { prune: true, allowDelete } });
const claims = (at = namespace) => `/api/v1/namespaces/${at}/persistentvolumeclaims`;
const isDelete = ({ method }: { method: string }) => method === 'DELETE';
const deleted = () => writes().flatMap((request) => (isDelete(request) ? request.path.split('/').at(-1)! : []));

interface Shown {
  object: { name: string };
  action: string;
  reason?: string;
}

async function diffOf(objects: object[], settings: object): Promise<Shown[]> {
  const { jobs } = await rig.call('POST', '/v1/bundles/app/diffs', await rig.propose('app', objects, settings));
  return (await rig.call('GET', `/v1/clusters/one/jobs/${jobs[0].id}`)).result.differences;
}

/** Runs diff and then apply, checks that they agree, and gives diff's `action: reason` for each dropped object. */
async function prune(objects: object[], settings: object = pruning()) {
  const shown = await diffOf(objects, settings);
  const before = deleted().length;
  await rig.apply('app', objects, settings);
  const named = (wanted: string) => shown.filter(({ action }) => action === wanted);
  const nameOf = ({ object }: Shown) => object.name;
  expect(deleted().slice(before).sort()).toEqual(named('delete').map(nameOf).sort());
  const kept = (await rig.status('app')).dropped.map(({ name, reason }: Record<string, string>) => [name, reason]);
  expect(Object.fromEntries(kept)).toEqual(Object.fromEntries(named('keep').map((one) => [nameOf(one), one.reason])));
  const dropped = [...named('delete'), ...named('keep')];
  return Object.fromEntries(dropped.map((one) => [nameOf(one), `${one.action}: ${one.reason ?? ''}`]));
}

async function ownedBy(...paths: string[]) {
  const owners = await Promise.all(paths.map((path) => cluster.ok('GET', path)));
  return {
    ownerReferences: owners.map(({ apiVersion, kind, metadata: { name, uid } }) => ({ apiVersion, kind, name, uid })),
  };
}

describe('keep marks', () => {
  it('keep an object, whichever tool they are for', async () => {
    const marked = Object.entries({
      helm: KEEP,
      argo: { annotations: { 'argocd.argoproj.io/sync-options': 'Validate=false, Prune=false' } },
      confirm: { annotations: { 'argocd.argoproj.io/sync-options': 'Prune=confirm' } },
      undeletable: { annotations: { 'argocd.argoproj.io/sync-options': 'Delete=false' } },
      flux: { labels: { 'kustomize.toolkit.fluxcd.io/prune': 'Disabled' } },
      ours: { annotations: { 'tidemark.dev/prune': 'false' } },
      other: { annotations: { 'argocd.argoproj.io/sync-options': 'PruneLast=true', 'tidemark.dev/prune': 'true' } },
    }).map(([name, metadata]) => configMap(name, {}, metadata));
    await rig.apply('app', [a, b, ...marked], pruning());
    await cluster.ok('PATCH', `${configMaps()}/b`, { metadata: KEEP });
    expect(await prune([a])).toMatchObject({ b: expect.stringContaining('helm.sh/resource-policy: keep') });
    expect(deleted()).toEqual(['other']);
    await rig.call('DELETE', '/v1/bundles/app', { prune: true });
    await rig.drain();
    expect(deleted()).toEqual(['other', 'a']);
  });

  it('count in the last manifest, even one that was never written, until a later manifest has none', async () => {
    await rig.apply('app', [a, b], pruning());
    await rig.commit('app', [a, configMap('b', {}, KEEP)], pruning());
    expect(await prune([a])).toEqual({ b: expect.stringMatching(/^keep: its last manifest/) });
    await rig.apply('app', [a, b], pruning());
    expect(await prune([a])).toEqual({ b: 'delete: ' });
  });

  it('count when they are set between the last look and the deletion', async () => {
    await rig.apply('app', [a, b], pruning());
    const client = rig.proxy.client;
    rig.services.connect = async () => ({
      ...client,
      async send(request) {
        if (request.method === 'DELETE') await cluster.ok('PATCH', `${configMaps()}/b`, { metadata: KEEP });
        return client.send(request);
      },
    });
    await rig.apply('app', [a], pruning());
    expect(await liveNames()).toEqual(['a', 'b']);
  });
});

describe('what would go by cascade', () => {
  it('holds a Namespace for a marked object or a claim that no bundle made, and is named', async () => {
    const own = `${namespace}-own`;
    await rig.apply('app', [a, namespaceNamed(own)], pruning());
    await cluster.ok('POST', `/api/v1/namespaces/${own}/configmaps`, configMap('notes', {}, KEEP));
    await cluster.ok('POST', claims(own), claim('data'));
    expect((await prune([a], pruning('Namespace', 'PersistentVolumeClaim')))[own]).toMatch(/^keep.*notes.*policy/);
    await cluster.ok('PATCH', `/api/v1/namespaces/${own}/configmaps/notes`, { metadata: { annotations: null } });
    expect((await prune([a], pruning('Namespace')))[own]).toMatch(/^keep.*data.*--allow-delete PersistentVolumeClaim/);
    expect((await prune([a], pruning('Namespace', 'PersistentVolumeClaim')))[own]).toMatch(/^delete.*data.*notes/);
  });

  it('holds a definition for a marked object of it, or for a claim that one owns', async () => {
    const group = `${namespace}.example.com`;
    const [name, widgets] = [`widgets.${group}`, `/apis/${group}/v1/namespaces/${namespace}/widgets`];
    await rig.apply('app', [a, widgetDefinition(group)], pruning());
    await eventually(() => cluster.ok('POST', widgets, { ...widget(group, 'w'), metadata: { name: 'w', ...KEEP } }));
    await cluster.ok('POST', claims(), claim('data', await ownedBy(`${widgets}/w`)));
    expect((await prune([a], pruning('CustomResourceDefinition')))[name]).toMatch(/^keep.*Widget.*policy/);
    await cluster.ok('PATCH', `${widgets}/w`, { metadata: { annotations: null } });
    expect((await prune([a], pruning('CustomResourceDefinition')))[name]).toMatch(/^keep.*data.*--allow-delete/);
  });

  it('holds an owner for a dependent that is marked or still named, unless another owner keeps it', async () => {
    const owners = ['marked', 'named', 'shared', 'disowned'].map((name) => configMap(name));
    const of = (...names: string[]) => ownedBy(...names.map((name) => `${configMaps()}/${name}`));
    await rig.apply('app', [a, b, ...owners], pruning());
    await rig.apply('app', [a, b, configMap('c', {}, await of('disowned')), ...owners], pruning());
    await cluster.ok('POST', configMaps(), configMap('child', {}, await of('marked')));
    await cluster.ok('POST', configMaps(), configMap('grandchild', {}, { ...KEEP, ...(await of('child')) }));
    await cluster.ok('POST', configMaps(), configMap('both', {}, { ...KEEP, ...(await of('shared', 'a')) }));
    await cluster.ok('PATCH', `${configMaps()}/b`, { metadata: await of('named') });
    expect(await prune([a, b, configMap('c', {})])).toEqual({
      marked: expect.stringMatching(/^keep.*grandchild/),
      named: expect.stringMatching(/^keep.*\/b/),
      shared: 'delete: ',
      disowned: 'delete: ',
    });
  });

  it('fails a deletion while claims cannot be listed, but needs no right to list everything', async () => {
    await rig.apply('app', [a, b], pruning());
    const listsClaims = ({ path }: { path: string }) => path.startsWith(claims());
    rig.proxy.inject(listsClaims, { fail: { status: 500 } }, 1);
    await rig.apply('app', [a], pruning());
    expect((await rig.status('app')).dropped).toMatchObject([{ name: 'b', failed: true }]);
    rig.proxy.inject(listsClaims, { fail: { status: 403 } }, 2);
    expect(await prune([a])).toEqual({ b: expect.stringMatching(/^delete.*persistentvolumeclaims/) });
  });
});

describe('data', () => {
  const volume = (name: string, spec: object = {}, metadata: object = {}) => ({
    apiVersion: 'v1',
    kind: 'PersistentVolume',
    metadata: { name, ...metadata },
    spec: { capacity: { storage: '1Gi' }, accessModes: ['ReadOnlyMany'], hostPath: { path: '/none' }, ...spec },
  });
  const statefulSet = (name: string, whenDeleted: string) => ({
    ...deployment(name, 'db'),
    kind: 'StatefulSet',
    spec: {
      ...deployment(name, 'db').spec,
      persistentVolumeClaimRetentionPolicy: { whenDeleted },
      volumeClaimTemplates: [claim('data')],
    },
  });

  it('in a volume, or in the claims of a StatefulSet that deletes them, needs consent', async () => {
    await rig.apply('app', [a, volume(namespace), statefulSet('db', 'Delete'), statefulSet('safe', 'Retain')], {
      namespace,
    });
    await cluster.request('POST', claims(), claim('data-db-0'));
    expect(await prune([a])).toEqual({
      [namespace]: expect.stringMatching(/^keep.*--allow-delete PersistentVolume /),
      db: expect.stringMatching(/^keep.*data-db-0.*--allow-delete PersistentVolumeClaim/),
      safe: 'delete: ',
    });
    expect(await prune([a], pruning('PersistentVolume', 'PersistentVolumeClaim'))).toEqual({
      [namespace]: 'delete: ',
      db: expect.stringMatching(/^delete.*data-db-0/),
    });
  });

  it('in a marked volume holds the claim with which it would be reclaimed', async () => {
    await rig.apply('app', [a, claim('data')], { namespace });
    const claimRef = { namespace, name: 'data', uid: (await cluster.ok('GET', `${claims()}/data`)).metadata.uid };
    const bound = volume(namespace, { claimRef, persistentVolumeReclaimPolicy: 'Delete' }, KEEP);
    await cluster.ok('POST', '/api/v1/persistentvolumes', bound);
    expect((await prune([a], pruning('PersistentVolumeClaim')))['data']).toMatch(/^keep.*PersistentVolume test-/);
  });
});

describe('pruning waits until the revision is written', () => {
  it('for a paused object whose manifest has changed, and for no other', async () => {
    await rig.apply('app', [a, b, configMap('c')], pruning());
    await cluster.ok('PATCH', `${configMaps()}/a`, PAUSED);
    expect(await prune([a, b])).toEqual({ c: 'delete: ' });
    const changed = configMap('a', { a: '2' });
    expect(await diffOf([changed], pruning())).toMatchObject([
      { action: 'skip' },
      { action: 'delete', reason: `once ConfigMap ${namespace}/a has been written` },
    ]);
    await rig.apply('app', [changed], pruning());
    await rig.sync();
    expect(await liveNames()).toEqual(['a', 'b']);
    await cluster.ok('PATCH', `${configMaps()}/a`, { metadata: { annotations: null } });
    await rig.sync();
    expect(await liveNames()).toEqual(['a']);
  });

  it('for a contested object', async () => {
    const now = Date.now();
    rig.services.now = () => now;
    await rig.apply('app', [a, b], pruning());
    for (let round = 0; round < 11; round++) {
      await cluster.ok('PATCH', `${configMaps()}/a?fieldManager=operator`, { data: { a: 'theirs' } });
      await rig.apply('app', [a, b], pruning());
    }
    await rig.apply('app', [a], pruning());
    expect((await rig.status('app')).objects).toMatchObject([{ lastKnown: 'Contested' }]);
    expect(await liveNames()).toEqual(['a', 'b']);
  });
});

describe('one object under two names', () => {
  it('is not deleted when its manifest moves to an alias group', async () => {
    const common = { kind: 'Event', metadata: { name: 'e' }, reason: 'Tested', type: 'Normal' };
    const about = { kind: 'ConfigMap', name: 'a', namespace };
    await rig.apply('app', [{ ...common, apiVersion: 'v1', involvedObject: about }], pruning());
    expect(await prune([{ ...common, apiVersion: 'events.k8s.io/v1', regarding: about }])).toEqual({});
  });

  it('is deleted at another version when its own is no longer served, and never taken for gone', async () => {
    const group = `${namespace}.example.com`;
    const serving = (...served: string[]) => {
      const { spec, ...rest } = widgetDefinition(group);
      const versions = ['v1', 'v1beta1'].map((name) => {
        return { ...spec.versions[0], name, served: served.includes(name), storage: name === 'v1' };
      });
      return { ...rest, spec: { ...spec, versions } };
    };
    const at = (version: string, name: string) => `/apis/${group}/${version}/namespaces/${namespace}/widgets/${name}`;
    const old = (name: string) => ({ ...widget(group, name), apiVersion: `${group}/v1beta1` });
    const stopServing = async (version: string, objects: object[]) => {
      await rig.apply('app', objects, { namespace });
      await eventually(async () => expect((await cluster.request('GET', at(version, 'w'))).status).toBe(404));
    };
    await rig.apply('app', [serving('v1', 'v1beta1'), old('w')], pruning());
    await stopServing('v1beta1', [serving('v1')]);
    await stopServing('v1', [serving()]);
    await rig.apply('app', [serving()], pruning());
    expect((await rig.status('app')).dropped).toMatchObject([{ reason: expect.stringContaining('no version') }]);
    await rig.apply('app', [serving('v1', 'v1beta1'), old('w'), old('x')], pruning());
    await rig.apply('app', [serving('v1'), widget(group, 'w')], pruning());
    expect((await cluster.request('GET', at('v1', 'x'))).status).toBe(404);
  });
});
