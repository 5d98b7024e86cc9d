import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { printYaml } from '../../../lib/kube/yaml-out.ts';
import { header, kubectlReads, readObjects } from './support.ts';

const SCALARS = `0644 0o644 0O644 -0644 0x1F 0X1f -0x1F 0b101 089 1.0 1. .5 -.5 +1 -0 -0.0 00 1_000 _1 1__0 1_ .5_0 ._5
  1e3 1E+3 1e-7 1e21 1e19 1e999 1.10 123456789.125 1234567.0 0.00001 9007199254740993 -9007199254740993
  9223372036854775807 -9223372036854775808 123456789012345678901234567890 1234e56 0x 0xG 1.2.3 500m 1Gi + .
  y Y yes YES yEs n no No on ON off Off true True tRUE nULL 12:30 1:2:3 = 2026-01-02 2026-01-02T03:04:05Z
  2026-01-02T03:04:05.10+01:00 inf NaN constructor`.split(/\s+/);

describe('values mean what they mean to kubectl', () => {
  it('reads the well-known traps', async () => {
    const spec = '{mode: 0644, a: yes, b: n, on: 1_000, day: 2026-01-02, time: 12:30, big: 9007199254740993, c: 089}';
    const input = `${header()}spec: ${spec}`;
    const [object] = await readObjects(input);
    expect([object]).toEqual(await kubectlReads(input));
    const expected = { mode: 420, a: true, b: false, true: 1000, day: '2026-01-02', time: '12:30', c: 89 };
    expect(object?.spec).toEqual({ ...expected, big: 9007199254740993n });
  });

  it('resolves scalars as values and as keys, plain and quoted', async () => {
    const lines = SCALARS.map((text) => `- plain: ${text}\n  quoted: "${text}"\n  keyed:\n    ${text}: 1\n`);
    const input = `${header()}spec:\n${lines.join('')}- ~\n- null\n-\n- 18446744073709551615\n`;
    expect(await readObjects(input)).toEqual(await kubectlReads(input));
  });

  it('resolves random text that looks like a number', async () => {
    const text = fc.string({ unit: fc.constantFrom(...'00112789__..eE+-xobF'.split('')), minLength: 2, maxLength: 7 });
    const samples = fc.sample(text, { seed: 1, numRuns: 5000 }).filter((sample) => !/^(---|0b[-+])/.test(sample));
    const input = `${header()}spec:\n${samples.map((sample) => `- ${sample}\n`).join('')}`;
    expect(await readObjects(input)).toEqual(await kubectlReads(input));
  });

  it.for([
    ['merges', 'a: &a {x: 1, z: 1}\nb: &b {x: 2, w: 2}\nc: {<<: *a, x: 3}\nd: {x: 3, <<: *a}\ne: {<<: [*a, *b]}'],
    ['a quoted merge key', 'a: {"<<": {x: 1}}\nb: <<'],
    ['aliases', 'a: &a 0644\nb: *a\nc: {*a : 1}\nd: &a [1]\ne: *a\n&k f: *k'],
    ['repeated keys', 'a: {x: 1}\na: {z: 2}'],
    ['keys that objects inherit', 'a: {__proto__: {x: 1}, constructor: 2, toJSON: 3}'],
    ['tags', 'a: [!!str 1, !!int "0x10", !!float 1, !!bool "on", !!null "", !!binary aGk=, !mine 5, ! 6, !!set {a}]'],
    ['block scalars', 'a: |+\n  x\n\nb: >-\n  x\n  z\n\n   w\nc: |2\n    x\n  ---\nd: |\n  no newline at the end'],
    ['escapes', "a: \"\\x41\\u00e9\\U0001F600\\e\\0\\N\\_\\t\\\n  z\"\nb: 'it''s\n\n  folded'"],
    ['brackets that close at the margin', 'a:\n  b: [\n    1,\n  ]\n  c: {\n    "d":1\n  }'],
    ['brackets and quotes with too little indentation', 'a:\n  b: [\n  x,\n"w"\n]\n  c: "x\nz"\n  d: |\n   x\n  e: 1'],
    ['comments that touch', `a: "x"#c\nb: [1,#c\n 2]\n---#c\n${header('b')}`],
    ['plain text with marks in it', 'a: http://x/#y?z\nb: x #c\nc: $(A)\nd: -x\ne: x\n  z\nf: [a:b, -1]'],
  ])('reads %s', async ([, body]) => {
    const input = `${header()}${body}`;
    expect(await readObjects(input)).toEqual(await kubectlReads(input));
  });
});

