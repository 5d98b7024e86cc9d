import { describe, expect, test } from 'vitest';
import { Unreachable } from '../../lib/kube/client.ts';
import { configMap, CONTAINER, containerOf, deployment, env, role, rule } from './manifests.ts';
import { created, QUIET, subject, type Loose } from './subject.ts';

describe('an Endpoints of 1,000 addresses', () => {
  const address = (n: number) => ({
    ip: `10.1.${n >> 8}.${n & 255}`,
    nodeName: `node-${n % 50}`,
    targetRef: {
      kind: 'Pod',
      namespace: 'shop',
      name: `web-${n}`,
      uid: `00000000-0000-0000-0000-${String(n).padStart(12, '0')}`,
    },
  });
  const all = Array.from({ length: 1000 }, (_, n) => address(2 * n));
  const endpoints = (addresses: Loose[]) => ({
    apiVersion: 'v1',
    kind: 'Endpoints',
    subsets: [{ addresses, ports: [{ name: 'http', port: 80 }] }],
  });

  test.each([
    ['removed from the middle', all.toSpliced(500, 1)],
    ['added in the middle', all.toSpliced(500, 0, address(999))],
    ['added at the end', [...all, address(3000)]],
    ['given another ip', all.with(500, { ...address(1000), ip: '10.9.9.9' })],
  ])('one %s is one small patch, and so is undoing that by hand', async (_, addresses) => {
    const it = await created(endpoints(all));
    const { subsets } = await it.get();
    const limit = JSON.stringify(subsets).length * 0.005;
    for (const cause of ['manifest', 'drift']) {
      expect(await it.apply(endpoints(addresses))).toMatchObject({ kind: 'patched', cause });
      expect(it.methods()).toEqual(['PATCH']);
      expect(it.requests[0]?.body?.length).toBeLessThanOrEqual(limit);
      expect((await it.get()).subsets[0].addresses).toEqual(addresses);
      expect(await it.recheck()).toEqual(QUIET);
      await it.edit({ subsets });
    }
  });
});

test.each<[string, Loose, Loose]>([
  ['keyed', deployment({ container: { env: env('A') } }), deployment({ container: { env: env('A', 'B') } })],
  ['atomic', role(rule('pods', 'get')), role(rule('pods', 'get'), rule('secrets', 'get'))],
])('a patch that adds an element to a list (%s) fails when it is sent again', async (_, before, after) => {
  const it = await created(before);
  await it.apply(after);
  const once = await it.get();
  expect((await it.cluster.client.send(it.requests[0] ?? { path: '' })).status).toBe(422);
  expect(await it.get()).toEqual(once);
});

test('a list that shifted since history saw it costs one GET, and the right element is changed', async () => {
  const it = await created(deployment({ container: { env: [{ name: 'A', value: 'x' }] } }));
  const live = await it.recorded();
  await it.edit([{ op: 'add', path: `${CONTAINER}/env/0`, value: { name: 'THEIRS', value: 'x' } }]);
  await it.apply(deployment({ container: { env: [{ name: 'A', value: 'y' }] } }), { recorded: live });
  expect(it.methods()).toEqual(['PATCH', 'GET', 'PATCH']);
  expect(containerOf(await it.get()).env).toEqual([
    { name: 'THEIRS', value: 'x' },
    { name: 'A', value: 'y' },
  ]);
});

test('an object that was deleted since history saw it is created', async () => {
  const it = await created(configMap({ a: '1' }));
  const live = await it.recorded();
  await it.cluster.ok('DELETE', it.path);
  expect((await it.apply(configMap({ a: '2' }), { recorded: live })).kind).toBe('created');
  expect(it.methods()).toEqual(['PATCH', 'GET', 'POST']);
});

test('history that is unknown, or of another apiVersion, is replaced by a GET', async () => {
  const it = await created(configMap({ a: '1' }));
  const found: Loose = await it.recorded();
  for (const live of [{ kind: 'unknown' }, { ...found, object: { ...found.object, apiVersion: 'v2', data: {} } }]) {
    expect(await it.recheck({ recorded: live })).toMatchObject({ kind: 'unchanged', requests: ['GET'] });
  }
});

test('a lower version in a new epoch is not taken for a history that lags', async () => {
  const it = await created(configMap({ a: '1' }));
  const live: Loose = { ...(await it.recorded()), version: '1' };
  expect((await it.recheck({ recorded: live })).requests).toEqual(['GET']);
  expect(await it.recheck({ recorded: live, epoch: 2 })).toEqual(QUIET);
});

test('an object that changes before every patch is given up on for a while', async () => {
  const it = await created(configMap({ a: 'ours' }));
  it.onRequest = async ({ method }, send) => {
    if (method === 'PATCH') await it.edit({ data: { a: crypto.randomUUID() } });
    return send();
  };
  expect(await it.apply(configMap({ a: 'new' }))).toMatchObject({ kind: 'failed', code: 409 });
  expect(it.requests).toHaveLength(12);
});

test('a 429 is waited out, for a bounded time', async () => {
  const it = await subject(configMap({}));
  let refusals = 2;
  const tooMany = { status: 429, headers: { 'retry-after': '0.01' }, body: Buffer.from('Too many requests') };
  it.onRequest = async (_, send) => (refusals-- > 0 ? tooMany : send());
  expect((await it.apply(configMap({ a: '1' }))).kind).toBe('created');
  refusals = Infinity;
  expect(await it.apply(configMap({ a: '2' }))).toMatchObject({ kind: 'failed', code: 429 });
});

describe.each(['a create', 'a patch', 'an adoption'])('a crash during %s', (write) => {
  const crash = () => Promise.reject(new Unreachable('crashed'));

  test.each(['saving the intent', 'the write', 'the reply', 'a reply of 504'])('at %s leaks no field', async (step) => {
    const it = await subject(configMap({}));
    if (write === 'a patch') await it.apply(configMap({ kept: '1', old: '1' }));
    if (write === 'an adoption') await it.kubectlApply(configMap({ kept: '1', old: '1' }));
    const live = await it.recorded();
    it.onRequest = async (_, send) => {
      if (step !== 'the write') await send();
      return step === 'a reply of 504' ? { status: 504, headers: {}, body: Buffer.alloc(0) } : crash();
    };
    const options = step === 'saving the intent' ? { saveIntent: crash } : {};
    const ended = await it.apply(configMap({ kept: '1', brief: '1' }), options).catch((error: Error) => error);
    expect(ended.message).toMatch(/crashed|504/);

    it.onRequest = (_, send) => send();
    await it.apply(configMap({ kept: '1' }), { recorded: live });
    expect((await it.get()).data).toEqual({ kept: '1' });
    expect(await it.recheck()).toEqual(QUIET);
  });
});
