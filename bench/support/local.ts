import { execFile, type ChildProcess } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { parseJson, textIn } from '../../lib/kube/json.ts';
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

/** Starts `tidemark up` with no cluster of its own, and enrols this one with the command that `cluster add` prints. */
export async function startUpWithRelay(
  scope: Scope,
  { kubeconfig }: Cluster,
): Promise<{ tidemark: RunCli; forwarder: ChildProcess }> {
  const tidemark = await startUpIn(scope, scope.folder(), ['--no-context']);
  const added = parseJson(await tidemark('cluster', 'add', 'edge', '--relay', '-o', 'json'));
  const [, ...printed] = (textIn(added, 'steps', 0, 'commands', 0) ?? '').split(' ');
  const env = { TIDEMARK_CONFIG: join(scope.folder(), 'none.json') };
  return { tidemark, forwarder: await startCli(scope, [...printed, '--kubeconfig', kubeconfig], env, /"ready"/) };
}

export function cliWith(env: NodeJS.ProcessEnv): RunCli {
  return async (...args) =>
    (await promisify(execFile)(process.execPath, [CLI, ...args], { env: { ...process.env, ...env } })).stdout;
}
