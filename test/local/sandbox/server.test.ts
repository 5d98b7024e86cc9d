import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer, type AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, inject, it, onTestFinished } from 'vitest';
import { getJson } from '../../../lib/kube/client.ts';
import { textIn } from '../../../lib/kube/json.ts';
import { clientFor, loadKubeconfig } from '../../../lib/kube/kubeconfig.ts';
import { becomesFree } from '../../../lib/local/sandbox/ports.ts';
import { startSandbox, type Sandbox, type SandboxOptions } from '../../../lib/local/sandbox/server.ts';
import { eventually } from '../../support/eventually.ts';

const binaries: SandboxOptions['binaries'] = inject('binaries');
const portOf = (url: string) => Number(new URL(url).port);

function freshDir() {
  const dir = mkdtempSync(join(tmpdir(), 'tidemark sandbox '));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  return dir;
}

async function start(options: SandboxOptions) {
  const sandbox = await startSandbox(options);
  onTestFinished(() => sandbox.stop());
  return sandbox;
}

async function clusterUid({ kubeconfig }: Sandbox) {
  const client = clientFor(loadKubeconfig(kubeconfig), 'sandbox');
  const namespace = await getJson(client, { path: '/api/v1/namespaces/kube-system' }).finally(() => client.close());
  return textIn(namespace, 'metadata', 'uid');
}

async function occupy(port: number) {
  const server = createServer((socket) => socket.destroy());
  await once(server.listen(port, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return (server.address() as AddressInfo).port;
}

it('ends with a parent that is killed, and comes back as the same cluster', async () => {
  const dir = freshDir();
  const script = `import { startSandbox } from './lib/local/sandbox/server.ts';
    console.log(JSON.stringify(await startSandbox(${JSON.stringify({ dir, binaries })})))`;
  const parent = spawn(process.execPath, ['--input-type=module', '-e', script], {
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  onTestFinished(() => void parent.kill('SIGKILL'));
  const first: Sandbox = JSON.parse(String(await once(parent.stdout, 'data')));
  const uid = await clusterUid(first);
  await expect(startSandbox({ dir, binaries })).rejects.toThrow('already running');

  parent.kill('SIGKILL');
  for (const url of [first.server, first.etcdUrl]) {
    await eventually(async () => expect(await becomesFree(portOf(url))).toBe(true));
  }

  const second = await start({ dir, binaries });
  expect(second).toMatchObject({ server: first.server, ca: first.ca, token: first.token });
  expect(await clusterUid(second)).toBe(uid);
});

it('moves on when its last port is in use, and again when it loses the race for the next', async () => {
  const dir = freshDir();
  const taken = await occupy(0);
  writeFileSync(join(dir, 'port'), String(taken));
  const racing = join(dir, 'racing');
  const script = `#!/bin/sh
    [ -e "$0.tried" ] || set -- "$@" --secure-port=${taken}
    echo try >> "$0.tried"
    exec "${binaries['kube-apiserver']}" "$@"`;
  writeFileSync(racing, script, { mode: 0o755 });

  const sandbox = await start({ dir, binaries: { ...binaries, 'kube-apiserver': racing } });
  expect(readFileSync(`${racing}.tried`, 'utf8')).toBe('try\ntry\n');
  expect(await clusterUid(sandbox)).toMatch(/^[\da-f-]{36}$/);
});

it('shows the end of the log when the server does not start, and stops etcd', async () => {
  const dir = freshDir();
  const failed = startSandbox({ dir, binaries, extraArgs: ['--no-such-flag'] });
  await expect(failed).rejects.toThrow(/kube-apiserver did not start.*unknown flag: --no-such-flag/s);
  const etcdPorts = readFileSync(join(dir, 'etcd.log'), 'utf8').match(/(?<=127\.0\.0\.1:)\d+/g) ?? [];
  expect(etcdPorts).not.toEqual([]);
  for (const port of new Set(etcdPorts)) expect(await becomesFree(Number(port))).toBe(true);
});
