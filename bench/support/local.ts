import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import type { Cluster } from './cluster.ts';
import { CLI, startCli } from './processes.ts';
import type { Scope } from './scope.ts';

export type RunCli = (...args: string[]) => Promise<string>;

/** Starts `tidemark up` as a user would, recording every resource. */
export async function startUp(scope: Scope, { kubeconfig }: Cluster, flags: string[] = []): Promise<RunCli> {
  return startUpIn(scope, scope.folder(), ['--kubeconfig', kubeconfig, ...flags]);
}

export async function startUpIn(scope: Scope, dataDir: string, flags: string[]): Promise<RunCli> {
  const env = { TIDEMARK_CONFIG: join(scope.folder(), 'config.json') };
  await startCli(scope, ['up', '--data-dir', dataDir, ...flags], env, /^ready/);
  return cliWith(env);
}

export function cliWith(env: NodeJS.ProcessEnv): RunCli {
  return async (...args) =>
    (await promisify(execFile)(process.execPath, [CLI, ...args], { env: { ...process.env, ...env } })).stdout;
}
