import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { negotiate } from '../../../lib/api/kube/accept.ts';
import { parseAsOf } from '../../../lib/api/kube/address.ts';
import { decodeContinue, encodeContinue } from '../../../lib/api/kube/continue.ts';
import { parseGetOptions, parseListOptions, parseWatchOptions } from '../../../lib/api/kube/options.ts';
import { parsePath } from '../../../lib/api/kube/paths.ts';
import { columnsOf } from '../../../lib/api/kube/printers/columns.ts';
import { compileJsonPath } from '../../../lib/api/kube/printers/jsonpath.ts';
import { StatusError } from '../../../lib/common/errors.ts';
import { parseFieldSelector } from '../../../lib/kube/fields.ts';
import type { ApiResource } from '../../../lib/wire/messages.ts';

const textOf = (...words: string[]) =>
  fc.array(fc.oneof({ weight: 8, arbitrary: fc.constantFrom(...words) }, fc.string({ unit: 'binary', maxLength: 3 })), {
    maxLength: 8,
  });
const joined = (...words: string[]) => textOf(...words).map((parts) => parts.join(''));

const query = fc
  .dictionary(
    fc.constantFrom(
      'limit',
      'continue',
      'resourceVersion',
      'resourceVersionMatch',
      'sendInitialEvents',
      'timeoutSeconds',
    ),
    fc.oneof(fc.constantFrom('', '0', '1', '-1', '1e3', '9'.repeat(50), 'Exact', 'NotOlderThan', 'true'), fc.string()),
  )
  .map((pairs) => new URLSearchParams(pairs));

const position = { list: 'c##pods#a', at: { epoch: 1, version: '7' }, after: 'a/b' };
const token = fc.oneof(
  fc.string(),
  fc
    .constantFrom(...Object.keys(position), 'other')
    .chain((key) => fc.jsonValue().map((value) => encodeContinue({ ...position, [key]: value }))),
  fc.nat(100).map((length) => encodeContinue(position).slice(0, length)),
);

const pods = { group: '', name: 'pods', namespaced: true };

describe('on random input', () => {
  it.each([
    ['a GET query', query, parseGetOptions],
    ['a LIST query', query, parseListOptions],
    ['a watch query', query, parseWatchOptions],
    ['a continue token', token, (text) => decodeContinue(text, position.list)],
    ['a path', textOf('api', 'apis', 'v1', 'watch', 'namespaces', 'pods', 'a/b', '..'), parsePath],
    ['the WHEN of /at/WHEN', joined('1', '0', '2026-01-02T03:00:00', 'Z', '+01:00', '.5', '-'), parseAsOf],
    [
      'an Accept header',
      joined('application/json', '*/*', ',', ';', 'as=Table', ';g=meta.k8s.io;v=v1', 'q=', '='),
      (text) => negotiate(text, new URLSearchParams(), true),
    ],
    [
      'a field selector',
      joined('metadata.name', 'spec.nodeName', '__proto__', '=', '!', ',', '\\'),
      (text) => parseFieldSelector(text, pods, undefined),
    ],
  ])('%s is either read or refused as the fault of the client', (_name, arbitrary, parse) => {
    const outcomes = fc.sample(arbitrary, { seed: 5, numRuns: 3000 }).map((input) => {
      try {
        parse(input);
        return 'read';
      } catch (error) {
        return error instanceof StatusError && error.code >= 400 && error.code < 500 ? 'refused' : error;
      }
    });
    expect(new Set(outcomes)).toEqual(new Set(['read', 'refused']));
  });

  it('a printer column gives a cell for any path and any object', () => {
    const path = joined(
      '.a',
      '.b',
      '..',
      '.*',
      '[',
      ']',
      '[*]',
      '[-1]',
      '[0:9:0]',
      '[?(@',
      ')]',
      '==',
      '"',
      "'",
      '\\',
      ',',
    );
    const object = { a: [{ a: 1, b: null }, [], 'a'], b: { a: { b: 2n ** 60n } } };
    const cells = fc.sample(path, { seed: 6, numRuns: 5000 }).map((jsonPath) => {
      const shape = { custom: { columns: [{ name: 'A', type: 'string', jsonPath }], selectableFields: [] } };
      const cell = columnsOf(shape as unknown as ApiResource)[1].cell(object, 0);
      return cell === null ? null : typeof cell;
    });
    expect(new Set(cells)).toEqual(new Set([null, 'string']));
  });
});

describe('a JSONPath that multiplies its matches', () => {
  it('stops at a bound', () => {
    const nested = Array.from({ length: 40 }).reduce((inner) => [inner], 'leaf');
    expect(compileJsonPath('[0,0,0,0]'.repeat(40))?.(nested)).toEqual(Array(10_000).fill('leaf'));
  });
});
