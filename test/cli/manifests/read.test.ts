import { execFileSync } from 'node:child_process';
import { symlinkSync } from 'node:fs';
import { join, relative } from 'node:path';
import { describe, expect, it } from 'vitest';
import { readManifests } from '../../../lib/cli/manifests/read.ts';
import { StatusError } from '../../../lib/common/errors.ts';
import { folderWith, header, read } from './support.ts';

async function sourcesIn(folder: string) {
  return (await readManifests([folder])).map(({ source }) => relative(folder, source));
}

describe('finding manifests', () => {
  it('reads a folder recursively in name order, past hidden files, other files and a link that loops', async () => {
    const folder = folderWith({
      'b.yml': `# first\n${header('b')}---\n${header('c')}`,
      'a/z.YAML': header('a'),
      'c.json': '\n{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"d"}}',
      'README.md': 'text',
      '.github/ci.yaml': 'on: push',
    });
    symlinkSync(folder, join(folder, 'a', 'loop'));
    expect(await sourcesIn(folder)).toEqual(['a/z.YAML:1', 'b.yml:2', 'b.yml:6', 'c.json:2']);
  });

  it('passes over a broken link, unless it is named as a manifest', async () => {
    const folder = folderWith({ 'a.yaml': header() });
    const links = { result: 'nowhere', 'README.md': 'a.yaml/below', circle: 'circle' };
    for (const [name, target] of Object.entries(links)) symlinkSync(target, join(folder, name));
    expect(await sourcesIn(folder)).toEqual(['a.yaml:1']);
    symlinkSync('nowhere', join(folder, 'b.yaml'));
    await expect(sourcesIn(folder)).rejects.toThrow(/cannot read .*b\.yaml/);
  });

  it('gives each item of a list its own line', async () => {
    const item = (name: string) => ({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name } });
    const folder = folderWith({
      'a.json': JSON.stringify({ kind: 'List', metadata: { x: {} }, items: [item('a'), item('b')] }, undefined, 2),
      'b.yaml': `kind: List\nitems:\n- ${JSON.stringify(item('c'))}\n- ${JSON.stringify(item('d'))}`,
    });
    expect(await sourcesIn(folder)).toEqual(['a.json:7', 'a.json:14', 'b.yaml:3', 'b.yaml:4']);
  });

  it('reads standard input', () => {
    const script = `import { readManifests } from './lib/cli/manifests/read.ts';
      console.log((await readManifests(['-']))[0].source)`;
    const output = execFileSync(process.execPath, ['--input-type=module', '-e', script], { input: `\n${header()}` });
    expect(output.toString()).toBe('stdin:2\n');
  });

  it('names both places of one object, whatever its version', async () => {
    const folder = folderWith({ 'a.yaml': header(), 'b.yaml': `\n${header().replace('v1', 'v2')}` });
    await expect(readManifests([folder])).rejects.toThrow(/b\.yaml:2: Thing a is also at .*a\.yaml:1$/);
  });

  it('refuses input with no object in it, as a failed pipe leaves', async () => {
    await expect(read('')).rejects.toThrow('found no objects');
    await expect(read('# nothing\n---\nkind: List\nitems: []')).rejects.toThrow('found no objects');
  });

  it('refuses a missing path, a folder with no manifests, and standard input twice', async () => {
    const folder = folderWith({ 'notes.txt': '' });
    await expect(readManifests([join(folder, 'x')])).rejects.toThrow(/cannot read .*x: there is no such file/);
    await expect(readManifests([folder])).rejects.toThrow('holds no .yaml');
    await expect(readManifests(['-', '-'])).rejects.toThrow('only once');
  });
});

