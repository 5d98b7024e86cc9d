import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { CLI, cliEnv } from './tidemark.ts';

export interface Up {
  /** Standard output and error so far. */
  output(): string;
  /** Gives the exit code, which is null after SIGKILL. */
  end(signal: NodeJS.Signals): Promise<number | null>;
}

/** The built `tidemark up` as a process of its own, once it has said that it is ready. */
export async function startUp(config: string, args: string[], { cli = CLI, env = {} } = {}): Promise<Up> {
  const child = spawn(process.execPath, [cli, 'up', ...args], { env: { ...cliEnv(config), ...env } });
  const exited = once(child, 'exit');
  let output = '';
  await new Promise<void>((resolve, reject) => {
    for (const stream of [child.stdout, child.stderr]) {
      stream.on('data', (text) => /^ready/m.test((output += text)) && resolve());
    }
    child.once('close', () => reject(new Error(`up ended before it was ready:\n${output}`)));
  });
  return {
    output: () => output,
    async end(signal) {
      child.kill(signal);
      return (await exited)[0];
    },
  };
}
