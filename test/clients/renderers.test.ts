import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { afterAll, afterEach, beforeAll, describe, expect, inject, test, vi } from 'vitest';
import { ApiClient } from '../../lib/cli/api-client.ts';
import { readBundleFile } from '../../lib/cli/bundle-file/read.ts';
import { renderChart } from '../../lib/cli/sources/helm.ts';
import { loadSources } from '../../lib/cli/sources/load.ts';
import { MINUTE } from '../../lib/common/time.ts';
import { sharedCluster } from '../support/cluster.ts';
import { proxyCluster, type ClusterProxy } from '../support/fault-proxy.ts';
import { startTidemark, type TestTidemark } from '../support/tidemark.ts';
import { serveChart, type ChartRegistry } from './chart-registry.ts';
import { fetchClients, fetchHelm3 } from './programs.ts';

const { PATH } = process.env;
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
  'twice/Chart.yaml':
    'apiVersion: v2\nname: twice\nversion: 1.0.0\n' +
    'dependencies: [{name: sub, version: 1.0.0, alias: a}, {name: sub, version: 1.0.0, alias: b}]\n',
  'twice/charts/sub/Chart.yaml': 'apiVersion: v2\nname: sub\nversion: 1.0.0\n',
  'twice/charts/sub/crds/a.yaml': object('ConfigMap', 'shared'),
  'looks/Chart.yaml': 'apiVersion: v2\nname: looks\nversion: 1.10.0\n',
  'looks/templates/a.yaml': object('ConfigMap', 'found-{{ len (lookup "v1" "Namespace" "" "default") }}'),
  'clash/Chart.yaml': 'apiVersion: v2\nname: clash\nversion: 1.0.0\n',
  'clash/values.yaml': 'auth: {db: {password: hunter2}}\n',
  'clash/templates/a.yaml': object('ConfigMap', 'clash'),
  'empty/Chart.yaml': 'apiVersion: v2\nname: empty\nversion: 1.0.0\n',
  'a, "b".yaml': 'fromFile: 1\n',
  'overlay/kustomization.yaml': 'namePrefix: prod-\ncommonLabels: {a: b}\nresources: [map.yaml]\n',
  'overlay/map.yaml': object('ConfigMap', 'web'),
};

let programs: Record<string, string>;
let cluster: Awaited<ReturnType<typeof sharedCluster>>;
let proxy: ClusterProxy;
let registry: ChartRegistry;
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
  proxy = await proxyCluster(cluster);
  registry = await serveChart(join(dir, 'looks'), '1.10.0', dir);
  tidemark = await startTidemark({ clusters: { lab: proxy }, selection: { include: ['cm', 'secrets'] } });
  token = await tidemark.newToken({ role: 'operator', namespaces: [NAMESPACE] });
}, 10 * MINUTE);

afterEach(() => {
  vi.unstubAllEnvs();
  proxy.liftAll();
});
afterAll(async () => {
  await tidemark?.stop();
  await proxy?.stop();
  registry?.stop();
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
  const warn = (warning: string) => warnings.push(warning);
  const manifests = await loadSources(
    new ApiClient({ endpoint: tidemark.endpoint, ca: tidemark.ca, token }),
    'shop',
    { ...(await readBundleFile(bundleFile(sources))), namespace: NAMESPACE, createOnly, timeout: MINUTE },
    { target: async () => ({ selector: '!absent' }), checkStable, warn, passOn: warn },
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

  test('takes the CRDs of a subchart with two aliases once', async () => {
    expect(Object.keys((await load(programs[helm], '{chart: twice}')).objects)).toEqual(['shared']);
  });

  test.each(['oci://HOST/looks, version: 1.10.0', 'https://HOST/looks.tgz'])(
    "pulls %s, and does not reach the user's cluster",
    async (ref) => {
      vi.stubEnv('SSL_CERT_FILE', registry.caFile);
      vi.stubEnv('KUBECONFIG', proxy.kubeconfig);
      const { objects, warnings } = await load(programs[helm], `{chart: ${ref.replace('HOST', registry.host)}}`);
      expect([Object.keys(objects), warnings]).toEqual([['found-0'], []]);
      expect(proxy.requests.filter(({ headers }) => /helm/i.test(headers['user-agent'] ?? ''))).toEqual([]);
    },
  );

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
  const git = (line: string) => execFileSync('git', ['-C', dir, ...line.split(' ')], { stdio: 'pipe' }).toString();
  ['init', 'add chart overlay', '-c user.name=test -c user.email=test@example.test commit -m First'].forEach(git);
  const env = { PATH: `${programs['Helm 4']}${delimiter}${PATH}`, HOME: dir, TIDEMARK_TOKEN: token };
  const run = (...args: string[]) => tidemark.cli([...args, '--config', config, '--version', '1.0.0'], { env });
  expect(await run('apply', '--wait')).toMatchObject({ code: 0 });
  expect(await run('apply', '--wait', '--set', 'a=2')).toMatchObject({ code: 0 });
  const facts = await cluster.ok('GET', `/api/v1/namespaces/${NAMESPACE}/configmaps/shop-facts`);
  expect([facts.data.values, facts.metadata.labels]).toEqual(['{"a":2}', { 'app.kubernetes.io/managed-by': 'Helm' }]);

  const { code, stdout, stderr } = await run('diff', '-o', 'json');
  expect(code).toBe(1);
  expect(JSON.parse(stdout).warnings).toContainEqual(expect.stringContaining('--create-only Secret/db'));
  const markdown = (await run('diff', '-o', 'markdown')).stdout;
  expect(markdown).toMatch(/#### Warnings\n\n- .*--create-only Secret\/db/);
  expect(stdout + stderr + markdown).not.toMatch(/pw-|cHct/);
  // Helm quotes a value when it warns that it cannot merge it.
  const clash = ['--chart', join(dir, 'clash'), '--set', 'auth.db=off'];
  for (const format of ['markdown', 'json']) {
    const warned = await run('diff', '-o', format, ...clash);
    expect(warned.stderr).toContain('hunter2');
    expect([warned.code, warned.stdout]).toEqual([1, expect.not.stringContaining('hunter2')]);
  }
  const { revisions } = (await tidemark.request('GET', '/v1/bundles/shop/revisions')).body;
  expect(revisions[0].git).toEqual({ commit: git('rev-parse HEAD').trim(), dirty: true });
});

test('an API that is down keeps its kinds, and a cluster that cannot be asked its last answer', async () => {
  const render = async () => {
    const { objects, warnings } = await load(programs['Helm 4'], '{chart: chart}');
    return [objects['shop-facts'].data, warnings];
  };
  const [facts] = await render();
  proxy.inject(({ path }) => path === '/apis/autoscaling/v1', { fail: { status: 503 } }, Infinity);
  expect(await render()).toEqual([facts, [expect.stringContaining('could not list the kinds of autoscaling/v1')]]);
  proxy.inject(({ path }) => path === '/version', { cut: true }, Infinity);
  await tidemark.sync();
  expect(await render()).toEqual([facts, [expect.stringMatching(/rendered for lab as it was at 2.*not be asked/)]]);

  await tidemark.database.table.deleteAll({ pk: 'jobs#lab' });
  await expect(render()).rejects.toThrow('APIs of lab, which could not be asked');
});
