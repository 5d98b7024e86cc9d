import fc from 'fast-check';
import { expect, test } from 'vitest';
import { StatusError } from '../../lib/common/errors.ts';
import { getIn, MAX_DEPTH, parseJson, printJson } from '../../lib/kube/json.ts';
import { elementsOf, membersOf } from '../../lib/kube/scan.ts';

const RUNS = { seed: 1, numRuns: 1000 };

test('long integers, and text that looks like them, pass unchanged', () => {
  const text = '{"a":9007199254740993,"b":[-9223372036854775808,1.5],"c":"\\":9007199254740993","__proto__":{"d":1}}';
  expect(getIn(parseJson(text), 'a')).toBe(2n ** 53n + 1n);
  expect(printJson(parseJson(text))).toBe(text);
});

test('prints the five characters that Go escapes', () => {
  expect(printJson('<>&\u2028\u2029\u00e9')).toBe('"\\u003c\\u003e\\u0026\\u2028\\u2029\u00e9"');
});

test('an error never quotes the text, and deep nesting is refused', () => {
  expect(() => parseJson('{"password": hunter2}')).toThrow(/^not valid JSON( at position \d+)?$/);
  expect(() => parseJson('['.repeat(MAX_DEPTH + 1) + ']'.repeat(MAX_DEPTH + 1))).toThrow('nested');
  expect(() => parseJson('['.repeat(1e6) + ']'.repeat(1e6))).toThrow(StatusError);
});

test('any value survives printing and parsing beside a long integer', () => {
  fc.assert(
    fc.property(fc.jsonValue(), fc.bigInt({ min: 2n ** 53n, max: 2n ** 64n }), (value, long) => {
      const text = printJson([value, long]);
      expect(printJson(parseJson(text))).toBe(text);
    }),
    RUNS,
  );
});

test('the scanner finds the values that JSON.parse does', () => {
  fc.assert(
    fc.property(fc.array(fc.jsonValue()), fc.constantFrom(0, 2), (items, indent) => {
      const text = Buffer.from(JSON.stringify({ before: items, items }, undefined, indent));
      const found = elementsOf(new Map(membersOf(text)).get('items')!);
      expect(JSON.stringify(found.map((item) => JSON.parse(item.toString())))).toBe(JSON.stringify(items));
    }),
    RUNS,
  );
});

test('text that is cut short is an error to both', () => {
  fc.assert(
    fc.property(fc.jsonValue(), fc.nat(), (value, at) => {
      const text = Buffer.from(JSON.stringify({ value }));
      const cut = text.subarray(0, at % text.length);
      expect(() => [...membersOf(cut)]).toThrow('malformed JSON');
      expect(() => parseJson(cut)).toThrow(StatusError);
    }),
    RUNS,
  );
});
