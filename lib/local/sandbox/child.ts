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
  /** Resolves with the exit code or the signal when the program has ended. */
  ended: Promise<string>;
  stop(signal: 'SIGTERM' | 'SIGKILL'): Promise<void>;
}

/** Another process took the port after it was chosen and before it was bound. */
export class PortTaken extends StatusError {}

const START_TIMEOUT = 120 * SECOND;
const STOP_TIMEOUT = 5 * SECOND;
const LOG_LINES_SHOWN = 8;

// This script makes the program die with its parent. The shell starts a background reader on its standard input, and
// then execs the program. The pipe closes whenever this process ends, even by kill -9. The reader then kills its
// process group, which contains only itself and the program.
const KILL_WITH_PARENT = 'exec 3<&0; (read _ <&3; kill -9 0) & exec "$@" </dev/null 3<&-';

export function startChild(program: string, args: string[], logFile: string, env: NodeJS.ProcessEnv = {}): Child {
  const log = openSync(logFile, 'w', 0o600);
  const child = spawn('/bin/sh', ['-c', KILL_WITH_PARENT, 'sh', program, ...args], {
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
    const logEnd = printable(lines.map((line) => `  ${line.slice(0, 400)}`).join('\n'));
    const message = `${basename(program)} ${what}. The end of ${logFile}:\n${logEnd}`;
    return logEnd.includes('address already in use') ? new PortTaken(message) : new StatusError(message);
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
