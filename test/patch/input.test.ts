import { describe, expect, test } from 'vitest';
import { StatusError } from '../../lib/common/errors.ts';
import { digest } from '../../lib/kube/digest.ts';
import { parseIgnoreRule } from '../../lib/patch/ignore.ts';
import { prepare } from '../../lib/patch/prepare.ts';

describe('prepare', () => {
  const secret = { apiVersion: 'v1', kind: 'Secret' };

  test('drops what the server keeps, and nulls outside lists, from a copy', () => {
    const annotations = { 'kubectl.kubernetes.io/last-applied-configuration': '{}', ours: '1' };
    const manifest = {
      metadata: { name: 'a', uid: 'u', resourceVersion: '1', managedFields: [], annotations },
      spec: { gone: null, list: [null, { gone: null }], empty: {}, status: 'ours' },
      status: {},
    };
    const copy = structuredClone(manifest);
    expect(prepare(manifest)).toEqual({
      metadata: { name: 'a', annotations: { ours: '1' } },
      spec: { list: [null, {}], empty: {}, status: 'ours' },
    });
    expect(manifest).toEqual(copy);
  });

  test('folds stringData over data, and changes nothing the second time', () => {
    const prepared = prepare({ ...secret, data: { a: 'eA==', b: 'eA\n==\n' }, stringData: { a: 'é' } });
    expect(prepared).toEqual({ ...secret, data: { a: 'w6k=', b: 'eA==' } });
    expect(prepare(prepared)).toEqual(prepared);
  });

  test.each([
    [{ data: { a: 'hunter2' } }, 'data.a is not base64: put plain text under stringData'],
    [{ stringData: { pin: 1234 } }, 'stringData.pin must be a string: put the value in quotes'],
    [{ stringData: 'hunter2' }, 'stringData must be a map'],
  ])('refuses %j without quoting the value', (fault, message) => {
    expect(() => prepare({ ...secret, ...fault })).toThrow(new StatusError(message));
  });
});

describe('an ignore rule', () => {
  test.each([
    ['Deployment:spec.replicas', 'deployment', undefined, [{ key: 'spec' }, { key: 'replicas' }]],
    ['ClusterRole/system:reader:rules', 'clusterrole', 'system:reader', [{ key: 'rules' }]],
    ['*:.data["a.b:c"]', '*', undefined, [{ key: 'data' }, { key: 'a.b:c' }]],
    [
      'Pod/a:c[image=x/y:1].env[*].*',
      'pod',
      'a',
      [{ key: 'c' }, { field: 'image', value: 'x/y:1' }, { key: 'env' }, 'any', 'any'],
    ],
  ])('reads %s', (text, kind, name, path) => {
    expect(parseIgnoreRule(text)).toEqual({ kind, name, path });
  });

  test.each([
    ['spec.replicas', 'needs a kind and a path'],
    ['Deployment:', 'needs a kind and a path'],
    ['Deployment:/spec/replicas', 'JSON Pointer'],
    ['Deployment:spec..replicas', 'cannot be read from "..replicas"'],
    ['Deployment:containers[0]', 'cannot be read from "[0]"'],
    [`Deployment:${'a'.repeat(1000)}`, 'longer than 1000'],
  ])('refuses bad rule %#', (text, message) => {
    expect(() => parseIgnoreRule(text)).toThrow(message);
  });
});

test('a digest, which is stored, is the SHA-256 of the JSON with sorted keys', async () => {
  const hash = await crypto.subtle.digest('SHA-256', Buffer.from('{"a":[null,"é"],"b":9007199254740993}'));
  expect(digest({ b: 2n ** 53n + 1n, a: [null, 'é'] })).toBe(Buffer.from(hash).toString('base64url').slice(0, 22));
});
