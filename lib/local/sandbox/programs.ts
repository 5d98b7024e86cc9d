import { execFile } from 'node:child_process';
import { accessSync, constants, statSync } from 'node:fs';
import { basename, delimiter, resolve } from 'node:path';
import { StatusError } from '../../common/errors.ts';
import { printable } from '../../common/text.ts';
import { MINUTE } from '../../common/time.ts';

export type BinaryName = 'kube-apiserver' | 'etcd' | 'kubectl';

/** This is not a `BinaryName`, because envtest's releases lack it and the sandbox can run without it. */
export const CONTROLLER_MANAGER = 'kube-controller-manager';
export type ProgramName = BinaryName | typeof CONTROLLER_MANAGER;

/** Receives one whole line at a time. */
export type OnProgress = (message: string) => void;

const RUN_TIMEOUT = 10 * MINUTE;

export function fileNameOf(program: string): string {
  return process.platform === 'win32' ? `${program}.exe` : program;
}

export function pathFolders(): string[] {
  return (process.env['PATH'] ?? '').split(delimiter);
}

export function findProgram(name: string, folders: readonly string[]): string | undefined {
  return folders
    .filter((folder) => folder !== '')
    .map((folder) => resolve(folder, fileNameOf(name)))
    .find(isProgram);
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** Runs a program to its end. A failure carries the last lines that it printed. */
export function runProgram(program: string, args: readonly string[]): Promise<void> {
  return new Promise((done, fail) => {
    const options = { timeout: RUN_TIMEOUT, maxBuffer: 64 * 2 ** 20 };
    const child = execFile(program, args, options, (error, stdout, stderr) => {
      if (error === null) return done();
      const lastLines = (stderr.trim() || stdout.trim()).split(/\s*\n\s*/).slice(-3);
      const cause = lastLines.join(' ').slice(0, 500) || (error.signal ?? error.code);
      fail(new StatusError(printable(`${basename(program)} failed: ${cause}`)));
    });
    child.stdin?.end();
  });
}
