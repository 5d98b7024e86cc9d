import { describe, expect, it } from 'vitest';
import { desiredHashOf } from '../../lib/inventory/records.ts';
import { digest } from '../../lib/kube/digest.ts';
import { claim, configMap, deployment, secret } from './samples.ts';
import { cluster, configMaps, liveNames, namespace, rig, useRig, writes } from './setup.ts';

useRig();

const frozen = (a: string, metadata = {}) => ({ ...configMap('c', { a }, metadata), immutable: true });
const having = (options: object) => ({ namespace, options });
const recreating = (...allowDelete: string[]) => having({ recreate: ['*'], allowDelete });
const deletions = () => writes().filter(({ method }) => method === 'DELETE');
const creations = () => writes().filter(({ method, status }) => method === 'POST' && status === 201);
const first = async () => (await rig.status('app')).objects[0];
const value = async () => (await cluster.ok('GET', `${configMaps()}/c`)).data.a;

async function diffOf(objects: object[], settings: object) {
  const { jobs } = await rig.call('POST', '/v1/bundles/app/diffs', await rig.propose('app', objects, settings));
  return (await rig.call('GET', `/v1/clusters/one/jobs/${jobs[0].id}`)).result.differences;
}

it('refuses a selector that cannot be meant, and stores no revision', async () => {
  for (const [options, message] of [
    [{ recreate: ['Job'] }, '--recreate Job matches nothing: the bundle has no object of that kind'],
    [{ createOnly: ['configmap/d'] }, `--create-only configmap/d matches nothing: the bundle has only ConfigMap`],
    [{ recreate: ['ConfigMap/'] }, '--recreate "ConfigMap/" is not KIND[/NAME]'],
    [{ recreate: ['ConfigMap'], createOnly: ['*/c'] }, `both match ConfigMap ${namespace}/c`],
  ] as const) {
    await expect(rig.commit('app', [frozen('1')], having(options))).rejects.toThrow(message);
  }
  await expect(rig.call('GET', '/v1/bundles/app/revisions')).rejects.toThrow('app');
});

it('changes the hash of only the objects that an option is for', () => {
  const entry = { kind: 'Job', name: 'a', digest: 'd' };
  const options = { observe: false, takeOver: false, ignore: [], allowDelete: [] };
  const hash = (more: object) => desiredHashOf(entry, { ...options, ...more });
  expect(hash({ recreate: ['Job/b'], createOnly: ['Secret'] })).toBe(digest(['d', false, false, []]));
  const others = [{}, { strict: true }, { recreate: ['job'] }, { createOnly: ['Job/a'] }];
  expect(new Set(others.map(hash)).size).toBe(others.length);
});

it('with --strict records a repair, which --observe and diff show first, and reports its end', async () => {
  const objects = [configMap('c')];
  await rig.apply('app', objects, having({}));
  const metadata = { labels: { debug: '1' }, annotations: { 'tidemark.dev/prune': 'false' } };
  await cluster.ok('PATCH', `${configMaps()}/c?fieldManager=kubectl-label`, { metadata });
  const fields = ['metadata.labels.debug'];
  await rig.apply('app', objects, having({ strict: true, observe: true }));
  expect(await first()).toMatchObject({ lastKnown: 'Drifted' });
  expect(await diffOf(objects, having({ strict: true }))).toMatchObject([{ action: 'patch', fields }]);
  await rig.apply('app', objects, having({ strict: true }));
  expect(await first()).toMatchObject({ lastKnown: 'InSync', lastRepair: { fields } });
  expect((await rig.commit('app', objects, having({}))).ends).toMatchObject([{ what: 'strict' }]);
});

it('with --create-only shows no difference, warns before overwriting, and prunes as ever', async () => {
  await cluster.ok('POST', configMaps(), configMap('c', { a: 'theirs' }));
  const objects = [configMap('c'), configMap('d')];
  expect(await diffOf(objects, having({ createOnly: ['*'] }))).toMatchObject([{ object: { name: 'd' } }]);
  await rig.apply('app', objects, having({ createOnly: ['*'] }));
  expect([(await first()).lastKnown, await value()]).toEqual(['InSync', 'theirs']);
  const { ends } = await rig.apply('app', objects, having({ createOnly: ['ConfigMap/c'] }));
  expect(ends).toMatchObject([{ what: 'createOnly', names: [`ConfigMap ${namespace}/d`] }]);
  const last = await rig.apply('app', [configMap('d')], having({ prune: true }));
  expect([last.ends, await liveNames()]).toMatchObject([[{ what: 'objects' }], ['d']]);
});

