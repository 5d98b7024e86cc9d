import fc from 'fast-check';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { parseWhen } from '../../lib/cli/investigate/arguments.ts';
import { StatusError } from '../../lib/common/errors.ts';
import { formatLocal, parseTime } from '../../lib/common/when.ts';

const NOW = Date.parse('2026-12-25T09:00:00+01:00');

beforeAll(() => void vi.stubEnv('TZ', 'Europe/Berlin'));
afterAll(() => void vi.unstubAllEnvs());

test.each([
  ['03:00', '2026-12-25 03:00:00'],
  ['3:05:07', '2026-12-25 03:05:07'],
  ['23:00', '2026-12-24 23:00:00'],
  ['2026-07-01 03:00', '2026-07-01 03:00:00'],
  ['2026-12-24', '2026-12-24 00:00:00'],
  ['10m ago', '2026-12-25 08:50:00'],
  ['2h', '2026-12-25 07:00:00'],
  ['1d1h30m ago', '2026-12-24 07:30:00'],
  ['2026-12-25T03:00:00Z', '2026-12-25 04:00:00'],
  ['2026-12-25T03:00-05:00', '2026-12-25 09:00:00'],
])('%s is %s in Berlin', (text, local) => {
  expect(formatLocal(parseTime(text, NOW))).toBe(local);
});

test.each([
  ['25:00', 'no such time'],
  ['2026-02-30 03:00', 'no such time'],
  ['2026-03-29 02:30', 'no such time'],
  ['2026-10-25 02:30', 'happened twice'],
  ['2026-02-30T03:00:00Z', 'not a time'],
  ['01/02/2026', 'not a time'],
  ['', 'not a time'],
])('"%s" is refused: %s', (text, why) => {
  expect(() => parseTime(text, NOW)).toThrow(why);
});

test('digits alone are a resourceVersion', () => {
  expect(parseWhen('340282366920938463463374607431768211455')).toBe('340282366920938463463374607431768211455');
});

test('any text is parsed as a time or rejected with a StatusError', () => {
  const fragments = fc.constantFrom(
    '2026',
    '-',
    '12',
    ':',
    '00',
    'T',
    ' ',
    'Z',
    '+',
    'h',
    'm',
    'ago',
    '.',
    '9',
    '99999999',
  );
  fc.assert(
    fc.property(fc.oneof(fc.string(), fc.string({ unit: fragments })), (text) => {
      try {
        expect(new Date(parseTime(text, NOW)).getTime()).not.toBeNaN();
      } catch (error) {
        expect(error).toBeInstanceOf(StatusError);
      }
    }),
    { seed: 1, numRuns: 5000 },
  );
});
