import { fork, spawn, type ChildProcess, type Serializable } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { ROOT, type Scope } from './scope.ts';

export const CLI = join(ROOT, 'dist/tidemark.js');

function stopWith(scope: Scope, child: ChildProcess): void {
  const ended = once(child, 'exit');
  const kill = (): boolean => child.kill();
  process.once('exit', kill);
  scope.defer(() => (process.off('exit', kill), kill(), ended));
}

async function unlessItEnds<T>(child: ChildProcess, pending: Promise<T>): Promise<T> {
  const done = new AbortController();
  const ended = once(child, 'exit', done).then(() => Promise.reject(new Error(`${child.spawnargs.join(' ')} ended`)));
  return Promise.race([pending, ended]).finally(() => done.abort());
}

/** Starts one of bench/roles in its own process. A role sends one reply to each message. */
export function startRole(
  scope: Scope,
  name: string,
  execArgv: string[] = [],
): { child: ChildProcess; ask: <T>(message: Serializable) => Promise<T> } {
  const child = fork(join(ROOT, 'bench/roles', `${name}.ts`), { execArgv });
  stopWith(scope, child);
  const ask = async <T>(message: Serializable): Promise<T> => {
    child.send(message);
    return (await unlessItEnds(child, once(child, 'message')))[0] as T;
  };
  return { child, ask };
}

/** Starts the built command, and waits until it prints a line that matches `ready`. */
export async function startCli(
  scope: Scope,
  args: string[],
  env: NodeJS.ProcessEnv,
  ready: RegExp,
): Promise<ChildProcess> {
  const child = spawn(process.execPath, [CLI, ...args], {
    env: { ...process.env, ...env },
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  stopWith(scope, child);
  const isReady = new Promise<void>((resolve) => {
    for (const input of [child.stdout, child.stderr]) {
      createInterface({ input }).on('line', (line) => {
        if (ready.test(line)) resolve();
        else if (/error|warn/i.test(line)) process.stderr.write(`${line}\n`);
      });
    }
  });
  await unlessItEnds(child, isReady);
  return child;
}

/** The most memory that the process has had resident, in MB. Linux only. */
export function peakMemory({ pid }: ChildProcess): number {
  return (Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1]) * 1024) / 1e6;
}

/** The processor time that the process has used, in seconds. Linux only, which counts it in hundredths. */
export function processorSeconds({ pid }: ChildProcess): number {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1]?.split(' ').slice(11, 13) ?? [];
  return (Number(user) + Number(system)) / 100;
}
