import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { afterAll, afterEach, beforeAll, describe, expect, inject, test, vi } from 'vitest';
import { ApiClient } from '../../lib/cli/api-client.ts';
import { readBundleFile } from '../../lib/cli/bundle-file/read.ts';
import { renderChart } from '../../lib/cli/sources/helm.ts';
import { loadSources } from '../../lib/cli/sources/load.ts';
import { MINUTE } from '../../lib/common/time.ts';
import { sharedCluster } from '../support/cluster.ts';
import { startTidemark, type TestTidemark } from '../support/tidemark.ts';
import { fetchClients, fetchHelm3 } from './programs.ts';

const NAMESPACE = 'renderers';
const dir = mkdtempSync(join(tmpdir(), 'tidemark-renderers-'));
const object = (kind: string, name: string, rest = '') =>
  `apiVersion: v1\nkind: ${kind}\nmetadata:\n  name: ${name}\n${rest}\n`;
const FILES = {
  'chart/Chart.yaml': 'apiVersion: v2\nname: cache\nversion: 1.0.0\n',
  'chart/templates/facts.yaml': object(
    'ConfigMap',
    '{{ .Release.Name }}-facts',
    `  labels: {app.kubernetes.io/managed-by: {{ .Release.Service }}}
data:
  namespace: {{ .Release.Namespace }}
  version: {{ .Capabilities.KubeVersion.Version }}
  hasKind: "{{ .Capabilities.APIVersions.Has "autoscaling/v1/HorizontalPodAutoscaler" }}"
  values: {{ toJson .Values | quote }}`,
  ),
  'chart/templates/secret.yaml': object('Secret', 'db', 'stringData: {password: "pw-{{ randAlphaNum 12 }}"}'),
  'chart/templates/test.yaml': object('ConfigMap', 'test', '  annotations: {helm.sh/hook: test}'),
  'chart/templates/odd.yaml':
    '{{ if .Values.fail }}{{ fail "first\\nsecond" }}{{ end }}{{ if .Values.nameless }}\napiVersion: v1\nkind: Pod\n{{ end }}',
  'crds/Chart.yaml': 'apiVersion: v2\nname: crds\nversion: 1.0.0\n',
  'crds/crds/a.yaml': `\ufeff---\r\n${object('ConfigMap', 'from-crds')}`,
  'empty/Chart.yaml': 'apiVersion: v2\nname: empty\nversion: 1.0.0\n',
  'a, "b".yaml': 'fromFile: 1\n',
  'overlay/kustomization.yaml': 'namePrefix: prod-\ncommonLabels: {a: b}\nresources: [map.yaml]\n',
  'overlay/map.yaml': object('ConfigMap', 'web'),
};

let programs: Record<string, string>;
let cluster: Awaited<ReturnType<typeof sharedCluster>>;
let tidemark: TestTidemark;
let token: string;

beforeAll(async () => {
  for (const [path, text] of Object.entries(FILES)) {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    writeFileSync(join(dir, path), text);
  }
  programs = { 'Helm 4': await fetchClients(), 'Helm 3': await fetchHelm3() };
  cluster = await sharedCluster();
  await cluster.ok('POST', '/api/v1/namespaces', { metadata: { name: NAMESPACE } });
  tidemark = await startTidemark({ clusters: { lab: cluster }, selection: { include: ['cm', 'secrets'] } });
  token = await tidemark.newToken({ role: 'operator', namespaces: [NAMESPACE] });
}, 10 * MINUTE);

afterEach(() => vi.unstubAllEnvs());
afterAll(async () => {
  await tidemark?.stop();
  rmSync(dir, { recursive: true });
});

function bundleFile(sources: string) {
  const path = join(dir, 'tidemark.yaml');
  writeFileSync(path, `bundle: shop\nnamespace: ${NAMESPACE}\nsources: ${sources}\n`);
  return path;
}

async function load(path: string, sources: string, { createOnly, checkStable = false } = {}) {
  vi.stubEnv('PATH', path);
  vi.stubEnv('HOME', dir);
  const warnings: string[] = [];
  const manifests = await loadSources(
    new ApiClient({ endpoint: tidemark.endpoint, ca: tidemark.ca, token }),
    'shop',
    { ...(await readBundleFile(bundleFile(sources))), namespace: NAMESPACE, createOnly, timeout: MINUTE },
    { target: async () => ({ selector: '!absent' }), checkStable, warn: (warning) => warnings.push(warning) },
  );
  return { warnings, objects: Object.fromEntries(manifests.map(({ object }) => [object.metadata.name, object])) };
}

