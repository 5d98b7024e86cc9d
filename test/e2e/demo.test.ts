import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { cliEnv } from '../support/tidemark.ts';

test('the demo shows a repair, the broken past and a stamp', async () => {
  const demo = join(import.meta.dirname, '../../scripts/demo.ts');
  const { stdout } = await promisify(execFile)(process.execPath, [demo], { env: cliEnv('unused') });
  expect(stdout).toMatch(/Repaired in \d+ ms[^]*"op":"replace"[^]*--at \d+[^]*nginx:oops[^]*last-sync/);
  expect(stdout).toMatch(/^deployment.apps\/web +3\/3 /m);
});
