import { randomBytes } from 'node:crypto';
import { globSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { putCluster } from '../../lib/clusters/clusters.ts';
import { headKey, readHead } from '../../lib/history/model/head.ts';
import type { KubeClient, KubeRequest } from '../../lib/kube/client.ts';
import { clientFor, loadKubeconfig } from '../../lib/kube/kubeconfig.ts';
import { padVersion } from '../../lib/kube/version.ts';
import { startDatabase } from '../../lib/local/database.ts';
import { BUS, startAws } from '../cli/clusters/mock-aws.ts';
import { startForward, tempFile } from '../cli/clusters/support.ts';
import { eventually } from '../support/eventually.ts';
import { CLI, runCli, startTidemark } from '../support/tidemark.ts';
import { startUp, type Up } from '../support/up.ts';
import { installCli, RELEASE } from './released-cli.ts';

/* The released `up --sandbox` fills a data folder, and today's opens it. The tests then run in order, as one story. */

const FLAGS = '/api/v1/namespaces/shop/configmaps/flags';
const SECRET = '/api/v1/namespaces/shop/secrets/payments';
const HELD = '/api/v1/namespaces/default/configmaps/held';
const MAPS = '/api/v1/namespaces/shop/configmaps';
const STAMP_ANNOTATION = 'tidemark.dev/last-sync';

const dir = mkdtempSync(join(tmpdir(), 'tidemark-release-'));
const config = join(dir, 'config.json');
const KUBECONFIG = join(dir, 'data', 'sandbox', 'kubeconfig');
const since = new Date().toISOString();
let releasedCli: string;
let up: Up;
let client: KubeClient;
let tokens: { viewer: string; revoked: string };
let firstVersion: string;
/** The API server's own exact lists, by path. */
const truths = new Map<string, unknown>();
let doctorOnRelease: string;
/** What the released command and server answered, by command line. */
const answers = new Map<string, unknown>();

const list = (...items: object[]) => JSON.stringify({ apiVersion: 'v1', kind: 'List', items });
const configMap = (name: string, data: object) => ({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name }, data });
const shop = (mode: string, more = {}) =>
  list({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'shop' } }, configMap('flags', { mode, ...more }), {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: 'payments' },
    stringData: { key: `secret-${mode}` },
  });

const using =
  (cli: () => string) =>
  async (line: string, { input, code = 0 }: { input?: string; code?: number } = {}) => {
    const result = await runCli(config, line.split(' '), { cli: cli(), input });
    expect(result.code, `tidemark ${line}: ${result.stdout}${result.stderr}`).toBe(code);
    return result.stdout + result.stderr;
  };
const released = using(() => releasedCli);
const today = using(() => CLI);
const json = async (tidemark: typeof today, line: string) => JSON.parse(await tidemark(`${line} -o json`));

function start(cli: string, syncEvery: string) {
  const args = '--sandbox --include namespaces,configmaps,secrets --port 0 --data-dir'.split(' ');
  return startUp(config, [...args, join(dir, 'data'), '--sync-every', syncEvery], { cli });
}

async function kube(method: KubeRequest['method'], path: string, body?: object) {
  const type = method === 'POST' ? 'application/json' : 'application/merge-patch+json';
  const headers = { 'content-type': type, 'user-agent': 'test' };
  return JSON.parse((await client.send({ method, path, headers, body: JSON.stringify(body) })).body.toString());
}

async function noteTruth(version: string) {
  const path = `${MAPS}?resourceVersionMatch=Exact&resourceVersion=${version}`;
  truths.set(path, await kube('GET', path));
  return path;
}

/** Makes a batch that is large enough for the bucket, and gives the path of the exact list after it. */
async function writeLarge() {
  const large = configMap(`large-${truths.size}`, { noise: randomBytes(20_000).toString('base64') });
  return noteTruth((await kube('POST', MAPS, large)).metadata.resourceVersion);
}

const inBucket = (bucketPath: string, kind: string) => globSync(`${kind}/*/*`, { cwd: bucketPath });

beforeAll(async () => {
  releasedCli = await installCli(RELEASE, dir);
  up = await start(releasedCli, '1m');
  client = clientFor(loadKubeconfig(KUBECONFIG));

  await released('apply shop -n shop -f - --wait', { input: shop('one') });
  firstVersion = (await kube('GET', FLAGS)).metadata.resourceVersion;
  await noteTruth(firstVersion);
  await released('apply shop -n shop -f - --wait', { input: shop('two', { dropped: 'later' }) });
  await released('apply held -f - --wait', { input: list(configMap('held', { by: 'bundle' })) });
  await released('pause held --reason incident');
  await kube('PATCH', HELD, { data: { by: 'hand' } });
  await released('stamp set refresh --resource configmaps -n shop -l stamp=me --every 1h');
  const newToken = async (name: string) => (await json(released, `token create ${name} -n shop`)).secret;
  tokens = { viewer: await newToken('viewer'), revoked: await newToken('revoked') };
  await released('token revoke revoked');

  for (const line of [
    'revisions shop',
    'token list',
    'history cm/flags -n shop',
    `kubectl --at ${firstVersion} -- get cm/flags -n shop`,
  ]) {
    answers.set(line, await json(released, line));
  }
  doctorOnRelease = await today('doctor', { code: 2 });
  await up.end('SIGTERM');
  up = await start(CLI, '3s');
});

