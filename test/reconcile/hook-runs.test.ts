import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { reconcile } from '../../lib/workers/reconcile.ts';
import { eventually } from '../support/eventually.ts';
import { configMap, helm, job, openHookRig, pod, wave } from './hook-rig.ts';

let rig: Awaited<ReturnType<typeof openHookRig>>;
beforeAll(async () => void (rig = await openHookRig()));
afterAll(() => rig.stop());

const ALWAYS = 'pre-install,pre-upgrade';
const argo = (when: string, more: object = {}) => ({ 'argocd.argoproj.io/hook': when, ...more });
const check = (bundle: string) =>
  reconcile(rig.tidemark.services, { type: 'check', cluster: 'one', bundle }, Date.now() + 300_000);
const named = (status, name: string) => status.clusters[0].objects.find((one) => one.name === name);
const FINISHED = { rollout: { phase: 'Finished' } };

describe.concurrent('the order of hooks', () => {
  test('install hooks, then upgrade hooks, then none for a rollback; each as its diff said', async () => {
    const app = await rig.newBundle();
    const objects = (value: string) => [
      configMap('app', {}, value),
      pod('smoke', helm('post-install,post-upgrade')),
      job('migrate', helm(ALWAYS, 'hook-succeeded')),
      configMap('settings', helm(ALWAYS, 'hook-succeeded', -1)),
      configMap('once', helm('pre-install', undefined, -2)),
    ];
    const planned = (diff) => diff.hooks.map((one) => `${one.phase} ${one.object.name}${one.deletesFirst ? '!' : ''}`);
    expect(planned(await app.diff(objects('1')))).toEqual(['pre once', 'pre settings', 'pre migrate', 'post smoke']);
    expect(await app.apply(objects('1'))).toMatchObject(FINISHED);
    const pre = ['POST settings', 'POST migrate', 'DELETE migrate', 'DELETE settings'];
    expect(app.takeWrites()).toEqual(['POST once', ...pre, 'POST app', 'POST smoke']);
    expect(await app.diff(objects('1'))).not.toHaveProperty('hooks');

    const diff = await app.diff(objects('2'));
    expect(planned(diff)).toEqual(['pre settings', 'pre migrate', 'post smoke!']);
    expect(diff).toMatchObject({ newRevision: true, hooks: [{ deletedAfter: ['succeeded'] }, {}, {}] });
    await app.apply(objects('2'));
    expect(app.takeWrites()).toEqual([...pre, 'PATCH app', 'DELETE smoke', 'POST smoke']);

    // A hook is never drift.
    await rig.cluster.ok('DELETE', app.pathOf('pods', 'smoke'));
    await rig.cluster.ok('PATCH', app.pathOf('configmaps', 'once'), { data: { value: 'edited' } });
    await check(app.namespace);
    const status = await app.status();
    expect(status).toMatchObject({ state: 'InSync', health: 'Healthy' });
    expect(named(status, 'migrate')).toMatchObject({ hook: true, healthReason: 'it is complete' });
    expect(named(status, 'once')).toMatchObject({ hook: true, healthReason: 'it does not run for this revision' });

    await rig.call('POST', `${app.url}/rollback`, {});
    expect(await app.ended()).toMatchObject({ ...FINISHED, revision: 3 });
    expect(app.takeWrites()).toEqual(['PATCH app']);
  });

  test('Sync hooks run in their waves and are deleted after the last, and pruning goes down the waves', async () => {
    const app = await rig.newBundle();
    const policy = { 'argocd.argoproj.io/hook-delete-policy': 'HookSucceeded' };
    const unnamed = pod('', argo('Sync', wave(1)));
    const objects = [
      configMap('high', wave(2)),
      { ...unnamed, metadata: { generateName: 'seed-', annotations: unnamed.metadata.annotations } },
      configMap('login', argo('Sync', { ...wave(-1), ...policy })),
      configMap('low', wave(-1)),
    ];
    await expect(app.commit(objects, { rollout: undefined })).rejects.toThrow(/app.yaml:2: .* only with --rollout/);
    await expect(app.commit([configMap('a', wave(0.5))])).rejects.toThrow('app.yaml:1: ConfigMap a: the annotation');
    expect(await app.apply(objects)).toMatchObject({ ...FINISHED, revision: 1 });
    expect(app.takeWrites()).toEqual(['POST low', 'POST login', 'POST seed-hook', 'DELETE login', 'POST high']);

    const { differences } = await app.diff([configMap('new')], { prune: true });
    expect(differences.map(({ object }) => object.name)).toEqual(['new', 'high', 'seed-hook', 'low']);
    const isHigh = ({ method, path }) => method === 'DELETE' && path === app.pathOf('configmaps', 'high');
    const refusal = rig.proxy.inject(isHigh, { fail: { status: 403 } });
    await app.apply([configMap('new')], { prune: true });
    expect(new Set(app.takeWrites())).toEqual(new Set(['POST new', 'DELETE high']));
    refusal.lift();
    await app.apply([configMap('new')], { prune: true });
    await eventually(async () => expect((await app.status()).clusters[0].dropped).toEqual([]));
    expect(app.takeWrites().slice(-3)).toEqual(['DELETE high', 'DELETE seed-hook', 'DELETE low']);
  });

  test('a failed hook stops the rollout, and the delete policies are still carried out', async () => {
    const app = await rig.newBundle();
    const status = await app.apply([
      configMap('app'),
      configMap('a', helm(ALWAYS, 'hook-succeeded')),
      pod('b', helm(ALWAYS, 'hook-failed'), 'app:1-crash'),
      configMap('c', helm(ALWAYS)),
    ]);
    expect(status.rollout.failure.reason).toMatch(/Pod .*\/b is Degraded/);
    expect(named(status, 'b')).toMatchObject({ state: 'Failed', health: 'Degraded' });
    expect(app.takeWrites()).toEqual(['POST a', 'POST b', 'DELETE b', 'DELETE a']);
  });

  test('an old hook object is not deleted for an invalid one, and one that was never cleaned up is', async () => {
    const app = await rig.newBundle();
    const stuck = pod('b', helm(ALWAYS, 'hook-succeeded'), 'app:does-not-exist');
    await app.commit([configMap('a', helm(ALWAYS)), stuck]);
    await app.heldUp('Image');
    const invalid = { ...configMap('a', helm(ALWAYS)), data: { 'not a key': '' } };
    expect((await app.apply([invalid, stuck])).rollout.failure.reason).toContain('not a key');
    expect(app.takeWrites()).toEqual(['POST a', 'POST b']);
    expect(await app.apply([pod('b', helm(ALWAYS, 'hook-succeeded'))])).toMatchObject(FINISHED);
  });

  test('an automatic rollback to a revision without --rollout does not run its migration', async () => {
    const app = await rig.newBundle();
    const migrate = (image: string) => pod('migrate', helm(ALWAYS, 'hook-succeeded'), image);
    await app.commit([migrate('app:1'), configMap('app')], { rollout: undefined });
    await eventually(async () => expect((await app.status()).state).toBe('InSync'));
    const options = { rollout: { rollbackOnFailure: true }, degradedWhen: ['ConfigMap:data.value == "bad"'] };
    await app.commit([migrate('app:2'), configMap('app', {}, 'bad')], options);
    await eventually(async () => expect(await app.status()).toMatchObject({ revision: 3, state: 'InSync' }));
    expect(app.takeWrites().filter((one) => one === 'POST migrate')).toHaveLength(2);
  });

  test("an object goes from ordinary to hook and back, and a deleted bundle's hooks are pruned", async () => {
    const app = await rig.newBundle();
    await app.apply([configMap('a')]);
    await app.apply([configMap('a', helm(ALWAYS))]);
    await app.apply([configMap('a'), configMap('b', helm(ALWAYS))]);
    expect(app.takeWrites()).toEqual(['POST a', 'DELETE a', 'POST a', 'POST b', 'PATCH a']);
    const { metadata } = await rig.cluster.ok('GET', app.pathOf('configmaps', 'a'));
    expect(metadata.annotations).not.toHaveProperty(['helm.sh/hook']);
    await rig.call('DELETE', `${app.url}?prune=true`);
    await eventually(async () => expect(await app.exists('configmaps', 'b')).toBe(false));
  });
});

