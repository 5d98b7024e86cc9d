import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { MINUTE } from '../../lib/common/time.ts';
import { readRelease } from '../../lib/cli/adopt/release.ts';
import { clusterWithControllers, sharedCluster, type TestCluster } from '../support/cluster.ts';
import { eventually } from '../support/eventually.ts';
import { startTidemark, type TestTidemark } from '../support/tidemark.ts';
import { fetchClients, fetchHelm3 } from './programs.ts';
import { newUser } from './user.ts';

const hook = (name: string, when: string) =>
  `{ apiVersion: v1, kind: ConfigMap, metadata: { name: ${name}, annotations: { helm.sh/hook: "${when}" } } }`;

const CHART = {
  'Chart.yaml': 'apiVersion: v2\nname: shop\nversion: 1.0.0',
  'values.yaml': 'old: true',
  'templates/install.yaml': hook('on-install', 'pre-install'),
  'templates/upgrade.yaml': hook('on-upgrade', 'pre-upgrade'),
  'templates/objects.yaml': `
apiVersion: v1
kind: Secret
metadata: { name: db }
stringData:
  password: {{ randAlphaNum 24 | quote }}
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: web }
spec:
  replicas: 0
  selector: { matchLabels: { app: web } }
  template:
    metadata: { labels: { app: web } }
    spec:
      containers: [{ name: app, image: "shop:1", resources: { limits: { cpu: 0.5 } } }]
---
apiVersion: v1
kind: ConfigMap
metadata: { name: settings }
data:
  mode: live
{{- if .Values.old }}
  old: "yes"
---
{ apiVersion: v1, kind: ConfigMap, metadata: { name: dropped } }
---
{ apiVersion: v1, kind: ConfigMap, metadata: { name: kept, annotations: { helm.sh/resource-policy: keep } } }
{{- end }}`,
};

let helms: Record<string, string>;
let cluster: TestCluster;
let tidemark: TestTidemark;

beforeAll(async () => {
  helms = { 3: await fetchHelm3(), 4: await fetchClients() };
  cluster = await clusterWithControllers();
  const include = ['namespaces', 'secrets', 'configmaps', 'deployments.apps'];
  tidemark = await startTidemark({ clusters: { lab: cluster }, selection: { include } });
}, 10 * MINUTE);

afterAll(() => tidemark?.stop());

async function withChart(version: string) {
  const user = await newUser(helms[version], readFileSync(cluster.kubeconfig, 'utf8'));
  const chart = join(user.home, 'chart');
  for (const [file, text] of Object.entries(CHART)) {
    mkdirSync(dirname(join(chart, file)), { recursive: true });
    writeFileSync(join(chart, file), `${text}\n`);
  }
  const env = { PATH: helms[version], HOME: user.home };
  return { user, chart, run: (line: string, input?: string) => tidemark.cli(line.split(' '), { env, input }) };
}

/** A release that the real helm installed, in a namespace of the same name. */
async function install(version: string, name: string) {
  const { user, chart, run } = await withChart(version);
  const helm = async (line: string) => {
    const result = await user.run(`helm ${line} -n ${name}`);
    expect(result).toMatchObject({ code: 0 });
    return result.stdout;
  };
  await helm(`install ${name} ${chart} --create-namespace`);
  const core = `/api/v1/namespaces/${name}`;
  const get = (path: string) => cluster.ok('GET', `${core}/${path}`);
  const versions = async () => {
    const items = [...(await get('configmaps')).items, await get('secrets/db')];
    const web = await cluster.ok('GET', `/apis/apps/v1/namespaces/${name}/deployments/web`);
    const pairs = items.map(({ metadata }) => [metadata.name, metadata.resourceVersion]);
    return { ...Object.fromEntries(pairs), 'kube-root-ca.crt': undefined, web: web.metadata.generation };
  };
  const adopt = (...flags: string[]) =>
    tidemark.cli(['adopt', 'helm', name, '-n', name, '--kubeconfig', cluster.kubeconfig, '--timeout', '20s', ...flags]);
  return { chart, core, run, helm, get, versions, adopt, secret: `${core}/secrets/sh.helm.release.v1.${name}.v1` };
}

