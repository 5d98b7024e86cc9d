import fc from 'fast-check';
import { canonical } from '../../lib/kube/digest.ts';
import type { JsonObject } from '../../lib/kube/json.ts';
import { fieldsOf } from '../../lib/patch/applied.ts';
import { merge } from '../../lib/patch/merge.ts';
import type { Schema } from '../../lib/patch/schema.ts';
import type { Loose } from '../apply/subject.ts';

const schema: Schema = {
  fields: new Map([
    ['keyed', { keys: ['name'] }],
    ['set', { keys: [] }],
  ]),
};

const word = fc.constantFrom('a', 'b', 'c');
const map = fc.dictionary(
  fc.constantFrom('x', 'a/b~', '__proto__', 'constructor', '0'),
  fc.constantFrom('a', '<é&>', 1, 2n ** 60n),
  { noNullPrototype: true },
);
const keyed = fc.record({ name: fc.constantFrom('p', 'q', 'r', 's'), value: word }, { requiredKeys: ['name'] });
const atomic = fc.oneof(word, fc.record({ id: word, tags: fc.array(word, { maxLength: 3 }) }));
export const addresses = Array.from({ length: 40 }, (_, n) => ({ ip: `ip-${n}`, zone: 'a' }));
const splice = fc.tuple(
  fc.integer({ min: 18, max: 22 }),
  fc.nat(1),
  fc.subarray([
    { ip: 'new', zone: 'a' },
    { ip: 'ip-20', zone: 'b' },
  ]),
);
const PARTS = {
  map,
  keyed: fc.uniqueArray(keyed, { selector: ({ name }) => name }),
  set: fc.uniqueArray(word),
  atomic: fc.array(atomic, { maxLength: 5 }),
  long: splice.map(([at, count, added]) => addresses.toSpliced(at, count, ...added)),
};
export const objects: fc.Arbitrary<Loose> = fc.record(PARTS, { requiredKeys: [] });
/** One part of an object, replaced. */
export const changes: fc.Arbitrary<Loose> = fc.oneof(
  ...Object.entries(PARTS).map(([key, part]) => fc.record<Loose>({ [key]: part })),
);

export function plan(manifest: JsonObject, live: JsonObject, earlier: JsonObject = {}, normalized: string[] = []) {
  const policy = {
    normalized: new Set(normalized),
    predecessors: [],
    ignoredBecause: () => undefined,
    conflicting: new Set<string>(),
  };
  return merge({ manifest, live, schema, applied: fieldsOf(earlier, schema), ...policy });
}

/** An object as counted facts, each named without an index: `keyed p value "a"`. */
export function facts(object: Loose) {
  const all = [
    ...Object.entries<Loose>(object.map ?? {}).map(([key, value]) => `map ${key} ${canonical(value)}`),
    ...(object.keyed ?? []).flatMap(({ name, value }: Loose) => [
      `keyed ${name}`,
      ...(value ? [`keyed ${name} ${value}`] : []),
    ]),
    ...['set', 'atomic', 'long'].flatMap((list) =>
      (object[list] ?? []).map((one: Loose) => `${list} ${canonical(one)}`),
    ),
  ];
  const counts = new Map<string, number>();
  for (const fact of all) counts.set(fact, (counts.get(fact) ?? 0) + 1);
  return counts;
}

export function gained(before: Loose, after: Loose) {
  const [from, to] = [facts(before), facts(after)];
  const deltas = [...new Set([...from.keys(), ...to.keys()])].map((fact) => [
    fact,
    (to.get(fact) ?? 0) - (from.get(fact) ?? 0),
  ]);
  return Object.fromEntries(deltas.filter(([, delta]) => delta !== 0));
}
