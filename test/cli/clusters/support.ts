import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { expect, inject, onTestFinished } from 'vitest';
import type { TestCluster } from '../../support/cluster.ts';
import { eventually } from '../../support/eventually.ts';
import { CLI, cliEnv } from '../../support/tidemark.ts';

/** Writes a file that is removed when the test ends. */
export function tempFile(content: string) {
  const dir = mkdtempSync(join(tmpdir(), 'tidemark-clusters-'));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  writeFileSync(join(dir, 'file'), content);
  return join(dir, 'file');
}

export function kubeconfigText({ server, ca }: TestCluster, user: object, cluster: object = {}) {
  return JSON.stringify({
    'current-context': 'main',
    contexts: ['main', 'other'].map((name) => ({ name, context: { cluster: 'main', user: name } })),
    clusters: [{ name: 'main', cluster: { server, 'certificate-authority-data': btoa(ca), ...cluster } }],
    users: [
      { name: 'main', user },
      { name: 'other', user: { token: 'token-of-another-context' } },
    ],
  });
}

export async function serviceAccountToken(cluster: TestCluster, namespace: string, name: string): Promise<string> {
  const path = `/api/v1/namespaces/${namespace}/serviceaccounts/${name}/token`;
  return (await cluster.ok('POST', path, { spec: {} })).status.token;
}

/** Runs commands that `cluster add` printed, as the cluster's admin. */
export async function shell({ kubeconfig }: TestCluster, commands: string[], more: Record<string, string> = {}) {
  const env = {
    ...process.env,
    PATH: `${dirname(inject('binaries').kubectl)}:${process.env['PATH']}`,
    KUBECONFIG: kubeconfig,
    KUBECACHEDIR: join(dirname(kubeconfig), 'kubectl-cache'),
    ...more,
  };
  return promisify(execFile)('sh', ['-ec', commands.join('\n')], { env });
}

/** Starts the built `tidemark forward` with no client configuration, and waits until it has started. */
export async function startForward(args: string[], env: Record<string, string | undefined>, cli = CLI) {
  const noConfig = join(tempFile(''), '../none');
  const child = spawn(process.execPath, [cli, ...args], { env: { ...cliEnv(noConfig), ...env } });
  const closed = once(child, 'close');
  onTestFinished(() => void child.kill('SIGKILL'));
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (output += text));
  const log = () =>
    output
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line));
  await eventually(() => expect(output).toMatch(/"started".*\n|^error/m));
  const { address, port } = log().find(({ message }) => message === 'started');
  async function get(path: string) {
    const reply = await fetch(`http://127.0.0.1:${port}${path}`);
    return { status: reply.status, text: await reply.text() };
  }
  return {
    address,
    log,
    get,
    ready: () => eventually(async () => expect(await get('/readyz')).toEqual({ status: 200, text: 'ok\n' })),
    metric: async (name: string) =>
      Number(new RegExp(`^tidemark_forwarder_${name}\\{.*\\} (.*)$`, 'm').exec((await get('/metrics')).text)?.[1]),
    stop: async () => (child.kill('SIGTERM'), (await closed)[0]),
  };
}