describe.each(['Helm 4', 'Helm 3'])('%s', (helm) => {
  test('renders for the cluster, with CRDs and without tests', async () => {
    const set = `{n: 3, tag: "3", v: 1.10, a.b: "x,y", m: {k.io/l: [p, q]}, c: -f}`;
    const { objects, warnings } = await load(
      programs[helm],
      `[{chart: chart, values: 'a, "b".yaml', set: ${set}}, {chart: ./crds}]`,
    );
    expect([Object.keys(objects).sort(), warnings]).toEqual([['db', 'from-crds', 'shop-facts'], []]);
    const { values, ...facts } = objects['shop-facts'].data;
    const version = (await cluster.ok('GET', '/version')).gitVersion;
    expect(facts).toEqual({ namespace: NAMESPACE, version, hasKind: 'true' });
    expect(JSON.parse(values)).toEqual({
      fromFile: 1,
      n: 3,
      tag: '3',
      v: '1.10',
      a: { b: 'x,y' },
      m: { 'k.io/l': ['p', 'q'] },
      c: '-f',
    });
  });

  test("takes a vendor's version", async () => {
    vi.stubEnv('PATH', programs[helm]);
    const [chart] = (await readBundleFile(bundleFile('{chart: chart}'))).sources;
    const capabilities = { version: 'v1.31.1-eks-abc', apiVersions: [] };
    const { inputs } = await renderChart(chart, { name: 'a', namespace: 'b', capabilities }, MINUTE);
    expect(inputs.map(({ text }) => text).join('')).toContain('version: v1.31.1');
  });
});

test.each([
  ['{chart: chart, set: fail=true}', /tidemark.yaml:3: helm template .* failed \(exit 1\):\n.*first\nsecond/s],
  ['{chart: chart, set: nameless=true}', /cache\/templates\/odd.yaml \(rendered\):\d+: metadata/],
  ['[{kustomize: overlay}, {chart: empty}]', /empty rendered no objects/],
  ['{kustomize: chart}', /kustomize build .* failed.*kustomization/s],
  ['[{kustomize: overlay}, {kustomize: overlay}]', /prod-web is also at/],
])('%s is refused', async (sources, error) => {
  await expect(load(programs['Helm 4'], sources)).rejects.toThrow(error);
});

test('kubectl stands in for kustomize, and a missing program is explained', async () => {
  const { objects, warnings } = await load(dirname(inject('binaries').kubectl), '{kustomize: overlay}');
  expect([Object.keys(objects), warnings]).toEqual([['prod-web'], [expect.stringMatching(/^kubectl: .*deprecated/)]]);
  await expect(load(dir, '{kustomize: overlay}')).rejects.toThrow('needs kustomize or kubectl');
  await expect(load(dir, '{chart: chart}')).rejects.toThrow('needs helm 3 or 4');
});

test('--create-only ends the warning about a random value', async () => {
  const options = { createOnly: ['secrets/db'], checkStable: true };
  expect((await load(programs['Helm 4'], '{chart: chart}', options)).warnings).toEqual([]);
});

test('a token for one namespace applies a chart and an overlay twice, and diff warns of the password', async () => {
  const config = bundleFile('[{chart: chart}, {kustomize: overlay}]');
  const env = { PATH: programs['Helm 4'], HOME: dir, TIDEMARK_TOKEN: token };
  const run = (...args: string[]) => tidemark.cli([...args, '--config', config, '--version', '1.0.0'], { env });
  expect(await run('apply', '--wait')).toMatchObject({ code: 0 });
  expect(await run('apply', '--wait', '--set', 'a=2')).toMatchObject({ code: 0 });
  const facts = await cluster.ok('GET', `/api/v1/namespaces/${NAMESPACE}/configmaps/shop-facts`);
  expect([facts.data.values, facts.metadata.labels]).toEqual(['{"a":2}', { 'app.kubernetes.io/managed-by': 'Helm' }]);

  const { code, stdout, stderr } = await run('diff', '-o', 'json');
  expect(code).toBe(1);
  expect(JSON.parse(stdout).warnings).toContainEqual(expect.stringContaining('--create-only Secret/db'));
  expect(stdout + stderr).not.toMatch(/pw-|cHct/);
});
