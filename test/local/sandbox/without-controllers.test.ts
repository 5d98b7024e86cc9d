import { mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, inject, it, onTestFinished } from 'vitest';
import { startUp } from '../../support/up.ts';

it.for([
  ['cannot be had', undefined, /cannot get kube-controller-manager/],
  ['does not start', 'echo unknown flag; exit 1', /did not start \(exit code 1\)[^]*unknown flag/],
] as const)('runs the sandbox without a controller manager that %s, and says so', async ([, script, cause]) => {
  const dir = mkdtempSync(join(tmpdir(), 'tidemark-no-controllers-'));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  for (const name of ['kube-apiserver', 'etcd'] as const) symlinkSync(inject('binaries')[name], join(dir, name));
  if (script) writeFileSync(join(dir, 'kube-controller-manager'), `#!/bin/sh\n${script}\n`, { mode: 0o755 });

  const args = ['--sandbox', '--data-dir', join(dir, 'data'), '--port', '0', '--include', 'namespaces'];
  const env = { PATH: '', KUBEBUILDER_ASSETS: dir, XDG_CACHE_HOME: dir };
  const up = await startUp(join(dir, 'config.json'), args, { env });
  expect(await up.end('SIGTERM')).toBe(0);
  expect(up.output()).toContain('The sandbox runs without controllers');
  expect(up.output()).toContain('with no nodes and no controllers');
  expect(up.output()).toMatch(cause);
});