describe('--recreate', () => {
  it('is named by diff as a deletion, and shows nothing of a Secret', async () => {
    const sealed = (password: string) => [{ ...secret('s', { password }), immutable: true }];
    await rig.apply('app', sealed('hunter1'), having({}));
    await rig.apply('app', sealed('hunter2'), having({}));
    expect(await first()).toMatchObject({ lastKnown: 'Failed', permanent: true });
    expect(await diffOf(sealed('hunter2'), recreating())).toMatchObject([
      { action: 'delete', recreate: true, fields: ['data'], after: { data: { password: '(hidden, changed)' } } },
    ]);
    expect(deletions()).toEqual([]);
    await rig.apply('app', sealed('hunter2'), recreating());
    expect([(await first()).lastKnown, deletions().length]).toEqual(['InSync', 1]);
    expect(JSON.stringify([rig.said, await rig.items()])).not.toMatch(new RegExp(`hunter|${btoa('hunter')}`));
  });

  it('spares a marked object, and one whose dependent is marked, until the command is repeated', async () => {
    const KEEP = { annotations: { 'helm.sh/resource-policy': 'keep' } };
    await rig.apply('app', [frozen('1')], recreating());
    await rig.apply('app', [frozen('2', KEEP)], recreating());
    expect(await diffOf([frozen('2', KEEP)], recreating())).toMatchObject([{ action: 'fail' }]);
    const { metadata } = await cluster.ok('PATCH', `${configMaps()}/c`, { metadata: KEEP });
    expect((await diffOf([frozen('2')], recreating()))[0].reason).toContain('it has helm.sh/resource-policy: keep');
    await cluster.ok('PATCH', `${configMaps()}/c`, { metadata: { annotations: null } });

    const ownerReferences = [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'c', uid: metadata.uid }];
    await cluster.ok('POST', configMaps(), configMap('child', {}, { ...KEEP, ownerReferences }));
    await rig.apply('app', [frozen('2')], recreating());
    await cluster.ok('PATCH', `${configMaps()}/child`, { metadata: { annotations: null } });
    rig.clock.ahead = 2 * 3600_000;
    await rig.sync();
    expect(deletions()).toEqual([]);
    expect(await diffOf([frozen('2')], recreating())).toMatchObject([
      { action: 'delete', cascade: [{ name: 'child' }] },
    ]);
    await rig.apply('app', [frozen('2')], recreating());
    expect(await value()).toBe('2');
  });

  it('needs --allow-delete for a claim, and for a StatefulSet that would take its claims along', async () => {
    const objects = (mode: string) => {
      const { spec } = claim('data');
      const set = { ...deployment('db', 'db:1'), kind: 'StatefulSet' };
      const volumeClaimTemplates = [{ metadata: { name: 'data' }, spec: { ...spec, accessModes: [mode] } }];
      const persistentVolumeClaimRetentionPolicy = { whenDeleted: 'Delete' };
      return [
        { ...claim('own'), spec: volumeClaimTemplates[0].spec },
        { ...set, spec: { ...set.spec, volumeClaimTemplates, persistentVolumeClaimRetentionPolicy } },
      ];
    };
    await rig.apply('app', objects('ReadWriteOnce'), recreating());
    await cluster.ok('POST', `/api/v1/namespaces/${namespace}/persistentvolumeclaims`, claim('data-db-0'));
    const held = { action: 'fail', reason: expect.stringContaining('apply with --allow-delete PersistentVolumeClaim') };
    expect(await diffOf(objects('ReadWriteMany'), recreating())).toMatchObject([held, held]);
    await rig.apply('app', objects('ReadWriteMany'), recreating());
    expect(deletions()).toEqual([]);
    const consenting = recreating('PersistentVolumeClaim');
    expect(await diffOf(objects('ReadWriteMany'), consenting)).toMatchObject([
      { action: 'delete' },
      { action: 'delete', cascade: [{ name: 'data-db-0' }] },
    ]);
    await rig.apply('app', objects('ReadWriteMany'), consenting);
    expect(deletions()).toHaveLength(2);
  });

  it('waits for a finalizer, and then creates the object once', async () => {
    await rig.apply('app', [frozen('1')], recreating());
    await cluster.ok('PATCH', `${configMaps()}/c`, { metadata: { finalizers: ['example.com/hold'] } });
    await rig.apply('app', [frozen('2')], recreating());
    await rig.sync();
    expect([(await first()).lastKnown, await value()]).toEqual(['Pending', '1']);
    await cluster.ok('PATCH', `${configMaps()}/c`, { metadata: { finalizers: null } });
    await rig.sync();
    expect([await value(), deletions().length, creations().length]).toEqual(['2', 1, 2]);
  });

  it.each(['DELETE', 'POST'])('makes the object once when a second worker overtakes the %s', async (method) => {
    await rig.apply('app', [frozen('1')], recreating());
    await rig.commit('app', [frozen('2')], recreating());
    const [message] = rig.queue;
    const overtaken = rig.proxy.inject(
      (request) => request.method === method && !request.path.includes('dryRun'),
      { before: () => rig.work(message) },
      1,
    );
    await rig.drain();
    const deleted = deletions().filter(({ status }) => status === 200);
    expect([overtaken.hits, deleted.length, creations().length, await value()]).toEqual([1, 1, 2, '2']);
    expect((await first()).lastKnown).toBe('InSync');
  });

  it('sends no DELETE once a newer revision has come', async () => {
    await rig.apply('app', [frozen('1')], recreating());
    async function before() {
      await rig.commit('app', [frozen('1')], recreating());
      // A worker trusts its reading of the revision for 200 ms.
      await new Promise((resolve) => setTimeout(resolve, 210));
    }
    const cutIn = rig.proxy.inject(({ method, path }) => method === 'POST' && path.includes('dryRun'), { before }, 1);
    await rig.apply('app', [frozen('2')], recreating());
    expect([cutIn.hits, deletions(), (await first()).lastKnown]).toEqual([1, [], 'InSync']);
  });
});
