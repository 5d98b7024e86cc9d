import { describe, expect, onTestFinished, test } from 'vitest';
import { isImmutableChange } from '../../lib/apply/immutable.ts';
import { rejectionOf } from '../../lib/apply/errors.ts';
import { configMap, customKind, deployment, job, secret, service } from './manifests.ts';
import { created, define, QUIET, subject, type Loose } from './subject.ts';

const RECREATE = { recreate: { consent: [], inspect: async () => ({}) } };
const asking = () => ({ recreate: { ...RECREATE.recreate, askedAt: Date.now() } });
const frozen = (value: string, metadata = {}) => ({ ...configMap({ a: value }, metadata), immutable: true });
const uidOf = async (it: { get: () => Promise<Loose> }) => (await it.get()).metadata.uid;

function workload(kind: string, app: string, spec = {}) {
  const manifest = { ...deployment({ spec }), kind };
  manifest.spec.selector = { matchLabels: { app } };
  manifest.spec.template.metadata = { labels: { app } };
  return manifest;
}
const claimSpec = (mode: string, storage = '1Gi') => ({ accessModes: [mode], resources: { requests: { storage } } });
const claim = (mode: string) => ({ apiVersion: 'v1', kind: 'PersistentVolumeClaim', spec: claimSpec(mode) });
const statefulSet = (storage: string) =>
  workload('StatefulSet', 'a', {
    volumeClaimTemplates: [{ metadata: { name: 'data' }, spec: claimSpec('ReadWriteOnce', storage) }],
  });
const pod = (arg: string) => ({
  apiVersion: 'v1',
  kind: 'Pod',
  spec: { containers: [{ name: 'run', image: 'run:1', args: [arg] }] },
});
const binding = (name: string) => ({
  apiVersion: 'rbac.authorization.k8s.io/v1',
  kind: 'RoleBinding',
  roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'Role', name },
});
const storageClass = (type: string) => ({
  apiVersion: 'storage.k8s.io/v1',
  kind: 'StorageClass',
  provisioner: 'example.com/disk',
  parameters: { type },
});
const priorityClass = (value: number) => ({ apiVersion: 'scheduling.k8s.io/v1', kind: 'PriorityClass', value });

/** Gives the fields that a dry run blamed. */
async function recreated(before: Loose, after: Loose) {
  const it = await created(before);
  if (!it.namespace) onTestFinished(() => it.cluster.ok('DELETE', it.path));
  if (before.kind === 'PersistentVolumeClaim') await it.edit({ metadata: { finalizers: null } });
  const uid = await uidOf(it);
  expect((await it.apply(after)).message).toContain(`apply with --recreate ${after.kind}/${it.name} to`);
  const shown = await it.again({ ...RECREATE, mode: 'dry-run' });
  expect(shown).toMatchObject({ kind: 'would-recreate' });
  expect(await uidOf(it)).toBe(uid);

  expect(await it.again(RECREATE)).toMatchObject({ kind: 'created', cause: 'manifest' });
  expect(it.methods().slice(-4)).toEqual(['dry POST', 'DELETE', 'GET', 'POST']);
  expect(JSON.parse(String(it.requests.at(-3)?.body))).toMatchObject({ preconditions: { uid } });
  expect(it.lastApplied?.uid).toBe(await uidOf(it));
  expect(it.lastApplied?.uid).not.toBe(uid);
  expect(await it.recheck(RECREATE)).toEqual(QUIET);
  return shown.fields;
}

describe('an immutable change', () => {
  test.each([
    ["a Deployment's selector", 'spec.selector', workload('Deployment', 'a'), workload('Deployment', 'b')],
    ["a Job's template", 'spec.template', job('run:1'), job('run:2')],
    ["a Secret's type", 'type', secret({ a: '1' }), secret({ a: '1' }, { type: 'example.com/other' })],
    ['a ConfigMap marked immutable', 'data', frozen('1'), frozen('2')],
    ["a claim's access modes", 'spec', claim('ReadWriteOnce'), claim('ReadWriteMany')],
    ["a StatefulSet's claim template", 'spec', statefulSet('1Gi'), statefulSet('2Gi')],
    ["a Pod's spec", 'spec', pod('a'), pod('b')],
    ["a Service's clusterIP", 'spec.clusterIPs[0]', service({}), service({ clusterIP: 'None' })],
    ["a RoleBinding's role", 'roleRef', binding('a'), binding('b')],
    ["a StorageClass's parameters", 'parameters', storageClass('a'), storageClass('b')],
    ["a PriorityClass's value", 'value', priorityClass(1), priorityClass(2)],
  ])('of %s recreates it', async (_, field, before, after) => {
    expect(await recreated(before, after)).toContain(field);
  });

  test('under a transition rule with no message recreates it', async () => {
    const zone = { type: 'string', 'x-kubernetes-validations': [{ rule: 'self == oldSelf' }] };
    const { definition, widget } = customKind({ type: 'object', properties: { zone } });
    await define(definition);
    expect(await recreated(widget({ zone: 'a' }), widget({ zone: 'b' }))).toEqual(['spec.zone']);
  });

  test.each([
    ['the wrong uid', { op: 'replace', path: '/metadata/uid', value: 'other' }, ['metadata.uid']],
    ['a failed test', { op: 'test', path: '/data/a', value: 'other' }, []],
  ])('is not what a patch with %s is', async (_, operation, fields) => {
    const it = await created(configMap({ a: '1' }));
    let rejection: Loose;
    it.onRequest = async (request, send) => {
      if (request.method !== 'PATCH') return send();
      const reply = await it.cluster.client.send({ ...request, body: JSON.stringify([operation]) });
      rejection = rejectionOf(reply, it.manifest);
      return reply;
    };
    expect(await it.apply(configMap({ a: '2' }), RECREATE)).toMatchObject({ kind: 'failed', code: 422 });
    expect(new Set(rejection.causes().map(({ field }: Loose) => field))).toEqual(new Set(fields));
    expect(it.methods().filter((method) => /DELETE|POST/.test(method))).toEqual([]);
  });

  test('is not found in a quoted value', () => {
    const message = 'Invalid value: "it \\" is immutable": must not shrink';
    expect(isImmutableChange({ field: 'spec.size', reason: 'FieldValueInvalid', message })).toBe(false);
  });
});

