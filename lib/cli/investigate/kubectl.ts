import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Command } from 'commander';
import { writePrivateFile } from '../../common/files.ts';
import { printYaml } from '../../kube/yaml-out.ts';
import { apiOf, route } from '../api-client.ts';
import { clusterOption, examples } from '../options.ts';
import { EXIT, note } from '../output.ts';
import { parseWhen } from './arguments.ts';

interface KubectlFlags {
  cluster?: string;
  at?: string;
}

const AT = 'a resourceVersion or a time: 03:00, "10m ago", RFC 3339 (default: the latest that is recorded)';

export function addKubectlCommands(program: Command): void {
  program
    .command('kubeconfig')
    .description("print a kubeconfig that reads a cluster's history. It holds your token")
    .addOption(clusterOption())
    .option('--at <when>', AT)
    .addHelpText('after', examples('tidemark kubeconfig --cluster prod --at 03:00 > night.yaml'))
    .action(
      async (flags: KubectlFlags, command: Command) => void process.stdout.write(await kubeconfigFor(flags, command)),
    );

  program
    .command('kubectl')
    .description("run kubectl against a cluster's history")
    .argument('<args...>', "kubectl's arguments, after --")
    .addOption(clusterOption())
    .option('--at <when>', AT)
    .addHelpText('after', examples('tidemark kubectl --at "10m ago" -- get pods -n shop -o wide'))
    .action(async (args: string[], flags: KubectlFlags, command: Command) =>
      runKubectl(await kubeconfigFor(flags, command), args),
    );
}

async function kubeconfigFor(flags: KubectlFlags, command: Command): Promise<string> {
  const at = flags.at === undefined ? undefined : parseWhen(flags.at);
  const api = apiOf(command);
  const cluster = await api.pickCluster(flags.cluster);
  const path = route`/clusters/${cluster}`;
  // Make one request first, to show the real error if there is one. kubectl would replace it with a generic message.
  await api.get(`${path}${at === undefined ? '' : `/at/${at}`}/api`);
  const { endpoint, token, ca } = api.config;
  const name = `tidemark-${cluster}${at === undefined ? '' : `-at-${at}`}`;
  const server = `${endpoint}${path}${at === undefined ? '' : `/at/${at}`}`;
  const trust = ca === undefined ? undefined : { 'certificate-authority-data': Buffer.from(ca).toString('base64') };
  return printYaml({
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name, cluster: { server, ...trust } }],
    users: [{ name, user: { token } }],
    contexts: [{ name, context: { cluster: name, user: name } }],
    'current-context': name,
  });
}

async function runKubectl(kubeconfig: string, args: string[]): Promise<void> {
  const kubectl = await (await import('../../local/sandbox/binaries.ts')).findKubectl(note);
  const dir = mkdtempSync(join(tmpdir(), 'tidemark-kubectl-'));
  try {
    const env = { ...process.env, KUBECONFIG: join(dir, 'kubeconfig'), KUBECACHEDIR: join(dir, 'cache') };
    writePrivateFile(env.KUBECONFIG, kubeconfig);
    const child = spawn(kubectl, args, { env, stdio: 'inherit' });
    // Pass signals on and keep running until kubectl exits, so that the file with the token is always removed.
    for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) process.on(signal, () => child.kill(signal));
    const [code] = (await once(child, 'exit')) as [number | null];
    process.exitCode = code ?? EXIT.error;
  } finally {
    rmSync(dir, { recursive: true, force: true });
  }
}
