import { execFile } from 'node:child_process';
import { StatusError } from '../../common/errors.ts';
import { formatDuration } from '../../common/time.ts';
import { MAX_FILE_MIB, textOfBytes } from '../manifests/files.ts';

export interface RendererCall {
  program: string;
  args: string[];
  /** How errors name the call. They never show the arguments, since `--set` may hold a password. */
  described: string;
  timeout: number;
  env?: NodeJS.ProcessEnv;
}

export interface RendererOutput {
  text: string;
  /** The lines that the program wrote to standard error. */
  warnings: string[];
}

/** The longest delay that a timer takes. */
const MAX_TIMEOUT = 2 ** 31 - 1;

/** Runs a program with no shell and no input. Returns undefined if it is not on the PATH. */
export function runRenderer(call: RendererCall): Promise<RendererOutput | undefined> {
  const { program, args, described, timeout, env } = call;
  if (args.some((arg) => arg.includes('\0'))) throw new StatusError(`${described}: a value holds a NUL character`);
  const limits = { timeout: Math.min(timeout, MAX_TIMEOUT), maxBuffer: MAX_FILE_MIB * 2 ** 20 };
  const options = { ...limits, env, encoding: 'buffer', killSignal: 'SIGKILL' } as const;
  return new Promise<{ stdout: Buffer; said: string } | undefined>((resolve, reject) => {
    const child = execFile(program, args, options, (error, stdout, stderr) => {
      const said = stderr.toString().replaceAll('\r\n', '\n').trim();
      if (error === null) return resolve({ stdout, said });
      if (error.code === 'ENOENT') return resolve(undefined);
      // Standard output is never quoted, since it may hold a rendered Secret.
      let outcome = `failed (${error.signal ?? (typeof error.code === 'number' ? `exit ${error.code}` : error.code)})`;
      if (error.code === 'ERR_CHILD_PROCESS_STDIO_MAXBUFFER') outcome = `printed more than ${MAX_FILE_MIB} MiB`;
      else if (error.killed) outcome = `did not end within ${formatDuration(timeout)}, which --timeout sets`;
      reject(new StatusError(`${described} ${outcome}${said && `:\n${said}`}`));
    });
    child.stdin?.on('error', () => undefined).end();
  }).then((ran) => ran && { text: textOfBytes(ran.stdout, described), warnings: ran.said.split('\n').filter(Boolean) });
}