afterAll(async () => {
  client?.close();
  await up?.end('SIGTERM');
  rmSync(dir, { recursive: true, force: true });
});

test('both commands get every field of the answers that the release gave', async () => {
  for (const [line, answer] of answers) {
    for (const tidemark of [released, today]) expect(await json(tidemark, line), line).toMatchObject(answer as object);
  }
  expect(answers.get(`kubectl --at ${firstVersion} -- get cm/flags -n shop`)).toMatchObject({ data: { mode: 'one' } });
});

test('doctor says that the released server is too old for it', () => {
  expect(doctorOnRelease).toContain('the URL and the token work, but the server is of a release that has no doctor');
});

test('a stored bundle is in sync, and its sealed Secret still repairs the live one', async () => {
  await eventually(async () => expect(await released('status shop')).toMatch(/Secret shop\/payments +InSync/));
  expect(await json(today, 'status shop')).toMatchObject({ state: 'InSync', revision: 2 });
  await kube('DELETE', SECRET);
  await eventually(async () => expect((await kube('GET', SECRET)).data).toEqual({ key: btoa('secret-two') }));
});

test('stored tokens keep their role and scope, and a revoked one stays revoked', async () => {
  await released(`--token ${tokens.viewer} history cm/flags -n shop`);
  const refused = (token: string, line: string) => released(`--token ${token} ${line}`, { code: 2 });
  expect(await refused(tokens.viewer, 'history cm/held -n default')).toMatch(/namespace/);
  expect(await refused(tokens.viewer, 'pause shop')).toMatch(/operator/);
  expect(await refused(tokens.revoked, 'history cm/flags -n shop')).toMatch(/revoked/);
});

test('a stored stamp rule still stamps, in a sandbox that now has controllers', async () => {
  await eventually(async () => {
    const marked = await kube('PATCH', '/api/v1/namespaces/shop/configmaps/kube-root-ca.crt', {
      metadata: { labels: { stamp: 'me' } },
    });
    expect(marked.metadata.annotations).toHaveProperty([STAMP_ANNOTATION]);
  });
  expect(await released('stamp list')).toContain('refresh');
});

test('a stored pause holds until the released command resumes it', async () => {
  for (const tidemark of [released, today]) expect(await tidemark('status', { code: 1 })).toContain('incident');
  expect((await kube('GET', HELD)).data).toEqual({ by: 'hand' });
  expect(await released('resume held')).toMatch(/hand[^]*is resumed/);
  await eventually(async () => expect((await kube('GET', HELD)).data).toEqual({ by: 'bundle' }));
});

test('the released command diffs, applies and rolls back', async () => {
  const diff = await released('diff shop -n shop -f -', { input: shop('three'), code: 1 });
  expect(diff).toMatch(/two[^]*three/);
  expect(diff).not.toMatch(new RegExp(`secret-t|${btoa('secret-three')}`));

  expect(await released('apply shop -n shop -f - --wait', { input: shop('three') })).toContain('revision 3');
  // Only what the release stored says that the key "dropped" was the bundle's to remove.
  expect((await kube('GET', FLAGS)).data).toEqual({ mode: 'three' });
  await released('diff shop -n shop -f -', { input: shop('three') });

  await released('rollback shop --to 1 --wait');
  expect((await kube('GET', SECRET)).data).toEqual({ key: btoa('secret-one') });
  expect(await json(today, 'status shop')).toMatchObject({ state: 'InSync', revision: 4 });
});

test('the released command pauses, resumes and labels the cluster', async () => {
  await released('pause --cluster sandbox --for 1h --reason freeze');
  expect(await today('status shop', { code: 1 })).toContain('freeze');
  expect(await released('resume --cluster sandbox')).toContain('is resumed');
  await released('cluster set sandbox --label env=test --retention 90d');
  expect((await json(today, 'cluster list')).clusters).toMatchObject([{ labels: { env: 'test' }, epoch: 1 }]);
});

test('both commands show the changes from before and after the upgrade', async () => {
  for (const tidemark of [released, today]) {
    await eventually(async () => {
      expect(await tidemark(`changes --since ${since} -n shop --name flags`)).toMatch(/one[^]*two[^]*three/);
    });
  }
});

test('the released command deletes a stored bundle with its objects', async () => {
  await released('delete held --prune');
  expect(await kube('GET', HELD)).toMatchObject({ code: 404 });
  expect((await json(today, 'status')).bundles).toMatchObject([{ bundle: 'shop' }]);
  expect(up.output()).not.toContain('error:');
});

