import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { Ajv } from 'ajv';
import { format, resolveConfig } from 'prettier';
import { afterAll, describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { readBundleFile } from '../../../lib/cli/bundle-file/read.ts';
import { resolveBundle } from '../../../lib/cli/bundle-file/resolve.ts';
import { FILE_KEYS } from '../../../lib/cli/bundle-file/schema.ts';
import { uploadManifests } from '../../../lib/cli/bundles/upload.ts';
import { readManifests } from '../../../lib/cli/manifests/read.ts';
import { createProgram } from '../../../lib/cli/program.ts';
import { sharedBy } from '../../../lib/cli/sources/capabilities.ts';
import { byTemplate } from '../../../lib/cli/sources/helm.ts';
import { loadSources } from '../../../lib/cli/sources/load.ts';
import { runRenderer } from '../../../lib/cli/sources/run.ts';
import { bundleFileJsonSchema } from './json-schema.ts';

const dir = mkdtempSync(join(tmpdir(), 'tidemark-bundle-file-'));
const FILE = join(dir, 'tidemark.yaml');
const BASE = 'bundle: shop\nsources: [{path: m}]\n';
afterAll(() => rmSync(dir, { recursive: true }));

function write(path: string, text: string | Buffer) {
  mkdirSync(dirname(join(dir, path)), { recursive: true });
  writeFileSync(join(dir, path), text);
  return join(dir, path);
}

/** Parses a real command line, and stops before anything is read or sent. */
async function resolved(text: string | Buffer, args = '', name = 'apply') {
  writeFileSync(FILE, text);
  const program = createProgram();
  let result;
  const command = program.commands.find((one) => one.name() === name)!;
  command.action(async () => void (result = await resolveBundle(command)));
  await program.parseAsync([name, '--config', FILE, ...args.split(' ').filter(Boolean)], { from: 'user' });
  return { bundle: result.bundle, ...result.flags };
}

describe('a bundle file', () => {
  test('has a key for every flag of apply, and no key without a flag', () => {
    const { options } = createProgram().commands.find((one) => one.name() === 'apply')!;
    const flags = new Set(options.map((option) => option.attributeName()));
    expect([...flags].filter((flag) => !(flag in FILE_KEYS))).toEqual(['config']);
    const own = Object.keys(FILE_KEYS).filter((key) => !flags.has(key));
    expect(own).toEqual(['$schema', 'bundle', 'sources', 'clusters', 'stages']);
  });

  const TEXT =
    '# shop\nbundle: 1.10\nnamespace: 007 # kept\nprune: Yes\nstrict: off\nmaxPrune: 10\nstages: env=a\n' +
    'sources:\n  - chart: repo/cache\n    version: 1.10\n    values: v.yaml\n';
  test.each([
    ['plain', TEXT],
    ['with a BOM and CRLF', `\ufeff${TEXT.replaceAll('\n', '\r\n')}`],
    ['as UTF-16', Buffer.from(`\ufeff${TEXT}`, 'utf16le')],
    ['between markers', `---\n${TEXT}---\n`],
  ])('keeps text as written: %s', async (_, text) => {
    expect(await resolved(text)).toMatchObject({
      bundle: '1.10',
      namespace: '007',
      prune: true,
      strict: undefined,
      maxPrune: { objects: 10 },
      stage: ['env=a'],
      sources: [{ ref: 'repo/cache', isLocal: false, version: '1.10', values: [join(dir, 'v.yaml')] }],
    });
  });

  test.each([
    ['cluster-selector: a=b', /:3: unknown key "cluster-selector": did you mean "clusterSelector"/],
    ['prnue: true', /:3: .*did you mean "prune"/],
    ['constructor: 1', /:3: unknown key/],
    ['token: abc', /:3: token cannot be in a bundle file/],
    ['bundle: other', /:3: the key "bundle" is also at .*:1/],
    ['prune: maybe', /:3: prune takes true or false/],
    ['namespace:', /:3: namespace has no value/],
    ['namespace: A_b', /:3: namespace: /],
    ['clusters: []', /:3: clusters is an empty list/],
    ['maxPrune: many', /:3: maxPrune: .*number of objects/],
    ['stages:\n  - a=b\n  - "(("', /:5: stages: /],
    ['stages:\n\t- a=b', /:4: .*tab/],
    ['stages:\n  - !canary', /:4: .*needs quotes/],
    ['clusterSelector: {tier: web}', /:3: clusterSelector takes a selector as text, such as tier=web/],
    ['set: {<<: {a: 1}}', /:3: a bundle file has no "<<"/],
    ['manual: true', /:3: manual needs stages/],
    ['rollout: false\nsoak: 1m', /:4: soak needs a rollout/],
    ['observe: true\nstages: a=b', /:4: stages cannot be used with observe/],
    ['clusters: a\nclusterSelector: a=b', /:4: clusterSelector cannot be used with clusters/],
    ['---\nbundle: b', /:4: a second document/],
    ['ignore: &a [*a]', /:3: nested more than/],
    [`message: ${'x'.repeat(2 ** 20)}`, /larger than 1 MiB/],
  ])('names the line of mistake %#', async (text, error) => {
    await expect(resolved(`${BASE}${text}\n`)).rejects.toThrow(error);
  });

  test.each([
    ['', '', { rollout: true }, ['maxPrune']],
    ['prune: true', '', { maxPrune: { objects: 5, percent: 50 } }, []],
    ['observe: true', '', { observe: true }, ['rollout']],
    ['stages: [a=b]\nsoak: 1m', '--observe', { observe: true }, ['rollout', 'stage', 'soak']],
    ['stages: [a=b]\nmanual: true', '--no-rollout', {}, ['rollout', 'stage', 'manual']],
    ['prune: true\nallowDelete: Namespace', '--no-prune', {}, ['prune', 'allowDelete']],
    ['stages: [a=b, c=d]', 'other --stage e=f', { bundle: 'other', stage: ['e=f'] }, []],
    ['clusterSelector: a=b', '--cluster lab', { cluster: ['lab'] }, ['clusterSelector']],
    ['clusters: [lab]', '--cluster-selector a=b', { clusterSelector: 'a=b' }, ['cluster']],
    ['', '-k base', { sources: [{ type: 'kustomize', folder: 'base' }] }, []],
  ])('with %j and the flags %j', async (text, args, expected, absent) => {
    const flags = await resolved(`${BASE}${text}\n`, args);
    expect(flags).toMatchObject(expected);
    expect(absent.filter((name) => flags[name] !== undefined)).toEqual([]);
  });

  test.each([
    ['sources:\n  - chart: ./c\n    namespace: a', /:3: namespace is for the whole bundle/],
    ['sources:\n  - path: m\n    Prune: true', /:3: prune is for the whole bundle/],
  ])('says where a misplaced key belongs: %#', async (text, error) => {
    await expect(resolved(text)).rejects.toThrow(error);
  });

  test("lets diff pass over apply's own keys", async () => {
    expect(await resolved(`${BASE}wait: true\nifRevision: 3\nmessage: hi`, '', 'diff')).not.toHaveProperty('wait');
  });

  test("refuses a chart's value that could be a switch or text", async () => {
    const file = (value: string) => `bundle: shop\nchart: ./c\nset:\n  tls:\n    enabled: ${value}\n`;
    await expect(resolved(file('No'))).rejects.toThrow(/:5: set: No could be a switch or text/);
    expect((await resolved(file('"No"'))).sources).toMatchObject([{ set: [], setJson: ['tls.enabled="No"'] }]);
  });

  test('takes --values, --set and --version for its one chart', async () => {
    const text = 'bundle: shop\nchart: ./c\nset: [a=1]\nversion: 1\n';
    expect((await resolved(text, '--set a=2 --version 2.0 --values v.yaml')).sources).toMatchObject([
      { ref: join(dir, 'c'), set: ['a=1', 'a=2'], version: '2.0', values: ['v.yaml'] },
    ]);
    await expect(resolved(text, '--version')).rejects.toThrow('--version needs a value');
    await expect(resolved(BASE, '--set a=2')).rejects.toThrow('there is none');
    await expect(resolved('bundle: b\nsources: [{chart: ./a}, {chart: ./b}]', '--set a=2')).rejects.toThrow('has 2');
  });
});

describe('the JSON Schema', () => {
  const path = join(import.meta.dirname, '../../../tidemark.schema.json');

  test('is current (update it with -u)', async () => {
    const options = { ...(await resolveConfig(path)), filepath: path };
    await expect(await format(JSON.stringify(bundleFileJsonSchema()), options)).toMatchFileSnapshot(path);
  });

  test('agrees with the reader', async () => {
    const isValid = new Ajv({ strict: false }).compile(JSON.parse(readFileSync(path, 'utf8')));
    const good = [
      `${BASE}prune: yes\nmaxPrune: 10\nclusters: lab\nnamespace: 007`,
      'sources: [m, {kustomize: k}, {chart: ./c, values: [v], version: 1.10, set: {a: {b: 1}, c: null}}]',
      'filename: [a, b]\nchart: r/c\nset: a=1\nstage: [a=b]',
    ];
    const bad = [
      'prnue: true',
      'prune: 3',
      'prune:',
      'namespace: [a]',
      'namespace: ""',
      'clusters: []',
      'output: xml',
      'sources: []',
      'sources: [{}]',
      'sources: [{path: a, chart: b}]',
      'sources: [{path: a, values: v}]',

      'sources: [{pth: a}]',
      'sources: [[a]]',
      'sources: a\nfilename: b',
      'stage: a\nstages: b',
      'version: 1',
      '- a',
    ];
    for (const text of [...good, ...bad]) {
      const reads = await readBundleFile(write('agree.yaml', text)).then(Boolean, () => false);
      expect([text, reads, isValid(parse(text))]).toEqual([text, good.includes(text), good.includes(text)]);
    }
  });
});

describe('sources', () => {
  const MAP = 'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n';

  test('a folder of manifests skips the bundle file', async () => {
    write('own/a.yaml', MAP);
    const file = write('own/tidemark.yaml', BASE);
    expect(await readManifests([dirname(file)], file)).toHaveLength(1);
    await expect(readManifests([dirname(file)])).rejects.toThrow('pass it to --config');
  });

  test('-f on a chart or a kustomization names the flag', async () => {
    write('app/chart/Chart.yaml', 'apiVersion: v2\nname: c\n');
    await expect(readManifests([join(dir, 'app')])).rejects.toThrow(`use --chart ${dir}/app/chart`);
    write('overlay/kustomization.yaml', 'resources: []\n');
    write('overlay/a/patch.yaml', '- op: add\n');
    await expect(readManifests([join(dir, 'overlay')])).rejects.toThrow(`use -k ${dir}/overlay`);
  });

  test.each([
    ['parts/templates', 'use --chart'],
    ['parts/templates/a.yaml', 'use --chart'],
    ['parts/values-prod.yaml', 'pass it to --values'],
    ['parts-1.0.0.tgz', 'use --chart'],
  ])('-f %s names the flag', async (path, hint) => {
    write('parts/Chart.yaml', 'apiVersion: v2\nname: c\n');
    write('parts/templates/a.yaml', `${MAP}data: {{ .Values.a }}\n`);
    write('parts/values-prod.yaml', 'a: 1\n');
    write('parts-1.0.0.tgz', Buffer.from([0x1f, 0x8b]));
    await expect(readManifests([join(dir, path)])).rejects.toThrow(hint);
  });

  test('-f warns of a kustomization that it does not read', async () => {
    write('bare/a.yaml', MAP);
    const paths = [dirname(write('bare/Kustomization', 'namespace: prod\nresources: [a.yaml]\n'))];
    const warnings: string[] = [];
    const settings = { warn: (warning) => warnings.push(warning) };
    await loadSources(undefined, 'shop', { sources: [{ type: 'path', paths }] }, settings);
    expect(warnings).toEqual([expect.stringContaining(`use -k ${dir}/bare`)]);
  });

  test.each([
    [{ cluster: ['canary,prod'] }, /"canary,prod" is not a cluster's name: repeat --cluster/],
    [{ cluster: [''] }, /"" is not a cluster's name/],
    [{ clusterSelector: ' ' }, /--cluster-selector needs a value/],
  ])('%j is refused with its cause', async (flags, error) => {
    await expect(uploadManifests(undefined, 'shop', [], flags)).rejects.toThrow(error);
  });

  test("helm's report of a pull is no manifest", () => {
    expect(byTemplate(`Pulled: r/c:1\nDigest: sha256:0\n---\n# Source: c/a.yaml\n${MAP}`, 'c')).toEqual([
      { name: 'c/a.yaml (rendered)', text: MAP },
    ]);
  });

  test('several clusters give the lowest version and the APIs that all have', () => {
    const { capabilities, warnings } = sharedBy([
      { cluster: 'a', version: 'v1.34.10-eks-abc', apiVersions: ['v1', 'x/v1'], resources: [], failed: [] },
      { cluster: 'b', version: 'v1.34.9+k3s1', apiVersions: ['v1', 'y/v1'], resources: [], failed: [] },
    ]);
    expect(capabilities).toMatchObject({ version: 'v1.34.9+k3s1', apiVersions: ['v1'] });
    expect(warnings).toEqual([expect.stringContaining('v1.34.9+k3s1, of b'), expect.stringContaining('x/v1')]);
  });

  test("a renderer's time and output are bounded", async () => {
    const run = (program, args, timeout) => runRenderer({ program, args, described: program, timeout });
    await expect(run('sleep', ['60'], 20)).rejects.toThrow('did not end within');
    await expect(run('head', ['-c', '40000000', '/dev/zero'], 60_000)).rejects.toThrow('more than 32 MiB');
  });
});
