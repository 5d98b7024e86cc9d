import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { freePort } from '../../lib/local/sandbox/ports.ts';
import { kubeconfigText } from '../../lib/local/sandbox/server.ts';
import { sharedCluster, type TestCluster } from '../support/cluster.ts';
import { runCli } from '../support/tidemark.ts';
import { startUp, type Up } from '../support/up.ts';

const dir = mkdtempSync(join(tmpdir(), 'tidemark-mistakes-'));
const config = join(dir, 'config.json');
let cluster: TestCluster;
let up: Up;

function file(name: string, text: string) {
  writeFileSync(join(dir, name), text);
  return join(dir, name);
}

/** The one line that the command printed as it failed. */
async function refusal(args: string[], configFile = config) {
  const { code, stderr } = await runCli(configFile, args);
  expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringMatching(/^error: [^\n]+\n$/) });
  return stderr;
}

const upWith = (kubeconfig: string, ...more: string[]) => [
  'up',
  '--kubeconfig',
  kubeconfig,
  '--data-dir',
  join(dir, 'other'),
  ...more,
];

beforeAll(async () => {
  cluster = await sharedCluster();
  up = await startUp(config, ['--kubeconfig', cluster.kubeconfig, '--data-dir', join(dir, 'data'), '--include', 'cm']);
});

afterAll(async () => {
  await up?.end('SIGTERM');
  rmSync(dir, { recursive: true, force: true });
});

test('an unreachable cluster is named, with its address', async () => {
  const server = `https://127.0.0.1:${await freePort()}`;
  const kubeconfig = file('down', kubeconfigText({ ...cluster, server }));
  expect(await refusal(upWith(kubeconfig))).toContain(`"sandbox": cannot reach ${server}`);
});

test('credentials that the cluster rejects', async () => {
  expect(await refusal(upWith(file('stale', kubeconfigText({ ...cluster, token: 'stale' }))))).toContain('401');
});

test('a kubeconfig that is missing, malformed, or lacks the context', async () => {
  expect(await refusal(upWith(join(dir, 'nowhere')))).toContain('nowhere: there is no such file');
  const none = await runCli(config, ['up'], { env: { HOME: dir, KUBECONFIG: '', KUBERNETES_SERVICE_HOST: '' } });
  expect(none.stderr).toMatch(/found no kubeconfig.*--sandbox/);
  const malformed = await refusal(upWith(file('malformed', 'users:\n- user: {token: hunter2\n  x: [')));
  expect(malformed).toContain('cannot read the kubeconfig');
  expect(malformed).not.toContain('hunter2');
  expect(await refusal(upWith(cluster.kubeconfig, '--context', 'prod'))).toContain(
    'no context "prod"; it has: sandbox',
  );
});

test('sandbox clusters with a bad name, the same name, or a context', async () => {
  const up = (...args: string[]) => ['up', '--data-dir', join(dir, 'never'), '--sandbox-cluster', ...args];
  expect(await refusal(up('../prod'))).toContain('--sandbox-cluster "../prod": a name is');
  expect(await refusal(up('prod', '--sandbox-cluster', 'prod'))).toContain('prod is given twice');
  expect(await refusal(up('prod', '--context', 'lab'))).toContain('cannot be used with');
});

test('a port or a data folder in use', async () => {
  const { port } = new URL(cluster.server);
  expect(await refusal(upWith(cluster.kubeconfig, '--port', port))).toContain(`port ${port}: it is in use`);
  const again = ['up', '--kubeconfig', cluster.kubeconfig, '--data-dir', join(dir, 'data')];
  expect(await refusal(again)).toContain('is in use by another "tidemark up"');
});

test('a malformed file or an unknown kind is named by file and line, and nothing is stored', async () => {
  mkdirSync(join(dir, 'bundle'));
  file('bundle/a.yaml', 'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: fine}\n');
  const apply = ['apply', 'shop', '-f', join(dir, 'bundle')];
  file('bundle/b.yaml', 'apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a: b\n');
  expect(await refusal(apply)).toContain('b.yaml:4');
  file('bundle/b.yaml', '# typo\napiVersion: apps/v1\nkind: Deploymnet\nmetadata: {name: web}\n');
  expect(await refusal(apply)).toMatch(/b\.yaml:2.*Deploymnet/);
  expect(await refusal(['revisions', 'shop'])).toContain('no bundle');
});

test('a command with no Tidemark to talk to says how to get one', async () => {
  expect(await refusal(['status'], join(dir, 'absent.json'))).toContain('run "tidemark up"');
  const stopped = file(
    'stopped.json',
    JSON.stringify({ endpoint: `https://127.0.0.1:${await freePort()}`, token: 'x' }),
  );
  expect(await refusal(['status'], stopped)).toContain('Is "tidemark up" running?');
});

test('an unknown cluster, time or flag', async () => {
  expect(await refusal(['kubeconfig', '--cluster', 'prod'])).toContain('no cluster "prod"');
  expect(await refusal(['kubeconfig', '--at', 'teatime'])).toContain('"teatime" is not a time');
  expect(await refusal(['status', '--verbose'])).toContain("unknown option '--verbose'");
});

test('a context with any name is served, and --cluster takes that name', async () => {
  const odd = kubeconfigText(cluster).replaceAll(/"?\bsandbox\b"?/g, '"Prod (EU)"');
  const [, ...args] = upWith(file('odd', odd), '--include', 'ns', '--port', '0');
  const other = await startUp(join(dir, 'odd.json'), args);
  try {
    expect(other.output()).toContain('ready: recording Prod-EU-51db7d');
    const exported = await runCli(join(dir, 'odd.json'), ['history', 'ns/default', '--cluster', 'Prod (EU)']);
    expect(exported).toMatchObject({ code: 0, stdout: expect.stringContaining('default') });
    expect(await refusal(['status', '--cluster', 'Prod [EU]'], join(dir, 'odd.json'))).toContain('"Prod [EU]"');
  } finally {
    await other.end('SIGTERM');
  }
});
