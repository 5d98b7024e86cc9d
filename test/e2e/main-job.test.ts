import { randomBytes } from 'node:crypto';
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { createClient } from '../../lib/kube/client.ts';
import { startCluster, type PrivateCluster } from '../support/cluster.ts';
import { eventually } from '../support/eventually.ts';
import { runCli } from '../support/tidemark.ts';
import { startUp, type Up } from '../support/up.ts';

const EXAMPLE = join(import.meta.dirname, '../../examples/shop.yaml');
const DEPLOYMENTS = '/apis/apps/v1/namespaces/shop/deployments';
const WEB = `${DEPLOYMENTS}/web`;
const CONFIG_MAPS = '/api/v1/namespaces/shop/configmaps';
const STAMP_ANNOTATION = 'tidemark.dev/last-sync';

const dir = mkdtempSync(join(tmpdir(), 'tidemark-e2e-'));
const config = join(dir, 'config.json');
let cluster: PrivateCluster;
let up: Up;

const start = () =>
  startUp(config, ['--kubeconfig', cluster.kubeconfig, '--data-dir', join(dir, 'data'), '--sync-every', '1s']);

async function tidemark(args: string[], input?: unknown) {
  const result = await runCli(config, args, { input: input === undefined ? undefined : JSON.stringify(input) });
  expect(result.code, `tidemark ${args.join(' ')}: ${result.stdout}${result.stderr}`).toBe(0);
  return result.stdout;
}

const ours = (from = 0) =>
  cluster
    .auditLog()
    .slice(from)
    .filter(({ userAgent }) => userAgent === 'tidemark');
const image = (deployment) => deployment.spec.template.spec.containers[0].image;
const setImage = (value: string) =>
  cluster.ok('PATCH', WEB, [{ op: 'replace', path: '/spec/template/spec/containers/0/image', value }]);
const exactly = (path: string, version: string) => `${path}?resourceVersion=${version}&resourceVersionMatch=Exact`;
const recorded = async (path: string) => JSON.parse(await tidemark(['kubectl', '--', 'get', '--raw', path]));

beforeAll(async () => {
  cluster = await startCluster({ audit: true });
  up = await start();
});

afterAll(async () => {
  await up?.end('SIGKILL');
  await cluster?.stop();
  rmSync(dir, { recursive: true, force: true });
});

