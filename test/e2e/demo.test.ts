import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { beforeAll, expect, test } from 'vitest';
import { cliEnv } from '../support/tidemark.ts';

const ROOT = join(import.meta.dirname, '../..');
let stdout: string;
const step = (number: number) => stdout.split(/^(?=\d\. )/m).find((text) => text.startsWith(`${number}. `));

beforeAll(async () => {
  ({ stdout } = await promisify(execFile)(process.execPath, [join(ROOT, 'scripts/demo.ts')], {
    env: cliEnv('unused'),
  }));
}, 300_000);

test('the demo shows a repair, the broken past and a stamp', () => {
  expect(stdout).toMatch(/Repaired in \d+ ms[^]*"op":"replace"[^]*--at \d+[^]*nginx:oops[^]*last-sync/);
  expect(stdout).toMatch(/^deployment.apps\/web +3\/3 /m);
});

test('it ships a bad image to the canary, stops there, rolls back, and shows why', () => {
  expect(step(6)).toMatch(/Revision 2 failed at stage 1 of 2[^]*(ErrImagePull|ImagePullBackOff)/);
  expect(step(6)).toMatch(
    /Rolled back to revision 1, as revision 3[^]*canary: rolled back[^]*prod: never got revision 2/,
  );
  expect(step(6)).toMatch(
    /nginx:1\.27"? → "?nginx:does-not-exist[^]*Failing pods:\n +shop\/web-[^]*Events:\n +Warning/,
  );
  expect(step(6)).toMatch(/get replicasets.*\nNAME.*\nweb-\S+ +3 +3 +3 .* nginx:1\.27 .*\n\n$/);
  expect(step(7)).toMatch(/awaits promotion[^]*tidemark promote[^]*revision 4 is rolled out/);
});

test('it runs every command of the walk-through in docs/rollouts.md, in order', () => {
  const page = readFileSync(join(ROOT, 'docs/rollouts.md'), 'utf8');
  const walkThrough = page.split(/^## /m).find((section) => section.startsWith('Try it'))!;
  const commands = [...walkThrough.matchAll(/^```sh\n([^]*?)\n```/gm)].map(([, command]) => command!);
  expect(commands.length).toBeGreaterThan(4);
  // The demo gives `up` two more flags, which only save time.
  let rest = stdout.replace(/ --sync-every \S+ --include \S+/, '');
  for (const command of commands) {
    expect(rest).toContain(`$ ${command}\n`);
    rest = rest.slice(rest.indexOf(`$ ${command}\n`) + command.length);
  }
});