describe('a refusal names the line and the cause, and quotes no value', () => {
  const aliases = Array.from({ length: 30 }, (_, i) => `a${i + 1}: &a${i + 1} [*a${i}, *a${i}]`).join('\n');
  const nested = (depth: number, inner = '') => `${'['.repeat(depth)}${inner}${']'.repeat(depth)}`;

  it.for<[string, string | Buffer, RegExp]>([
    ['a tab', `${header()}data:\n\tkey: hunter2`, /:5: .*tab/],
    ['a colon in a value', `${header()}key: hunter2: x`, /:4: .*needs quotes/],
    ['an open quote', `${header()}key: "hunter2\nother: 1\nlast: 2`, /:4: .*quote/],
    ['an open quote before a closed one', `${header()}key: "hunter2\nb: 1\nc: "x"`, /:4: .*not closed/],
    ['an open bracket', `${header()}key: [hunter2\nb: 1\nc: [x]\n`, /:4: .*not closed/],
    ['a colon that kubectl keeps', `${header()}key: [hunter2:]`, /:4: .*needs quotes/],
    ['a line break that kubectl keeps', `${header()}key: "hunter2\\\n\n x"`, /:4: an empty line follows/],
    ['a block of spaces that kubectl keeps', `${header()}a: |2\n     \nb: 1`, /:5: .*nothing but spaces/],
    ['a Markdown fence', `\`\`\`yaml\n${header()}`, /:1: .*Markdown/],
    ['a no-break space', `kind:\u00a0A\n${header()}`, /:1: .*no-break space/],
    ['a bad escape', `${header()}key: "\\hunter2"`, /:4: .*escape/],
    ['a value that looks like an alias', `${header()}key: *hunter2`, /:4: an alias with no anchor/],
    ['a value that looks like a block', `${header()}key: |hunter2`, /:4: not valid YAML/],
    ['an alias to another document', `${header()}a: &a 1\n---\n${header('b')}a: *a`, /:9: an alias/],
    ['an alias inside its anchor', `${header()}a: &a [*a]`, /:4: an alias/],
    ['a template', `${header()}key: {{ .Values.hunter2 }}`, /:4: .*template/],
    ['a tag that does not fit', `${header()}key: !!int hunter2`, /:4: .*!!int/],
    ['infinity', `${header()}key: .inf`, /:4: JSON has no infinity/],
    ['a number too large for JSON', '{"kind": "A",\n"n": 1e999}', /:2: a number is too large/],
    ['a merge of text', `${header()}<<: hunter2`, /:4: "<<" takes a mapping/],
    ['a control character', `${header()}key: hunter2\x1b`, /:4: a control character/],
    ['Latin-1', Buffer.from(`${header()}key: hunter2é`, 'latin1'), /:4: not valid UTF-8/],
    ['broken JSON', '{\n"a": "hunter2"\n"b": 1}', /:3: .*comma/],
    ['a comment before JSON', '// hunter2\n{"a": 1}', /:1: JSON has no comments/],
    ['a comment before a key in JSON', '{\n"a": "\\"//", // hunter2\n"b": 1}', /:2: JSON has no comments/],
    ['an item of JSON that is commented out', '{"a": [-1.5, true,\n// "hunter2",\n"b"]}', /:2: JSON has no comments/],
    ['a block comment in later JSON', '# a\n{"a": 1}\n---\n{ /* hunter2 */ "a": 1}', /:4: JSON has no comments/],
    ['JSON objects with a comment between', '{"a": 1}\n# hunter2\n{"b": 1}', /:3: .*"---" before/],
    ['bare text', 'hunter2', /:1: expected an object/],
    ['a bare list', '- hunter2', /:1: .*kind: List/],
    ['a List with no items', 'kind: List\nitem: []', /:1: items/],
    ['no kind', '\napiVersion: v1\nmetadata: {name: a}', /:2: kind: is required/],
    ['no apiVersion', 'kind: A\nmetadata: {name: a}', /:1: apiVersion: is required/],
    ['a generated name', 'apiVersion: v1\nkind: A\nmetadata: {generateName: a}', /:1: metadata.name: .*generateName/],
    ['a namespace that reads as false', header('a, namespace: no'), /:1: metadata.namespace .*quotes/],
    ['a kustomization', 'apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization', /:1: .*kustomize build/],
    ['aliases that multiply', `${header()}a0: &a0 hunter2\n${aliases}`, /:\d+: aliases expand to more than 16 MiB/],
    ['deep YAML', `${header()}a: ${nested(1e6)}`, /:4: nested more than 100/],
    ['deep JSON', `{"a":\n${nested(1e6)}}`, /:2: nested more than 100/],
    ['depth made of aliases', `${header()}a: &a ${nested(60)}\nb: ${nested(60, '*a')}`, /:5: nested more than 100/],
    ['an object too large', `${header()}a: ${'x'.repeat(3 * 2 ** 20)}`, /:1: Thing a is larger than the 3 MiB/],
    ['a file too large', Buffer.alloc(32 * 2 ** 20 + 1, '#'), /: it is larger than 32 MiB/],
  ])('for %s', async ([, input, message]) => {
    const error = await read(input).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(StatusError);
    expect(error.message).toMatch(new RegExp(`in\\.yaml${message.source}`));
    expect(error.message).not.toContain('hunter2');
  });
});