it.each(['3', '4'])('adopts a release of Helm %s with no write, and the next revision is an upgrade', async (major) => {
  const name = `adopt-helm${major}`;
  const { chart, run, helm, get, versions, adopt } = await install(major, name);
  // This leaves the object of an upgrade hook behind, and a superseded revision with another password.
  await helm(`upgrade ${name} ${chart}`);
  await cluster.ok('DELETE', `/api/v1/namespaces/${name}/configmaps/on-install`);
  const before = await versions();
  const { password } = (await get('secrets/db')).data;

  // Running beside Helm comes first, as in docs/migrating.md.
  const manifest = await helm(`get manifest ${name}`);
  expect(await run(`apply ${name} -f - -n ${name} --observe --wait`, manifest)).toMatchObject({ code: 0 });
  expect(await run(`delete ${name}`)).toMatchObject({ code: 0 });
  const adopted = await adopt();
  expect(adopted).toMatchObject({ code: 0, stdout: expect.stringContaining('--create-only Secret/db') });
  for (const text of [password, atob(password)]) expect(JSON.stringify(adopted)).not.toContain(text);
  expect(await versions()).toEqual(before);

  const forget = /^ {2}kubectl (.*)$/m.exec(adopted.stdout)![1].split(' ');
  expect(await cluster.kubectl(forget)).toMatchObject({ code: 0 });
  expect(await helm('list -q')).toBe('');

  // With no rollout, hooks are ordinary objects. The one for an install must still not be written.
  const plain = await run(`diff ${name} --chart ${chart} -n ${name} --create-only Secret/db -o json`);
  expect(JSON.parse(plain.stdout).warnings).toEqual(
    expect.arrayContaining([
      expect.stringMatching(/left out: ConfigMap on-install$/),
      expect.stringMatching(/ordinary objects: ConfigMap on-upgrade$/),
    ]),
  );
  expect(JSON.stringify(JSON.parse(plain.stdout).clusters)).not.toContain('on-install');

  const next = /^ {2}tidemark diff (.*)$/m.exec(adopted.stdout)![1];
  const flags = next.replace('CHART', chart).replace('--values VALUES', '--set old=false');
  expect(await run(`apply ${flags} --wait --timeout 30s`)).toMatchObject({ code: 0 });
  const after = await versions();
  expect(after).toEqual({ ...before, dropped: undefined, settings: after.settings, 'on-upgrade': after['on-upgrade'] });
  expect((await get('configmaps/on-upgrade')).metadata.annotations).toHaveProperty(['tidemark.dev/hook-run']);
  expect((await get('configmaps/settings')).data).toEqual({ mode: 'live' });
  expect((await get('secrets/db')).data).toEqual({ password });
});

it('keeps the install hook of a chart that it installed itself with no rollout', async () => {
  const name = await cluster.namespace();
  const { chart, run } = await withChart('4');
  for (const old of [true, false]) {
    const result = await run(`apply ${name} --chart ${chart} -n ${name} --set old=${old} --prune --wait`);
    expect(result).toMatchObject({ code: 0, stderr: expect.stringMatching(/ordinary objects: .*on-install/) });
    await cluster.ok('GET', `/api/v1/namespaces/${name}/configmaps/on-install`);
  }
});