test("the release's history goes on in the bucket, and through retention every read is right or refused", async () => {
  const tablePath = join(dir, 'data', 'table');
  const stored = (kind: string) => inBucket(join(tablePath, 'bucket'), kind);
  async function read(path: string) {
    const { code, stdout, stderr } = await runCli(config, ['kubectl', '--', 'get', '--raw', path]);
    if (code !== 0) return /\((Expired|Gone)\)/.test(stderr) ? 'refused' : stderr;
    expect(JSON.parse(stdout)).toEqual(truths.get(path));
    return 'right';
  }
  const readAll = () => Promise.all([...truths.keys()].map(read));
  async function record() {
    const path = await writeLarge();
    await eventually(async () => expect(await read(path)).toBe('right'));
  }

  await record();
  const oldest = stored('batches');
  await record();
  expect([await readAll(), oldest.length]).toEqual([['right', 'right', 'right'], 1]);

  await today('cluster set sandbox --retention 1s --yes');
  await eventually(async () => expect(await readAll()).toEqual(['refused', 'refused', 'right']), { everyMs: 1000 });
  expect(stored('packs')).not.toEqual([]);
  await today('cluster set sandbox --retention 30d');

  // What has expired is deleted an hour later. The test brings that forward.
  await up.end('SIGTERM');
  const { table, stop } = await startDatabase(tablePath);
  const stream = { cluster: 'sandbox', epoch: 1, resource: 'configmaps' };
  const sweepTo = padVersion((await readHead(table, stream))!.floor);
  await table.update(headKey(stream), { set: { sweepTo, sweepAt: 1 } });
  await stop();
  up = await start(CLI, '3s');
  client.close();
  client = clientFor(loadKubeconfig(KUBECONFIG));
  await eventually(() => expect(stored('batches')).not.toContain(oldest[0]));
  await record();
  expect(await readAll()).toEqual(['refused', 'refused', 'right', 'right']);
  expect(up.output()).not.toContain('error:');
});

test("the released forwarder records into today's server, and its large batches reach the bucket", async () => {
  const tidemark = await startTidemark({ clusters: {} });
  const aws = await startAws((entry) => tidemark.local.runtime.bus.send(entry));
  onTestFinished(() => (aws.stop(), tidemark.stop()));
  await tidemark.request('PUT', '/v1/clusters/old', {});
  const args = `forward --cluster old --bus ${BUS} --heartbeat 1s --include configmaps --kubeconfig`.split(' ');
  const env = {
    ...aws.env,
    TIDEMARK_ENDPOINT: tidemark.endpoint,
    TIDEMARK_CA_FILE: tempFile(tidemark.ca),
    TIDEMARK_TOKEN: await tidemark.newToken({ role: 'forwarder', clusters: ['old'] }),
  };
  // The second forwarder resumes from the positions that today's server gives it.
  for (let run = 1; run <= 2; run++) {
    const whileAway = run === 2 ? [await writeLarge()] : [];
    const forwarder = await startForward([...args, KUBECONFIG], env, releasedCli);
    await forwarder.ready();
    for (const path of [...whileAway, await writeLarge()]) {
      await eventually(async () =>
        expect((await tidemark.request('GET', `/clusters/old${path}`)).body).toEqual(truths.get(path)),
      );
    }
    expect(await forwarder.stop()).toBe(0);
    expect(forwarder.log().filter(({ level }) => level !== 'INFO')).toEqual([]);
  }
  expect(inBucket(tidemark.database.bucketPath, 'batches').length).toBeGreaterThan(1);
});

test('the released forwarder cannot redact, and nothing that it sends against a rule is stored', async () => {
  const tidemark = await startTidemark({ clusters: {} });
  const aws = await startAws((entry) => tidemark.local.runtime.bus.send(entry));
  onTestFinished(() => (aws.stop(), tidemark.stop()));
  await tidemark.request('PUT', '/v1/clusters/old', {});
  const args = `forward --cluster old --bus ${BUS} --heartbeat 1s --include configmaps --kubeconfig`.split(' ');
  const env = {
    ...aws.env,
    TIDEMARK_ENDPOINT: tidemark.endpoint,
    TIDEMARK_CA_FILE: tempFile(tidemark.ca),
    TIDEMARK_TOKEN: await tidemark.newToken({ role: 'forwarder', clusters: ['old'] }),
  };
  const forwarder = await startForward([...args, KUBECONFIG], env, releasedCli);
  await forwarder.ready();
  const refused = await tidemark.cli(['cluster', 'set', 'old', '--redact', 'ConfigMap:data.large']);
  expect([refused.code, refused.stderr]).toEqual([2, expect.stringContaining('cannot redact: upgrade it first')]);

  // The command lets a rule through while the forwarder is silent.
  await putCluster(tidemark.services, 'old', { redact: ['ConfigMap:data.large'] });
  const path = await writeLarge();
  await eventually(() => expect(JSON.stringify(tidemark.log.lines)).toContain('predates the redaction rules'));
  await eventually(() => expect(JSON.stringify(forwarder.log())).toContain('too old to follow'));
  expect((await tidemark.request('GET', `/clusters/old${path}`)).status).not.toBe(200);
  expect((await tidemark.cli(['cluster', 'list'])).stdout).toContain('cannot redact, and must be upgraded');
});

test('a clone without the commit is told what to do', async () => {
  await expect(installCli('0'.repeat(40), dir)).rejects.toThrow('git fetch --unshallow');
});
