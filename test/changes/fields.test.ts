import { expect, test } from 'vitest';
import { changedFields } from '../../lib/changes/fields.ts';
import { shortened } from '../../lib/changes/shorten.ts';

const changed = (was, is) =>
  changedFields({ spec: was }, { spec: is }, []).map((field) => [field.path, field.old, field.new]);

test.each([
  ['an element taken from the middle', { a: [1, 2, 3, 4] }, { a: [1, 3, 4] }, [['spec.a[1]', 2, undefined]]],
  [
    'a named element, wherever it is',
    { a: [{ name: 'x', n: 1 }] },
    { a: [{ name: 'w' }, { name: 'x', n: 2 }] },
    [
      ['spec.a[name=x].n', 1, 2],
      ['spec.a[name=w]', undefined, { name: 'w' }],
    ],
  ],
  [
    'a new order',
    { a: [{ name: 'x' }, { name: 'y' }] },
    { a: [{ name: 'y' }, { name: 'x' }] },
    [['spec.a', ['x', 'y'], ['y', 'x']]],
  ],
  [
    'names that repeat',
    {
      a: [
        { name: 'x', n: 1 },
        { name: 'x', n: 2 },
      ],
    },
    {
      a: [
        { name: 'x', n: 1 },
        { name: 'x', n: 3 },
      ],
    },
    [['spec.a[1].n', 2, 3]],
  ],
  ['a map that appears', {}, { m: { 'a.b': 1 } }, [['spec.m["a.b"]', undefined, 1]]],
  ['an empty map that appears', {}, { emptyDir: {} }, [['spec.emptyDir', undefined, {}]]],
  ['null to a value', { a: null }, { a: { b: 1 } }, [['spec.a', null, { b: 1 }]]],
  ['a key called constructor', {}, { constructor: 'x' }, [['spec.constructor', undefined, 'x']]],
])('%s', (_, was, is, fields) => expect(changed(was, is)).toEqual(fields));

test('a long value is cut around its first difference', () => {
  const [field] = shortened(
    [{ path: 'a', old: `${'x'.repeat(900)}OLD`, new: `${'x'.repeat(900)}NEW${'y'.repeat(900)}` }],
    'true',
  );
  expect(field).toMatchObject({
    old: `…${'x'.repeat(40)}OLD`,
    new: expect.stringMatching(/^…x{40}NEWy{157}…$/),
    truncated: true,
  });
});

test("a controller's notes count as status", () => {
  const [was, is] = ['2', '4'].map((n) => ({
    metadata: { annotations: { 'deployment.kubernetes.io/desired-replicas': n } },
  }));
  expect([changedFields(was, is, []).length, changedFields(was, is, ['status']).length]).toEqual([0, 1]);
});

test("a hidden number shows at its own path, and Tidemark's note of it does not", () => {
  const digests = ['a', 'b'].map((digit) => `redacted:${digit.repeat(24)}`);
  const [was, is] = digests.map((digest) => ({
    metadata: { annotations: { 'tidemark.dev/redacted': JSON.stringify({ '/spec/replicas': digest }) } },
    spec: { replicas: -1 },
  }));
  expect(changedFields(was, is, ['status'])).toEqual([{ path: 'spec.replicas', old: digests[0], new: digests[1] }]);
});
