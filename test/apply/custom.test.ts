import { expect, test } from 'vitest';
import { eventually } from '../support/eventually.ts';
import { customKind, FREE_FORM, names } from './manifests.ts';
import { created, define, QUIET, subject } from './subject.ts';

function withParts(listType: 'map' | 'atomic') {
  const items = {
    type: 'object',
    required: ['name'],
    properties: { name: { type: 'string' }, size: { type: 'integer', default: 1 } },
  };
  const keys = listType === 'map' ? { 'x-kubernetes-list-map-keys': ['name'] } : {};
  return {
    type: 'object',
    properties: { parts: { type: 'array', items, 'x-kubernetes-list-type': listType, ...keys } },
  };
}

const parts = (...all: string[]) => ({ parts: all.map((name) => ({ name })) });
const append = (name: string) => [{ op: 'add', path: '/spec/parts/-', value: { name } }];

test('2^53 and 2^53+1 differ, and are written and guarded exactly', async () => {
  const { definition, widget } = customKind(FREE_FORM);
  await define(definition);
  const it = await created(widget({ n: 2n ** 53n, ratio: 0.1, tiny: 1e-7 }));
  for (const n of [2n ** 53n + 1n, 2n ** 53n + 3n]) {
    await it.apply(widget({ n, ratio: Number(n % 7n) / 10, tiny: 2e-7 }));
    expect(it.methods()).toEqual(['PATCH']);
    expect((await it.get()).spec.n).toBe(n);
  }
  expect(await it.recheck()).toEqual(QUIET);
  expect(() => JSON.stringify(it.lastApplied)).not.toThrow();
});

test('values that hold nulls are repaired', async () => {
  const { definition, widget } = customKind(FREE_FORM);
  await define(definition);
  const it = await created(widget({ list: [1, null], value: 'ours' }));
  for (const value of [[null], { inner: null }, null]) {
    await it.edit([{ op: 'replace', path: '/spec', value: { list: [null, 1], value } }]);
    expect((await it.again()).kind).toBe('patched');
    expect((await it.get()).spec).toEqual({ list: [1, null], value: 'ours' });
  }
});

test('a CRD of 300 KiB is created, changed by a small patch, and loses a dropped field', async () => {
  const fields = Array.from({ length: 1000 }, (_, index) => [
    `f${index}`,
    { type: 'string', description: 'x'.repeat(300) },
  ]);
  const { definition, group } = customKind({ type: 'object', properties: Object.fromEntries(fields) });
  const it = await define(definition);
  const smaller = customKind({ type: 'object', properties: Object.fromEntries(fields.slice(1)) }, group).definition;
  expect((await it.apply(smaller)).bytes).toBeLessThan(2000);
  expect((await it.get()).spec.versions).toEqual(smaller.spec.versions);
  expect(await it.recheck()).toEqual(QUIET);
  expect(JSON.stringify(it.lastApplied).length).toBeLessThan(1000);
});

test('a list that a CRD turns from atomic to keyed is shared from then on', async () => {
  const { definition, widget, group } = customKind(withParts('atomic'));
  const crd = await define(definition);
  const it = await created(widget(parts('ours')));
  const afterAppending = async () => {
    await it.edit([{ op: 'replace', path: '/spec', value: parts('ours', 'theirs') }]);
    await it.again();
    return names((await it.get()).spec.parts);
  };
  expect(await afterAppending()).toEqual(['ours']);
  await crd.apply(customKind(withParts('map'), group).definition);
  await eventually(async () => expect(await afterAppending()).toEqual(['ours', 'theirs']), { everyMs: 300 });
});

test("with no published schema, others' elements of a keyed list stay and ours can be dropped", async () => {
  const { definition, widget } = customKind(withParts('map'));
  await define(definition);
  const it = await subject(widget({}));
  it.onSchema = async () => ({ status: 404, headers: {}, body: Buffer.alloc(0) });
  await it.apply(widget(parts('a', 'b')));
  await it.edit(append('theirs'));
  expect(await it.recheck()).toEqual(QUIET);
  await it.apply(widget(parts('b')));
  expect(names((await it.get()).spec.parts)).toEqual(['b', 'theirs']);
});

test('nothing is written while the schema fails to load', async () => {
  const { definition, widget } = customKind(withParts('map'));
  await define(definition);
  const it = await subject(widget({}));
  it.onSchema = async () => ({ status: 503, headers: {}, body: Buffer.alloc(0) });
  expect(await it.apply(widget(parts('a')))).toMatchObject({
    kind: 'failed',
    code: 503,
    message: expect.stringContaining('schema'),
  });
  expect(it.requests).toEqual([]);
});