describe('the built command, against a real API server', () => {
  let broken: string;

  test('only reads until it is told to write', async () => {
    expect(await tidemark(['kubectl', '--', 'get', 'namespaces', '-o', 'name'])).toContain('namespace/kube-system');
    expect(new Set(ours().map(({ verb }) => verb))).toEqual(new Set(['get', 'list', 'watch']));
  });

  test('answers nobody without a valid token', async () => {
    const { endpoint, ca } = JSON.parse(readFileSync(config, 'utf8'));
    const client = createClient(endpoint, async () => ({ ca }));
    for (const path of ['/clusters/sandbox/api/v1/namespaces', '/v1/clusters']) {
      expect((await client.send({ path })).status).toBe(401);
      expect((await client.send({ path, headers: { authorization: 'Bearer guess' } })).status).toBe(401);
    }
    client.close();
  });

  test('creates a bundle, and shows it in sync', async () => {
    await tidemark(['apply', 'shop', '-f', EXAMPLE, '--wait']);
    expect(image(await cluster.ok('GET', WEB))).toBe('nginx:1.27');
    expect(await tidemark(['status', 'shop'])).toMatch(/Deployment shop\/web +InSync/);
  });

  test('undoes a hand edit with one guarded patch, and no GET', async () => {
    const mark = cluster.auditLog().length;
    broken = (await setImage('nginx:oops')).metadata.resourceVersion;
    const requests = await eventually(() => {
      const found = ours(mark).filter(({ objectRef }) => objectRef?.name === 'web');
      expect(found).not.toEqual([]);
      return found;
    });
    expect(requests.map(({ verb }) => verb)).toEqual(['patch']);
    const path = '/spec/template/spec/containers/0/image';
    expect(requests[0]?.requestObject).toContainEqual({ op: 'test', path, value: 'nginx:oops' });
    expect(requests[0]?.requestObject.filter(({ op }) => op !== 'test')).toEqual([
      { op: 'replace', path, value: 'nginx:1.27' },
    ]);
  });

  test("gives the broken state back, equal to the server's own exact answer", async () => {
    const list = await recorded(exactly(DEPLOYMENTS, broken));
    expect(list).toEqual(await cluster.ok('GET', exactly(DEPLOYMENTS, broken)));
    expect(image(list.items[0])).toBe('nginx:oops');

    const file = join(dir, 'then.yaml');
    writeFileSync(file, await tidemark(['kubeconfig', '--cluster', 'sandbox', '--at', broken]));
    expect(parse(readFileSync(file, 'utf8')).clusters[0].cluster.server).toMatch(`/clusters/sandbox/at/${broken}`);
    const then = await cluster.kubectl(['--kubeconfig', file, 'get', 'deploy/web', '-n', 'shop', '-o', 'json']);
    expect(image(JSON.parse(then.stdout))).toBe('nginx:oops');
  });

  test('undoes a deletion', async () => {
    const before = await cluster.ok('GET', `${CONFIG_MAPS}/flags`);
    await cluster.ok('DELETE', `${CONFIG_MAPS}/flags`);
    const after = await eventually(() => cluster.ok('GET', `${CONFIG_MAPS}/flags`));
    expect(after.data).toEqual(before.data);
    expect(after.metadata.uid).not.toBe(before.metadata.uid);
  });

  test('applies, trims and records objects of 1 MB of random bytes, with no annotation', async () => {
    const bytes = randomBytes(1_000_000).toString('base64');
    const metadata = { name: 'big', namespace: 'shop' };
    const big = (more: object) => ({
      apiVersion: 'v1',
      kind: 'List',
      items: [
        { apiVersion: 'v1', kind: 'ConfigMap', metadata, binaryData: { bytes, ...more } },
        { apiVersion: 'v1', kind: 'Secret', metadata, data: { bytes, ...more } },
      ],
    });
    await tidemark(['apply', 'big', '-f', '-', '--wait'], big({ dropped: 'eA==' }));
    await tidemark(['apply', 'big', '-f', '-', '--wait'], big({}));
    const [configMap, secret] = [
      await cluster.ok('GET', `${CONFIG_MAPS}/big`),
      await cluster.ok('GET', '/api/v1/namespaces/shop/secrets/big'),
    ];
    expect([configMap.binaryData, secret.data]).toEqual([{ bytes }, { bytes }]);
    expect([configMap.metadata.annotations, secret.metadata.annotations]).toEqual([undefined, undefined]);
    const at = exactly(CONFIG_MAPS, configMap.metadata.resourceVersion);
    expect(await recorded(at)).toEqual(await cluster.ok('GET', at));
  });

  test("keeps a Secret's value out of history, its log and its files", async () => {
    const secret = await recorded('/api/v1/namespaces/shop/secrets/payments');
    expect(atob(secret.data['api-key'])).toMatch(/^redacted:[0-9a-f]+$/);
    const table = join(dir, 'data', 'table');
    const everything =
      up.output() +
      readdirSync(table, { recursive: true, withFileTypes: true })
        .filter((entry) => entry.isFile())
        .map(({ parentPath, name }) => readFileSync(join(parentPath, name), 'latin1'))
        .join('');
    expect(everything).toContain('payments');
    for (const value of ['not-a-real-key', btoa('not-a-real-key')]) expect(everything).not.toContain(value);
  });

  test('stamps only what a rule selects, by merge patch, and leaves a scale alone', async () => {
    const { spec } = await cluster.ok('GET', WEB);
    await cluster.ok('POST', DEPLOYMENTS, { metadata: { name: 'worker', labels: { stamp: 'me' } }, spec });
    const mark = cluster.auditLog().length;
    await tidemark(['stamp', 'set', 'wake', '--resource', 'deploy', '-n', 'shop', '-l', 'stamp=me', '--every', '1s']);
    const stampOf = async (name: string) =>
      (await cluster.ok('GET', `${DEPLOYMENTS}/${name}`)).metadata.annotations?.[STAMP_ANNOTATION];
    await eventually(async () => expect(await stampOf('worker')).toMatch(/^\d{4}-.*Z$/));

    await cluster.ok('PATCH', `${DEPLOYMENTS}/worker/scale`, { spec: { replicas: 6 } });
    const atScale = await stampOf('worker');
    await eventually(async () => expect(await stampOf('worker')).not.toBe(atScale));
    await tidemark(['stamp', 'remove', 'wake']);

    const worker = await cluster.ok('GET', `${DEPLOYMENTS}/worker`);
    expect(worker.spec.replicas).toBe(6);
    const patches = ours(mark).filter(({ verb }) => verb === 'patch');
    expect(new Set(patches.map(({ objectRef }) => objectRef?.name))).toEqual(new Set(['worker']));
    expect(patches[0]?.requestObject).toEqual({
      metadata: { uid: worker.metadata.uid, annotations: { [STAMP_ANNOTATION]: expect.any(String) } },
    });
  });

  test('after kill -9 it has its history, records what it missed, and repairs it', async () => {
    const before = await recorded(exactly(DEPLOYMENTS, broken));
    await up.end('SIGKILL');
    const missed = (await setImage('nginx:while-down')).metadata.resourceVersion;
    up = await start();

    await eventually(async () => expect(image(await cluster.ok('GET', WEB))).toBe('nginx:1.27'));
    expect(await recorded(exactly(DEPLOYMENTS, broken))).toEqual(before);
    expect(await recorded(exactly(DEPLOYMENTS, missed))).toEqual(await cluster.ok('GET', exactly(DEPLOYMENTS, missed)));
    expect(JSON.parse(await tidemark(['cluster', 'list', '-o', 'json'])).clusters).toMatchObject([
      { epoch: 1, gapCount: 0, estimatedDollarsPerMonth: expect.toSatisfy((dollars) => dollars > 0.5) },
    ]);
    expect(await tidemark(['verify'])).toContain('history equals the cluster');
  });

  test('stops cleanly on SIGTERM and on SIGINT', async () => {
    expect(await up.end('SIGTERM')).toBe(0);
    up = await start();
    expect(await up.end('SIGINT')).toBe(0);
    expect(up.output()).not.toContain('error');
  });
});