describe.concurrent('a hook runs once', () => {
  test('with many workers, and a time to live of 0', async () => {
    const app = await rig.newBundle();
    await app.commit([job('migrate', helm(ALWAYS), 'app:1', { ttlSecondsAfterFinished: 0 }), configMap('app')]);
    await Promise.all([1, 2, 3].map(() => check(app.namespace)));
    expect(await app.ended()).toMatchObject(FINISHED);
    await eventually(async () => expect(await app.exists('jobs', 'migrate')).toBe(false));
    await check(app.namespace);
    expect(app.takeWrites().filter((one) => one.endsWith('migrate'))).toEqual(['POST migrate']);
  });

  test('waiting asks the cluster nothing, and a hook that is removed before it ends has failed', async () => {
    const app = await rig.newBundle();
    await app.commit([pod('slow', helm(ALWAYS), 'app:does-not-exist')]);
    await app.heldUp('Image');
    const before = app.requests().length;
    await check(app.namespace);
    expect(app.requests()).toHaveLength(before);
    await rig.cluster.ok('DELETE', `${app.pathOf('pods', 'slow')}?gracePeriodSeconds=0`);
    expect((await app.ended()).rollout.failure.reason).toContain('it was removed before it ended');
    expect(app.takeWrites()).toEqual(['POST slow']);
  });

  test('when the request arrives late, and the hook has run and gone before anyone looks', async () => {
    const app = await rig.newBundle();
    rig.proxy.inject(app.isCreation, { fail: { status: 504 } }, 1);
    await app.commit([pod('migrate', helm(ALWAYS))]);
    await app.heldUp('it is not known yet');
    await rig.call('PUT', '/v1/pauses', { bundle: app.namespace });
    await rig.cluster.ok('POST', app.pathOf('pods'), app.requests().find(app.isCreation)!.body);
    const path = app.pathOf('pods', 'migrate');
    await eventually(async () => expect((await rig.cluster.ok('GET', path)).status.phase).toBe('Succeeded'));
    await rig.cluster.ok('DELETE', path);
    await eventually(async () => expect(await app.exists('pods', 'migrate')).toBe(false));
    await rig.call('DELETE', `/v1/pauses?bundle=${app.namespace}`);
    expect(await app.ended()).toMatchObject(FINISHED);
    expect(app.takeWrites()).toEqual(['POST migrate']);
  });

  test('when the reply is lost', async () => {
    const app = await rig.newBundle();
    rig.proxy.inject(app.isCreation, { fail: { status: 504 }, after: true }, 1);
    expect(await app.apply([pod('migrate', helm(ALWAYS))])).toMatchObject(FINISHED);
    expect(app.takeWrites()).toEqual(['POST migrate']);
  });

  test.each([false, true])('a lost request is sent again only if history is whole (gap: %s)', async (gap) => {
    const app = await rig.newBundle();
    rig.proxy.inject(app.isCreation, { fail: { status: 504 } }, 1);
    await app.commit([pod('migrate', helm(ALWAYS))]);
    await app.heldUp('it is not known yet');
    await check(app.namespace);
    expect(app.takeWrites()).toEqual(['POST migrate']);
    await app.ageRequest('migrate', gap);
    await check(app.namespace);
    const { rollout } = await app.ended();
    expect(rollout.failure?.reason ?? rollout.phase).toContain(gap ? 'cannot show whether it ran' : 'Finished');
    expect(app.takeWrites()).toEqual(gap ? [] : ['POST migrate']);
  });
});

