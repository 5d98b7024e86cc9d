// Selectors, continue tokens, paths and typed times are fuzzed beside their other tests, in kube, api/kube and cli.
import { runInNewContext } from 'node:vm';
import { expect, test } from 'vitest';
import { decodeContinue } from '../../lib/api/kube/continue.ts';
import { compileJsonPath } from '../../lib/api/kube/printers/jsonpath.ts';
import { parseDuration, parseRfc3339 } from '../../lib/common/time.ts';
import { parseTime } from '../../lib/common/when.ts';
import { parseFieldSelector } from '../../lib/kube/fields.ts';
import { parseJson, printReadableJson } from '../../lib/kube/json.ts';
import { parseLabelSelector } from '../../lib/kube/labels.ts';
import { elementsOf, membersOf } from '../../lib/kube/scan.ts';
import { parseIgnoreRule } from '../../lib/patch/ignore.ts';
import { seeded } from '../support/random.ts';
import { BOTH, damaged, outcomeOf, textsOf } from './support.ts';

const DURATION = ['1', '30', '0', '.5', '999999999', 'ms', 's', 'm', 'h', 'd', 'w', '-', ' ', 'e3'];
const RULE = ['Pod:', '*:', 'Pod/', 'a', '.', ':', '*', '[', ']', '[*]', '[name=a]', '["', '"]', '\\', '=', '/'];

test('a duration is a whole, positive number of milliseconds, or refused', async () => {
  const check = (text: string) => expect(parseDuration(text)).toSatisfy((ms) => Number.isSafeInteger(ms) && ms > 0);
  expect(new Set(await Promise.all(textsOf(DURATION).map((text) => outcomeOf(() => check(text)))))).toEqual(BOTH);
});

test('an ignore rule has a path, or is refused', async () => {
  const check = (text: string) => expect(parseIgnoreRule(text).path).not.toEqual([]);
  expect(new Set(await Promise.all(textsOf(RULE).map((text) => outcomeOf(() => check(text)))))).toEqual(BOTH);
});

test('a damaged RFC 3339 time is not read, or is read as the day and the clock that it names', () => {
  const random = seeded(1);
  const times = ['2024-02-29T23:59:59.123456789Z', '1999-12-31t00:00:00+14:00', '2026-10-30 19:10:09-09:30'];
  const texts = Array.from({ length: 6000 }, () => damaged(Buffer.from(random.pick(times)), random).toString());
  const read = texts.filter((text) => parseRfc3339(text) !== undefined);
  for (const text of read) {
    const [, sign, hours = 0, minutes = 0] = /([+-])(\d\d):(\d\d)$/.exec(text) ?? [];
    const offset = (sign === '-' ? -1 : 1) * (Number(hours) * 60 + Number(minutes)) * 60_000;
    expect(new Date(parseRfc3339(text)! + offset).toISOString().slice(0, 19)).toBe(
      `${text.slice(0, 10)}T${text.slice(11, 19)}`,
    );
  }
  expect(read.length).toBeGreaterThan(100);
});

const SAMPLE = Buffer.from(
  '{"items":[{"a":9007199254740993,"b":"\\\\\\"}]\\u00e9"},[-12345678901234567890,1.5e300,null],"é"],"__proto__":{"n":-0.1}}',
);

test('damaged JSON is refused exactly when JSON.parse refuses it, and otherwise means the same', async () => {
  const random = seeded(2);
  const outcomes = new Set();
  for (let n = 0; n < 6000; n++) {
    const text = damaged(damaged(SAMPLE, random), random).toString();
    const outcome = await outcomeOf(() => parseJson(text));
    outcomes.add(outcome);
    if (outcome !== 'read') expect(() => JSON.parse(text), `for ${text}`).toThrow(SyntaxError);
    else expect(JSON.stringify(JSON.parse(printReadableJson(parseJson(text))))).toBe(JSON.stringify(JSON.parse(text)));
  }
  expect(outcomes).toEqual(BOTH);
});

// The scanner reads only the API server's replies, so its error is not a StatusError.
test('the scanner gives pieces of damaged JSON, or says where it is malformed', async () => {
  const random = seeded(3);
  const scan = (text: Buffer) =>
    [...membersOf(text)].flatMap(([, value]) => (value[0] === 0x5b ? elementsOf(value) : []));
  const outcomes = new Set();
  for (let n = 0; n < 6000; n++) {
    const outcome = await outcomeOf(() => scan(damaged(damaged(SAMPLE, random), random)));
    outcomes.add(String(outcome).replace(/\d+$/, 'N'));
  }
  expect(outcomes).toEqual(new Set(['read', 'Error: malformed JSON at byte N']));
});

const pods = { group: '', name: 'pods', namespaced: true };
const nested = Array.from({ length: 30 }).reduce((a) => [{ a }], 1);
/** A linear parser needs milliseconds for each text, and a quadratic one minutes. Only `vm` can stop a regex. */
const withoutHanging = (task: () => unknown) => runInNewContext('task()', { task }, { timeout: 30_000 });

test.each([
  ['a duration', parseDuration, DURATION],
  ['a time', parseTime, [...DURATION, '2026-', ':', 'T', 'ago', '\t']],
  ['an ignore rule', parseIgnoreRule, RULE],
  ['a label selector', parseLabelSelector, ['a', ',', '!', '=', ' in (', ')', ' ', '.', '/', '-']],
  ['a field selector', (text) => parseFieldSelector(text, pods, undefined), ['metadata.name=', ',', '\\', '!', '=']],
  ['a continue token', (text) => decodeContinue(text, 'list'), ['W1tb', 'eyJ', '=', '-']],
  ['JSON', parseJson, ['[', '{"a":', '"', '\\', '1', ',', ' ', ':', '-', '1234567890123456,']],
  [
    'a JSONPath',
    (text) => compileJsonPath(text)?.(nested),
    ['..', '.a', '.*', '[*]', '[?(@', ')]', "'", '"', '[', ',', '\\', '='],
  ],
])('%s that repeats itself at length neither hangs nor overflows the stack', async (_name, parse, pieces) => {
  const random = seeded(4);
  for (const length of [60, 990, 500_000]) {
    for (const piece of pieces) {
      for (const unit of [piece, piece + random.pick(pieces) + random.pick(pieces)]) {
        const text = random.pick(pieces) + unit.repeat(length / unit.length) + random.pick(pieces);
        const outcome = await outcomeOf(() => withoutHanging(() => parse(text)));
        expect(BOTH, `for ${JSON.stringify(unit)} over ${length} characters: ${String(outcome)}`).toContain(outcome);
      }
    }
  }
});
