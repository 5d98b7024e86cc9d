import { expect, test } from 'vitest';
import { secret } from './manifests.ts';
import { created, QUIET, subject } from './subject.ts';

const VALUE = 'canary-hunter2';

function expectNoValue(...shown: unknown[]) {
  const text = JSON.stringify(shown);
  expect(text).not.toContain(VALUE);
  expect(text).not.toContain(btoa(VALUE).slice(0, 16));
}

test('a Secret is fetched once after it changes, and not at all while it does not', async () => {
  const it = await created(secret({ password: VALUE }));
  expect(await it.recheck()).toEqual(QUIET);
  await it.edit({ metadata: { labels: { team: 'a' } } });
  expect(await it.recheck()).toMatchObject({ kind: 'unchanged', requests: ['GET'] });
  expect(await it.recheck()).toEqual(QUIET);
  expect((await it.again()).extra).toEqual([{ path: 'metadata.labels.team', manager: 'kubectl-edit' }]);

  await it.edit({ stringData: { password: `${VALUE}-by-hand` } });
  const repair = await it.again();
  expect(repair).toMatchObject({
    before: { data: { password: '(hidden)' } },
    after: { data: { password: '(hidden, changed)' } },
  });
  expect(repair.patch).toContainEqual({ op: 'replace', path: '/data/password', value: '(hidden)' });
  expect((await it.get()).data).toEqual({ password: btoa(VALUE) });
  expect(await it.recheck()).toEqual(QUIET);
  expectNoValue(repair, it.lastApplied);
});

test('a Secret that kubectl applied shows its value in no diff, patch or record', async () => {
  const manifest = secret({ password: `${VALUE}2` });
  const it = await subject(manifest);
  await it.kubectlApply(secret({ password: VALUE, old: VALUE }));
  const outcomes = [await it.apply(manifest, { mode: 'dry-run' }), await it.again()];
  expect(outcomes.map(({ kind }) => kind)).toEqual(['would-patch', 'patched']);
  expect(Object.keys((await it.get()).data)).toEqual(['password']);
  expectNoValue(outcomes, it.lastApplied);
});

test.each([
  ['a misspelled field', { strinData: { password: VALUE } }, 'unknown field "strinData"'],
  ['a bad key', { data: { 'bad key': btoa(VALUE) } }, 'data[bad key]: is not valid'],
  ['a value of the wrong type', { immutable: VALUE }, 'withheld'],
  ['a label that is not valid', { metadata: { labels: { copy: `${VALUE}!` } } }, 'metadata.labels: is not valid'],
])('a Secret with %s fails without quoting it', async (_, fault, message) => {
  const bad = secret({ password: VALUE }, fault);
  const it = await subject(bad);
  const shown = [
    await it.apply(bad),
    it.lastApplied,
    await it.apply(secret({ password: VALUE })),
    await it.apply(bad),
    it.lastApplied,
  ];
  const failed = { kind: 'failed', message: expect.stringContaining(message) };
  expect([shown[0], shown[3]]).toMatchObject([failed, failed]);
  expect(await it.recheck()).toEqual({ kind: 'failed', requests: [], stores: false });
  expectNoValue(shown);
});

test('a Secret that would be created shows its keys, and neither its values nor its annotations', async () => {
  const manifest = secret({ a: VALUE }, { metadata: { annotations: { copy: VALUE } } });
  const outcome = await (await subject(manifest)).apply(manifest, { mode: 'dry-run' });
  expect(outcome).toMatchObject({ kind: 'would-create', after: { data: { a: '(hidden)' } } });
  expectNoValue(outcome);
});
