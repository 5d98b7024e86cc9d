import { expect, test } from 'vitest';
import { secret } from './manifests.ts';
import { QUIET, subject } from './subject.ts';

const CREATE_ONLY = { createOnly: true };

test('a Secret is written only when it is absent, and costs no request otherwise', async () => {
  const it = await subject(secret({ password: 'first' }));
  const password = async () => atob((await it.get()).data.password);
  expect((await it.again(CREATE_ONLY)).kind).toBe('created');
  await it.edit({ stringData: { password: 'rotated' } });
  it.manifest = secret({ password: 'second' });
  expect(await it.recheck(CREATE_ONLY)).toEqual(QUIET);
  expect(await it.recheck({ ...CREATE_ONLY, mode: 'dry-run' })).toEqual(QUIET);
  expect(await password()).toBe('rotated');

  await it.cluster.ok('DELETE', it.path);
  expect((await it.again(CREATE_ONLY)).kind).toBe('created');
  expect(await password()).toBe('second');
  await it.edit({ stringData: { password: 'rotated' } });
  await it.again(CREATE_ONLY);
  expect((await it.again()).kind).toBe('patched');
});

test("one that history has not seen yet is left alone, and is still another tool's afterwards", async () => {
  const it = await subject(secret({ password: 'ours' }));
  const metadata = { name: it.name, annotations: { 'meta.helm.sh/release-name': 'db' } };
  await it.cluster.ok('POST', `/api/v1/namespaces/${it.namespace}/secrets`, secret({ password: 'x' }, { metadata }));
  const outcome = await it.again({ ...CREATE_ONLY, recorded: { kind: 'absent', version: '1' } });
  expect([outcome.kind, it.methods()]).toEqual(['unchanged', ['POST', 'GET']]);
  expect((await it.again()).kind).toBe('refused');
});
