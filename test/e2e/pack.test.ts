import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, expect, it, onTestFinished } from 'vitest';
import { eventually } from '../support/eventually.ts';

const run = promisify(execFile);
const dir = mkdtempSync(join(tmpdir(), 'tidemark-pack-'));
const installed = join(dir, 'app', 'node_modules', 'tidemark');
const manifest = JSON.parse(readFileSync('package.json', 'utf8'));
const bin = join(installed, manifest.bin.tidemark);
// Under `npm test` this is the user's own Node, not the newer one that the project's scripts get.
const node = process.env['npm_node_execpath'] ?? process.execPath;
let packedFiles: string[];

// Unpacked by hand and given its declared dependencies alone, since `npm install` would ask a registry for them.
beforeAll(async () => {
  const checkout = join(dir, 'checkout');
  for (const path of ['package.json', 'LICENSE', 'tidemark.schema.json', 'lib', 'functions', 'scripts'].filter((each) =>
    existsSync(each),
  )) {
    cpSync(path, join(checkout, path), { recursive: true });
  }
  symlinkSync(resolve('node_modules'), join(checkout, 'node_modules'));
  const { stdout } = await run('npm', ['pack', '--json', '--offline', '--no-update-notifier'], { cwd: checkout });
  const [packed] = JSON.parse(stdout);
  packedFiles = packed.files.map(({ path }: { path: string }) => path);

  mkdirSync(installed, { recursive: true });
  await run('tar', ['-xzf', join(checkout, packed.filename), '--strip-components=1', '-C', installed]);
  for (const name of Object.keys(manifest.dependencies)) {
    symlinkSync(resolve('node_modules', name), join(dirname(installed), name));
  }
  rmSync(checkout, { recursive: true });
});
afterAll(() => rmSync(dir, { recursive: true }));

it('packs a command that a shell can run, and no sources', async () => {
  expect(packedFiles.filter((path) => !path.startsWith('dist/')).sort()).toEqual([
    'LICENSE',
    'package.json',
    'tidemark.schema.json',
  ]);
  expect((await run(bin, ['--help'], { cwd: dir })).stdout).toContain('apply');
});

it('applies a manifest and reads it back, outside the checkout', async () => {
  const env = { ...process.env, HOME: dir, TIDEMARK_CONFIG: join(dir, 'config.json') };
  const tidemark = async (...args: string[]) => (await run(node, [bin, ...args], { cwd: dir, env })).stdout;
  const up = spawn(node, [bin, 'up', '--sandbox', '--data-dir', 'data', '--port', '0'], { cwd: dir, env });
  const ended = once(up, 'exit');
  onTestFinished(async () => {
    up.kill('SIGKILL');
    await ended;
  });
  let output = '';
  for (const stream of [up.stdout, up.stderr]) stream.on('data', (chunk) => (output += chunk));
  await eventually(() => expect(output).toMatch(/^ready/m));

  writeFileSync(join(dir, 'a.yaml'), 'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: flags}\ndata: {mode: fast}');
  await tidemark('apply', 'shop', '-f', 'a.yaml', '--wait');
  await eventually(async () => {
    expect(await tidemark('kubectl', '--', 'get', 'configmap/flags', '-o', 'jsonpath={.data.mode}')).toBe('fast');
  });

  const ui = spawn(node, [bin, 'ui', '--no-open', '--port', '0'], { cwd: dir, env });
  onTestFinished(() => void ui.kill('SIGKILL'));
  const link = String((await once(ui.stdout, 'data'))[0]);
  const script = /src="(.*?)"/.exec(await (await fetch(link)).text())![1]!;
  expect(await (await fetch(new URL(script, link))).text()).toContain('Copy link');

  up.kill('SIGTERM');
  expect(await ended).toEqual([0, null]);
});
