import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, readlinkSync, rmSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { pipeline } from 'node:stream';
import { promisify } from 'node:util';
import { expect, inject, onTestFinished, test } from 'vitest';
import { findControllerManager } from '../../lib/local/sandbox/binaries.ts';
import { eventually } from '../support/eventually.ts';
import { CLI, cliEnv, runCli } from '../support/tidemark.ts';

/** Starts a program that is stopped when the test ends. Gives its first line that matches. */
async function start(command: string[], env: NodeJS.ProcessEnv, ready: RegExp, stop: 'SIGTERM' | 'stdin' = 'SIGTERM') {
  const child = spawn(command[0]!, command.slice(1), { env, stdio: 'pipe' });
  const closed = once(child, 'close');
  onTestFinished(async () => {
    if (stop === 'stdin') child.stdin.end();
    else child.kill(stop);
    await closed;
  });
  const lines: string[] = [];
  const line = await new Promise<string>((resolve, reject) => {
    for (const input of [child.stdout, child.stderr]) {
      createInterface({ input }).on('line', (one) => (ready.test(one) ? resolve(one) : lines.push(one)));
    }
    closed.then(() => reject(new Error(`${command[0]} ended: ${lines.join('\n')}`)), reject);
  });
  return { pid: child.pid!, line };
}

test('a cluster that accepts no connection is enrolled as printed, takes a rollout, and has drift repaired', async () => {
  const dir = mkdtempSync(join(tmpdir(), 'tidemark-isolated-'));
  onTestFinished(() => rmSync(dir, { recursive: true, force: true }));
  const [config, socket, binaries] = [join(dir, 'config.json'), join(dir, 'egress'), inject('binaries')];
  const up = [process.execPath, CLI, 'up', '--no-context', '--data-dir', join(dir, 'data'), '--port', '0'];
  await start(up, cliEnv(config), /^ready/);
  const port = Number(new URL(JSON.parse(readFileSync(config, 'utf8')).endpoint).port);
  const egress = createServer((outside) => pipeline(outside, connect(port, '127.0.0.1'), outside, () => undefined));
  await once(egress.listen(socket).unref(), 'listening');
  onTestFinished(() => void egress.close());

  const settings = { dir: join(dir, 'cluster'), binaries, program: await findControllerManager(() => undefined) };
  const main = [join(import.meta.dirname, 'isolated-main.ts'), JSON.stringify({ ...settings, port, socket })];
  const isolate = ['unshare', '--net', '--map-root-user', process.execPath, ...main];
  const { pid, line: kubeconfig } = await start(isolate, process.env, /kubeconfig$/, 'stdin');
  expect(readlinkSync(`/proc/${pid}/ns/net`)).not.toBe(readlinkSync('/proc/self/ns/net'));
  const inside = ['nsenter', `--target=${pid}`, '--user', '--net', '--preserve-credentials'];
  // It has neither Tidemark's client configuration nor anything of AWS.
  const env = { PATH: process.env['PATH'], HOME: dir, KUBECONFIG: kubeconfig };
  const run = async (...args: string[]) =>
    (await promisify(execFile)('nsenter', [...inside.slice(1), ...args], { env })).stdout;
  expect(JSON.parse(await run('ip', '-json', 'link', 'show', 'up'))).toMatchObject([{ ifname: 'lo' }]);

  const added = await runCli(config, ['cluster', 'add', 'edge', '--relay']);
  const printed = /^\s*tidemark (forward .*)$/m.exec(added.stdout)![1]!.split(' ');
  await start([...inside, process.execPath, CLI, ...printed], env, /"relaying"/);

  const pods = { metadata: { labels: { app: 'web' } }, spec: { containers: [{ name: 'web', image: 'web:1' }] } };
  const input = JSON.stringify({
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name: 'web' },
    spec: { replicas: 2, selector: { matchLabels: { app: 'web' } }, template: pods },
  });
  expect(await runCli(config, ['apply', 'web', '-f', '-', '--wait-healthy'], { input })).toMatchObject({ code: 0 });
  const field = (path: string) => run(binaries.kubectl, 'get', 'deployment/web', '-o', `jsonpath={${path}}`);
  expect(await field('.status.readyReplicas')).toBe('2');

  expect(await run(binaries.kubectl, 'set', 'image', 'deployment/web', 'web=web:oops')).toContain('image updated');
  await eventually(async () => expect(await field('.spec.template.spec.containers[0].image')).toBe('web:1'));
  await eventually(async () => expect((await runCli(config, ['changes', '--since=1h'])).stdout).toContain('web:oops'));
});
