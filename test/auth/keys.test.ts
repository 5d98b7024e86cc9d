import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { Keyring } from '../../lib/store/keyring.ts';
import { sharedCluster } from '../support/cluster.ts';
import { eventually } from '../support/eventually.ts';
import { runCli } from '../support/tidemark.ts';
import { startUp } from '../support/up.ts';

const dir = mkdtempSync(join(tmpdir(), 'tidemark-keys-'));
afterAll(() => rmSync(dir, { recursive: true, force: true }));

test('sealed text opens only whole, in its own context, and with its key', async () => {
  const [old, next] = [1, 2].map((n) => ({ id: `k${n}`, secret: Buffer.alloc(32, n) }));
  const sealed = await new Keyring(async () => [old!]).seal(Buffer.from('plain'), 'here');
  const rotated = new Keyring(async () => [old!, next!]);
  expect((await rotated.open(sealed, 'here')).toString()).toBe('plain');
  expect(await rotated.seal(Buffer.from('plain'), 'here')).toMatch(/^k2:/);
  await expect(rotated.open(sealed, 'elsewhere')).rejects.toThrow('authenticate');
  await expect(rotated.open(sealed.slice(0, -4), 'here')).rejects.toThrow('authenticate');
  await expect(new Keyring(async () => [next!]).open(sealed, 'here')).rejects.toThrow('"k1" is gone');
});

test('a Secret that was applied before a rotation is still repaired after it', async () => {
  const cluster = await sharedCluster();
  const namespace = await cluster.namespace();
  const [config, data] = [join(dir, 'config.json'), join(dir, 'data')];
  const start = () => startUp(config, ['--kubeconfig', cluster.kubeconfig, '--data-dir', data, '--include', 'secrets']);
  const input = JSON.stringify({
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: 'kept', namespace },
    stringData: { a: 'b' },
  });
  const path = `/api/v1/namespaces/${namespace}/secrets/kept`;

  let up = await start();
  try {
    expect((await runCli(config, ['apply', 'keys', '-f', '-', '--wait'], { input })).code).toBe(0);
    expect((await runCli(config, ['key', 'rotate', '--data-dir', data])).stderr).toContain('in use');
    await up.end('SIGTERM');
    expect((await runCli(config, ['key', 'rotate', '--data-dir', data])).stdout).toContain('local-2');
    await cluster.ok('DELETE', path);
    up = await start();
    expect((await eventually(() => cluster.ok('GET', path))).data).toEqual({ a: btoa('b') });
  } finally {
    await up.end('SIGTERM');
  }
});
