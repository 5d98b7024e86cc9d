import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { CLI, cliEnv } from '../../support/tidemark.ts';

/**
 * Runs a shell line, in which `tidemark` is the built command, under a pseudo-terminal from util-linux's `script`.
 * `answer` is called at the question, and what it returns is typed.
 */
export async function onTerminal(config: string, line: string, answer: () => string | Promise<string>) {
  const env = { ...cliEnv(config), SHELL: '/bin/sh', TEST_NODE: process.execPath, TEST_CLI: CLI };
  const command = `tidemark() { "$TEST_NODE" "$TEST_CLI" "$@"; }; ${line}`;
  const child = spawn('script', ['--quiet', '--return', '--command', command, '/dev/null'], { env });
  const closed = once(child, 'close');
  let [screen, asked] = ['', false];
  for await (const chunk of child.stdout) {
    screen += chunk;
    if (asked || !screen.includes('[y/N]')) continue;
    asked = true;
    child.stdin.write(await answer());
  }
  const [code] = await closed;
  return { code, screen, asked };
}