describe.concurrent("deleting a hook's object", () => {
  test("an earlier Helm run's hook is replaced, however slowly it goes", async () => {
    const app = await rig.newBundle();
    const hook = configMap('a', helm(ALWAYS));
    const finalizers = ['example.com/hold'];
    const old = await rig.cluster.ok('POST', app.pathOf('configmaps'), {
      ...hook,
      metadata: { ...hook.metadata, finalizers },
    });
    await app.commit([hook]);
    await app.heldUp('is being deleted');
    await rig.cluster.ok('PATCH', app.pathOf('configmaps', 'a'), { metadata: { finalizers: null } });
    expect(await app.ended()).toMatchObject(FINISHED);
    expect(app.takeWrites()).toEqual(['DELETE a', 'POST a']);
    const deletion = app.requests().find(({ method }) => method === 'DELETE')!;
    expect(JSON.parse(deletion.body).preconditions.uid).toBe(old.metadata.uid);
  });

  test.each([
    ['is no hook', {}, undefined],
    ['tidemark.dev/paused', { ...helm(ALWAYS), 'tidemark.dev/paused': 'true' }, undefined],
    ['resource-policy: keep', { ...helm(ALWAYS), 'helm.sh/resource-policy': 'keep' }, undefined],
    ['lacks before-hook-creation', helm(ALWAYS), 'hook-succeeded'],
  ])('an object in the way stays: %s', async (reason, annotations, policy) => {
    const app = await rig.newBundle();
    await rig.cluster.ok('POST', app.pathOf('configmaps'), configMap('a', annotations, 'old'));
    const objects = [configMap('a', helm(ALWAYS, policy))];
    expect((await app.diff(objects)).hooks).toMatchObject([
      { action: 'fail', reason: expect.stringContaining(reason) },
    ]);
    expect((await app.apply(objects)).rollout.failure.reason).toContain(reason);
    expect(app.takeWrites()).toEqual([]);
  });

  test("another bundle's hook stays", async () => {
    const [app, other] = await Promise.all([rig.newBundle(), rig.newBundle()]);
    const hook = configMap('a', helm(ALWAYS));
    await app.apply([hook]);
    const { rollout } = await other.apply([{ ...hook, metadata: { ...hook.metadata, namespace: app.namespace } }]);
    expect(rollout.failure.reason).toContain(`it belongs to the bundle ${app.namespace}`);
    expect(app.takeWrites()).toEqual(['POST a']);
  });

  test('data stays without consent, be it the hook or what the hook owns', async () => {
    const app = await rig.newBundle();
    const claim = (metadata: object) => ({
      apiVersion: 'v1',
      kind: 'PersistentVolumeClaim',
      metadata,
      spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
    });
    const hooks = [claim({ name: 'data', annotations: helm(ALWAYS) }), configMap('owner', helm(ALWAYS))];
    await app.apply(hooks);
    const { uid } = (await rig.cluster.ok('GET', app.pathOf('configmaps', 'owner'))).metadata;
    const ownerReferences = [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'owner', uid }];
    await rig.cluster.ok('POST', app.pathOf('persistentvolumeclaims'), claim({ name: 'owned', ownerReferences }));
    const kept = { action: 'keep', reason: expect.stringContaining('--allow-delete PersistentVolumeClaim') };
    expect((await app.diff([...hooks, configMap('app')])).hooks).toMatchObject([kept, kept]);
    expect((await app.diff(hooks, { allowDelete: ['PersistentVolumeClaim'] })).hooks).toMatchObject([
      { deletesFirst: true },
      { deletesFirst: true, cascade: [{ name: 'owned' }] },
    ]);
    expect(await app.apply([...hooks, configMap('app')])).toMatchObject(FINISHED);
    expect(app.takeWrites()).toEqual(['POST data', 'POST owner', 'POST app']);
  });

  test('a generated password stays with --create-only', async () => {
    const app = await rig.newBundle();
    const options = { createOnly: ['ConfigMap/password'] };
    await app.apply([configMap('password', helm(ALWAYS), 'first')], options);
    expect(await app.apply([configMap('password', helm(ALWAYS), 'second')], options)).toMatchObject(FINISHED);
    expect(app.takeWrites()).toEqual(['POST password']);
  });

  test('a CRD is never deleted', async () => {
    const app = await rig.newBundle();
    const group = `${app.namespace}.example.com`;
    const schema = { openAPIV3Schema: { type: 'object' } };
    const definition = {
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: `widgets.${group}`, annotations: helm(ALWAYS, 'before-hook-creation,hook-succeeded') },
      spec: {
        group,
        scope: 'Namespaced',
        names: { kind: 'Widget', plural: 'widgets' },
        versions: [{ name: 'v1', served: true, storage: true, schema }],
      },
    };
    const options = { allowDelete: ['CustomResourceDefinition'] };
    expect(await app.apply([definition], options)).toMatchObject(FINISHED);
    expect(await app.apply([definition, configMap('app')], options)).toMatchObject(FINISHED);
    expect(rig.proxy.requests.filter(({ method, path }) => method === 'DELETE' && path.includes(group))).toEqual([]);
    await rig.cluster.ok('DELETE', `/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.${group}`);
  });

  test("a Secret hook's values reach no diff, status or log", async () => {
    const app = await rig.newBundle();
    const value = 'hunter2-of-a-hook';
    const metadata = { name: 'login', annotations: helm(ALWAYS) };
    const objects = [{ apiVersion: 'v1', kind: 'Secret', metadata, stringData: { value } }];
    const diff = await app.diff(objects);
    rig.proxy.inject(app.isCreation, { fail: { status: 400, body: { message: `denied: ${value}` } } });
    const status = await app.apply(objects);
    expect([diff.hooks[0].action, status.rollout.phase]).toEqual(['run', 'Failed']);
    const said = JSON.stringify([diff, status, rig.tidemark.log.lines]);
    for (const form of [value, btoa(value)]) expect(said).not.toContain(form);
  });
});