describe('nothing is deleted', () => {
  test('for a manifest that could not be created', async () => {
    const it = await created(job('run:1'));
    const { message, permanent } = await it.apply(job('run:2', { parallelism: -1 }), RECREATE);
    expect([message, permanent]).toEqual([expect.stringMatching(/would be refused: spec.parallelism/), true]);
    expect(it.methods()).not.toContain('DELETE');
  });

  test.each([
    ['a pause', { 'tidemark.dev/paused': 'true' }, 'paused'],
    ["another tool's mark", { 'meta.helm.sh/release-name': 'shop' }, 'failed'],
  ])('under %s, even one that comes just before the deletion', async (_, annotations, kind) => {
    const it = await created(frozen('1'));
    it.onRequest = async (request, send) => {
      if (request.method === 'DELETE') await it.edit({ metadata: { annotations } });
      return send();
    };
    expect((await it.apply(frozen('2'), RECREATE)).kind).toBe(kind);
    expect((await it.get()).data).toEqual({ a: '1' });
  });

  test('for drift, until a user asks', async () => {
    const it = await created(configMap({ a: '1' }));
    const earlier = asking();
    await it.edit({ immutable: true, data: { a: 'theirs' } });
    for (const options of [RECREATE, earlier]) {
      expect((await it.again({ ...options, retry: true })).message).toContain('repeat the command to recreate it');
    }
    expect(await it.again(asking())).toMatchObject({
      kind: 'created',
      cause: 'drift',
    });
  });

  test('twice, when someone else keeps creating it first', async () => {
    const it = await created(frozen('1'));
    const command = asking();
    let deletions = 0;
    it.onRequest = async (request, send) => {
      if (request.method === 'DELETE') deletions++;
      if (request.method === 'POST' && !request.query?.dryRun)
        await it.cluster.ok('POST', request.path, frozen('theirs', { name: it.name }));
      return send();
    };
    for (let checks = 0; checks < 3; checks++) {
      expect((await it.apply(frozen('2'), { ...command, retry: true })).message).toContain('came back different');
    }
    expect(deletions).toBe(1);
  });
});

test('a crash at any request ends with the object made once', async () => {
  for (const [method, after] of [
    ['DELETE', false],
    ['DELETE', true],
    ['POST', false],
    ['POST', true],
  ]) {
    const it = await created(job('run:1', { ttlSecondsAfterFinished: 60 }));
    let [crashed, made] = [false, 0];
    it.onRequest = async (request, send) => {
      const crashes = !crashed && request.method === method && !request.query?.dryRun;
      crashed ||= crashes;
      const reply = crashes && !after ? undefined : await send();
      if (reply?.status === 201 && !request.query?.dryRun) made++;
      if (crashes) throw new Error('crash');
      return reply!;
    };
    await expect(it.apply(job('run:2', { ttlSecondsAfterFinished: 60 }), RECREATE)).rejects.toThrow('crash');
    await it.again(RECREATE);
    expect([made, it.lastApplied?.uid]).toEqual([1, await uidOf(it)]);
    expect(await it.recheck(RECREATE)).toEqual(QUIET);
  }
});

test('an object whose status never rests is recreated all the same', async () => {
  const it = await created(workload('Deployment', 'a'));
  let replicas = 0;
  it.onRequest = async (request, send) => {
    if (request.method === 'DELETE')
      await it.cluster.ok('PATCH', `${it.path}/status`, { status: { replicas: ++replicas } });
    return send();
  };
  expect((await it.apply(workload('Deployment', 'b'), RECREATE)).kind).toBe('created');
});

describe('a failure is permanent', () => {
  test('if the manifest is invalid, also while it is cached', async () => {
    const it = await subject(deployment({ spec: { replicas: -1 } }));
    expect(await it.again()).toMatchObject({ kind: 'failed', permanent: true });
    expect([(await it.again()).permanent, it.methods()]).toEqual([true, []]);
  });

  test.each([
    [400, 'admission webhook "policy.example.com" denied the request: not yet'],
    [422, `configmaps "x" is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied request: not yet`],
    [403, 'exceeded quota'],
  ])('but not after a %i that says %s', async (status, message) => {
    const it = await subject(configMap({}));
    it.onRequest = async () => ({
      status,
      headers: {},
      body: Buffer.from(JSON.stringify({ kind: 'Status', message })),
    });
    for (const outcome of [await it.again(), await it.again()]) {
      expect([outcome.message, outcome.permanent]).toEqual([message, undefined]);
    }
  });
});