it('refuses to write or to take from Flux unasked, and may be repeated', async () => {
  const name = 'adopt-drift';
  const { core, get, versions, adopt } = await install('4', name);
  const labels = { 'helm.toolkit.fluxcd.io/name': name };
  await cluster.ok('PATCH', `${core}/secrets/db`, {
    metadata: { labels },
    stringData: { password: 'rotated-by-hand' },
  });
  await cluster.ok('DELETE', `${core}/configmaps/dropped`);
  await eventually(async () =>
    expect((await tidemark.request('GET', `/clusters/lab${core}/secrets/db`)).body.metadata.labels).toMatchObject(
      labels,
    ),
  );
  const before = await versions();
  expect(await adopt()).toMatchObject({ code: 2, stderr: expect.stringContaining('Flux manages it') });
  const refused = await adopt('--take-over');
  expect(refused).toMatchObject({ code: 2, stderr: expect.stringMatching(/would write .*\/db\b/) });
  expect(refused.stderr).toContain('/dropped');
  expect(JSON.stringify(refused)).not.toMatch(new RegExp(`rotated-by-hand|${btoa('rotated-by-hand')}`));

  const flags = ['--take-over', '--allow-changes', '--ignore', 'Secret/db:data.password', '-o', 'json'];
  expect(JSON.parse((await adopt(...flags, '--dry-run')).stdout)).toMatchObject({ adopted: false });
  expect((await tidemark.request('GET', `/v1/bundles/${name}`)).status).toBe(404);
  expect(await versions()).toEqual(before);

  const token = await tidemark.newToken({ role: 'operator', namespaces: [name] });
  for (const changed of [true, false]) {
    const result = await adopt(...flags, '--token', token);
    expect(result).toMatchObject({ code: 0 });
    expect(JSON.parse(result.stdout)).toMatchObject({ adopted: true, revision: 1, changed });
  }
  expect(await versions()).toEqual({ ...before, dropped: expect.any(String) });
  expect(atob((await get('secrets/db')).data.password)).toBe('rotated-by-hand');

  const input = '{ apiVersion: v1, kind: ConfigMap, metadata: { name: other } }';
  await tidemark.cli(['apply', name, '-f', '-', '-n', name], { input });
  expect(await adopt(...flags)).toMatchObject({ code: 2, stderr: expect.stringContaining('exists already') });
});

it('reads the highest deployed revision, and says what is wrong with any other release', async () => {
  const name = 'adopt-read';
  const { core, run, secret } = await install('3', name);
  const read = (release = name) => readRelease(cluster.client, { name: release, namespace: name });
  const release = await read();
  await expect(read('absent')).rejects.toThrow(`no Helm release "absent"; it has: ${name}`);
  const elsewhere = await sharedCluster();
  const { metadata, data } = await cluster.ok('GET', secret);
  await elsewhere.ok('POST', '/api/v1/namespaces', { metadata: { name } });
  await elsewhere.ok('POST', `${core}/secrets`, { metadata: { name: metadata.name, labels: metadata.labels }, data });
  expect(await run(`adopt helm ${name} -n ${name} --cluster lab --kubeconfig ${elsewhere.kubeconfig}`)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('is not the cluster "lab"'),
  });

  const labels = { owner: 'helm', name, version: '10', status: 'pending-upgrade' };
  await cluster.ok('POST', `${core}/secrets`, { metadata: { name: 'later', labels } });
  await expect(read()).rejects.toThrow(/revision 10 .* is pending-upgrade/);
  await cluster.ok('PATCH', `${core}/secrets/later`, { metadata: { labels: { status: 'failed' } } });
  expect(await read()).toMatchObject({ revision: 1, latest: { revision: 10, status: 'failed' } });

  const plain = gunzipSync(Buffer.from(atob((await cluster.ok('GET', secret)).data.release), 'base64'));
  const store = (bytes: Buffer) => cluster.ok('PATCH', secret, { stringData: { release: bytes.toString('base64') } });
  await store(plain);
  expect((await read()).manifest).toBe(release.manifest);
  await store(plain.subarray(0, -9));
  await expect(read()).rejects.toThrow(/v1 is damaged$/);
  await store(gzipSync(Buffer.alloc(65 * 2 ** 20)));
  await expect(read()).rejects.toThrow('more than 64 MiB');
});