describe('files are read as kubectl reads them', () => {
  const yaml = `${header()}text: |\n  é\n  😀\n---\n${header('b')}`;
  const windows = `\ufeff${yaml.replaceAll('\n', '\r\n')}`;
  const json = (name: string) => `{"apiVersion":"v1","kind":"ConfigMap",\n\t"metadata":{"name":"${name}"}}`;

  it.for<[string, string | Buffer]>([
    ['a byte-order mark and CRLF', windows],
    ['UTF-16LE', Buffer.from(windows, 'utf16le')],
    ['UTF-16BE', Buffer.from(windows, 'utf16le').swap16()],
    ['joined files with a mark each', `\ufeff${header()}---\n\ufeff${header('b')}`],
    ['empty documents, as Helm leaves them', `---\n# Source: a\n---\n\n--- # b\n${yaml}---\nnull\n---\n`],
    ['an end marker', `${header()}...\n---\n${header('b')}`],
    ['JSON objects in a row', `${json('a')}\n${json('b')}${json('c')}`],
    ['JSON with long integers and braces in strings', `${json('a').slice(0, -1)},"n":9007199254740993,"s":"}\\"\\/"}`],
    ['a List', `apiVersion: v1\nkind: List\nitems:\n- ${json('a').replace('\n', '')}\n`],
    ['a typed list', 'apiVersion: v1\nkind: ConfigMapList\nitems:\n- metadata: {name: a}\n'],
    ['a kind that only sounds like a list', 'apiVersion: a.b/v1\nkind: AllowList\nmetadata: {name: a}\n'],
  ])('reads %s', async ([, input]) => {
    expect(await readObjects(input)).toEqual(await kubectlReads(input));
  });

  // An older kubectl takes any file that starts with a brace for JSON, so its copy starts with a marker.
  it.for<[string, string]>([
    ['JSON documents between dashes', `${json('a')}\n---\n${json('b')}`],
    ['YAML that starts with a brace', '{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}'],
    ['YAML in braces, with a hash in a name', '{apiVersion: v1, kind: ConfigMap, metadata: {name: web-c712d4e773}}'],
    ['YAML in braces, with brackets in quotes', `${json('a').slice(0, -1)}, s: '${'['.repeat(200)}'}`],
    ['YAML that is JSON up to a hash', `${json('a').slice(0, -1)}, "commit": 4e773ab}`],
    ['YAML with a hash, after a document of JSON', `${json('a')}\n---\n${header('web-c712d4e773')}`],
    ['slashes in YAML that starts with a brace', '{apiVersion: v1, kind: A, metadata: {name: a}, a: [/*, //b]}'],
  ])('reads %s', async ([, input]) => {
    expect(await readObjects(input)).toEqual(await kubectlReads(`---\n${input}`));
  });
});

describe('printed YAML', () => {
  it('is plain where it can be, and quoted where it must be', () => {
    const value = { answer: 'no', on: '0644', big: 9007199254740993n, list: ['web'], text: 'a\nb\n', at: '12:30' };
    expect(printYaml(value)).toBe(
      'answer: "no"\n"on": "0644"\nbig: 9007199254740993\nlist:\n- web\ntext: |\n  a\n  b\nat: "12:30"\n',
    );
  });

  it('is read back unchanged by kubectl and by the reader', async () => {
    const marks =
      ' |\n|\n|\t|\r|: |#|-|---|...|<<|?|"|\'|\\|%|&|*|!|[|{|,|>|~|a|é|😀|\0|\x1b|\x7f|\x85|\xa0|\u2028|\ufeff';
    const text = fc.oneof(
      fc.constantFrom(...SCALARS, '__proto__', 'null', '.inf', 'k'.repeat(1100)),
      fc.string({ unit: fc.constantFrom('|', ...marks.split('|')), maxLength: 6 }),
      fc.string({ unit: fc.constantFrom(' ', '\n', 'a', '#'), maxLength: 8 }),
    );
    const leaf = fc.oneof(text, fc.constantFrom(null, true, 0, -1.5, 1e-7, 1e21, 2n ** 63n - 1n, [], {}));
    const entries = fc.array(fc.tuple(text, fc.oneof(leaf, fc.array(leaf, { maxLength: 2 }))), { maxLength: 3 });
    const spec = fc.sample(entries, { seed: 2, numRuns: 4000 }).map((pairs) => Object.fromEntries(pairs));
    const object = { apiVersion: 'example.com/v1', kind: 'Thing', metadata: { name: 'a' }, spec };
    const printed = printYaml(object);
    expect(await readObjects(printed)).toEqual([object]);
    expect(await kubectlReads(printed)).toEqual([object]);
  });
});
