import fc from 'fast-check';
import { StatusError } from '../../lib/common/errors.ts';
import type { Random } from '../support/random.ts';

/** Generates texts mostly from a grammar's own tokens, which get further into a parser than noise does. */
export function textsOf(pieces: string[], count = 4000): string[] {
  const piece = fc.oneof(
    { weight: 12, arbitrary: fc.constantFrom(...pieces) },
    fc.string({ unit: 'binary', maxLength: 2 }),
  );
  return fc.sample(fc.array(piece, { maxLength: 10 }), { seed: 7, numRuns: count }).map((parts) => parts.join(''));
}

/** Any other error is given as it is, so that a failing test shows it. */
export async function outcomeOf(parse: () => unknown): Promise<unknown> {
  try {
    await parse();
    return 'read';
  } catch (error) {
    return error instanceof StatusError && error.code < 500 && error.message !== '' ? 'refused' : error;
  }
}

export const BOTH = new Set(['read', 'refused']);

const MARKS = Buffer.from('{}[]",:\\\n-.e0919ntf \0\xff', 'latin1');

/** Changes a byte, or removes, repeats or cuts off a range of bytes. */
export function damaged(bytes: Buffer, random: Random): Buffer {
  const at = random.below(bytes.length);
  const [head, end] = [bytes.subarray(0, at), at + 1 + random.below(12)];
  const mark = Buffer.of(MARKS[random.below(MARKS.length)]!);
  const [changed, cut] = [[mark, bytes.subarray(at + 1)], [bytes.subarray(end)]];
  return Buffer.concat([
    head,
    ...random.pick([changed, changed, cut, [bytes.subarray(at, end), bytes.subarray(at)], []]),
  ]);
}

const ODD = [
  undefined,
  null,
  true,
  0,
  -1,
  1.5,
  1e21,
  '',
  '0',
  '7',
  '#',
  '../x',
  '9'.repeat(40),
  'x'.repeat(3000),
  [],
  {},
];

/** A copy with one value, at any depth, replaced by an odd one. */
export function mutated(value: unknown, random: Random): unknown {
  const keys = typeof value === 'object' && value !== null ? Object.keys(value) : [];
  if (keys.length === 0 || random.chance(0.05)) return random.pick(ODD);
  const [copy, key] = [structuredClone(value) as Record<string, unknown>, random.pick(keys)];
  copy[key] = mutated(copy[key], random);
  return copy;
}
