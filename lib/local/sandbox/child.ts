import { spawn } from 'node:child_process';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { basename } from 'node:path';
import { StatusError } from '../../common/errors.ts';
import { printable } from '../../common/text.ts';
import { SECOND } from '../../common/time.ts';
import { sleep } from '../../common/wait.ts';

export interface Child {
  /** Polls `isReady`. If the program ends or time runs out first, it throws with the end of the log. */
  waitUntil(isReady: () => Promise<boolean>): Promise<void>;
  /** Resolves when the program has ended, with how it did. */
  ended: Promise<string>;
  stop(signal: 'SIGTERM' | 'SIGKILL'): Promise<void>;
}

/** Another process took a port between the choice and its use. */
export class PortTaken extends StatusError {}

const START_TIMEOUT = 120 * SECOND;
const STOP_TIMEOUT = 5 * SECOND;
const LOG_LINES_SHOWN = 8;

// The shell becomes the program, and leaves a watcher on its standard input. That pipe closes however this process
// ends, kill -9 included, and the watcher then kills its own process group, which holds only it and the program.
const TETHER = 'exec 3<&0; (read _ <&3; kill -9 0) & exec "$@" </dev/null 3<&-';

export function startChild(program: string, args: string[], logFile: string, env: NodeJS.ProcessEnv = {}): Child {
  const log = openSync(logFile, 'w', 0o600);
  const child = spawn('/bin/sh', ['-c', TETHER, 'sh', program, ...args], {
    detached: true,
    stdio: ['pipe', log, log],
    env,
  });
  closeSync(log);
  let ending: string | undefined;
  const ended = new Promise<string>((resolve) => {
    const finish = (how: string): void => {
      ending = how;
      child.stdin?.destroy();
      resolve(how);
    };
    child.once('error', (error) => finish(error.message));
    child.once('exit', (code, signal) => finish(signal ?? `exit code ${code}`));
  });

  function failure(what: string): StatusError {
    const lines = readFileSync(logFile, 'utf8').trimEnd().split('\n').slice(-LOG_LINES_SHOWN);
    const tail = printable(lines.map((line) => `  ${line.slice(0, 400)}`).join('\n'));
    const message = `${basename(program)} ${what}. The end of ${logFile}:\n${tail}`;
    return tail.includes('address already in use') ? new PortTaken(message) : new StatusError(message);
  }

  return {
    ended,
    async waitUntil(isReady) {
      const deadline = Date.now() + START_TIMEOUT;
      while (!(await isReady())) {
        if (ending !== undefined) throw failure(`did not start (${ending})`);
        if (Date.now() > deadline) throw failure(`was not ready within ${START_TIMEOUT / SECOND}s`);
        await sleep(100);
      }
    },
    async stop(signal) {
      child.kill(signal);
      const timer = setTimeout(() => child.kill('SIGKILL'), STOP_TIMEOUT);
      await ended;
      clearTimeout(timer);
    },
  };
}
