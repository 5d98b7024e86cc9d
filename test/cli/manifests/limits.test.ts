import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { stringify } from 'yaml';
import { checkYamlSizes, leastJsonBytes } from '../../../lib/cli/manifests/size.ts';
import { yamlDocuments } from '../../../lib/cli/manifests/yaml-in.ts';
import { header, read } from './support.ts';

const MIB = 2 ** 20;
const entries = (line: string, mib: number) => line.repeat((mib * MIB) / line.length);

describe('an object that is too large is refused before it is parsed', () => {
  // The parser would report the stray bracket, and the exact check would name the object.
  const tooLarge = 'this object is larger than the 3 MiB that an API server accepts: split it';
  it.for<[string, () => string, string]>([
    ['a list', () => `${header('b')}---\n# c\n${header()}a: ]\nb:\n${entries('- 1\n', 6)}`, `6: ${tooLarge}`],
    ['a list in brackets', () => `${header()}a: ]\nitems: [${entries('word,', 4)}]`, `1: ${tooLarge}`],
    ['an item of a List', () => `items:\n- a: ]\n- b:\n${entries('  - word\n', 6)}kind: List`, `3: ${tooLarge}`],
    ['a List of too many', () => `kind: List\nitems:\n${entries('  - ]\n', 4)}`, '10003: there are more than 10000'],
    ['a list of values', () => `# c\n${entries('- word\n', 6)}`, '2: expected an object with apiVersion, kind and'],
    ['a list in JSON', () => `--- [${entries('"word",', 4)}1]`, '1: expected an object with apiVersion'],
    ['plain text', () => entries('some words\n', 6), '1: expected an object with apiVersion, kind and metadata'],
    ['JSON', () => `\n{"a":[${entries('"word",', 4)}1]}`, `2: ${tooLarge}`],
    ['an item in JSON', () => `{"kind":"List","items":[{},\n{"a":[${entries('"word",', 4)}1]}]}`, `2: ${tooLarge}`],
  ])('for %s', async ([, input, message]) => {
    await expect(read(input())).rejects.toThrow(`in.yaml:${message}`);
  });

  it('lets through Lists and files that are large only as a whole', () => {
    const flow = `{a: [${entries('word,', 1)}]}`;
    const refuse = (_offset: number, problem: string) => expect.unreachable(problem);
    checkYamlSizes(`---\n${flow}\n`.repeat(4), refuse);
    checkYamlSizes(`items:\n${`- ${flow}\n`.repeat(4)}kind: List\n`, refuse);
    checkYamlSizes(`{kind: "ThingList", items: [${`${flow},`.repeat(4)}]}\n`, refuse);
  });

  it('measures each document by itself, when the first is JSON and the others are YAML', async () => {
    const yaml = (name: string) =>
      `---\napiVersion: v1\nkind: A\nmetadata:\n  name: ${name}\na: ${entries(`${'x'.repeat(31)} `, 2)}\n`;
    const json = '{"apiVersion": "v1", "kind": "A", "metadata": {"name": "a"}}';
    expect(await read(`${json}\n${yaml('b')}${yaml('c')}b: {}`)).toHaveLength(3);
  });

  it('never estimates more than the size of the JSON', () => {
    const words = fc.string({ unit: fc.constantFrom(...'ab01 \n,:-#\'"\\[{é'.split(''), 'true', '1.00') });
    const value = fc.oneof(fc.jsonValue({ maxDepth: 3 }), fc.array(words), fc.dictionary(words, words));
    const style = fc.record({
      collectionStyle: fc.constantFrom('block', 'flow'),
      defaultStringType: fc.constantFrom('PLAIN', 'QUOTE_SINGLE', 'QUOTE_DOUBLE', 'BLOCK_FOLDED', 'BLOCK_LITERAL'),
    });
    const property = fc.property(value, style, (a, options) => {
      const json = JSON.stringify({ a });
      for (const text of [json, stringify({ a }, { ...options, defaultKeyType: 'PLAIN', lineWidth: 20 })]) {
        expect(leastJsonBytes(text), text).toBeLessThanOrEqual(Buffer.byteLength(json));
      }
    });
    fc.assert(property, { seed: 1, numRuns: 1000 });
  });
});

it('counts lines past empty documents, and keeps dashes that are a value', async () => {
  const empty = '---\n# c\n\n'.repeat(2000);
  const manifests = await read(`${empty}${header()}a: ---\n${empty}${header('b')}`);
  expect(manifests.map(({ source }) => source.split(':').at(-1))).toEqual(['6001', '12005']);
  expect(manifests[0]?.object['a']).toBe('---');
});

it('does not take skipped lines for part of the next key', async () => {
  const [manifest] = await read(`${header()}${'\n'.repeat(2000)}a: 1\n${'  # comment\n'.repeat(200)}b: 2`);
  expect(manifest?.object).toMatchObject({ a: 1, b: 2 });
  await expect(read(`${header()}${'k'.repeat(1025)}: 1`)).rejects.toThrow('in.yaml:4: not valid YAML');
});

it('gives each alias the nearest anchor before it, when a document is converted in pieces', () => {
  const { node } = fc.letrec<{ node: string }>((tie) => ({
    node: fc.oneof(
      { maxDepth: 3 },
      fc.oneof(
        fc.constantFrom('*x ', '*x ', '{<<: *m }', '!!str 1', '{&x k: [*x , 1, 2, 3]}'),
        fc.nat().map((n) => `&x ${n}`),
      ),
      fc
        .tuple(fc.constantFrom('', '&y '), fc.array(tie('node'), { maxLength: 5 }))
        .map(([anchor, all]) => `${anchor}[${all.join()}]`),
    ),
  }));
  const entry = fc.oneof(
    node.map((text) => `- ${text}\n`),
    fc.constantFrom('- &x\n', '-\n'),
    node.map((text) => `- k: ${text}\n  l: *x\n`),
  );
  const document = fc.tuple(fc.array(entry), fc.array(entry), fc.nat()).map(([items, others, n]) => {
    return `---\nm: &m {a: &x ${n}}\nitems:\n${items.join('')}b:\n${others.join('')}c: *x\n`;
  });
  const property = fc.property(document, document, fc.integer({ min: 1, max: 30 }), (first, second, every) => {
    expect([...yamlDocuments(first + second, 'in', every)]).toEqual([...yamlDocuments(first + second, 'in', Infinity)]);
  });
  fc.assert(property, { seed: 1, numRuns: 60 });
});
