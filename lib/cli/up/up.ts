import { copyFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import * as v from 'valibot';
import { messageOf, StatusError } from '../../common/errors.ts';
import { DAY, parseDuration, SECOND } from '../../common/time.ts';
import { validate } from '../../common/validate.ts';
import { identify } from '../../forwarder/continuity.ts';
import type { KubeClient } from '../../kube/client.ts';
import { clientFor, loadKubeconfig } from '../../kube/kubeconfig.ts';
import { parseRedactionRule } from '../../kube/redaction-rules.ts';
import { openDataFolder } from '../../local/data-folder.ts';
import { startDatabase } from '../../local/database.ts';
import { startLocal } from '../../local/local.ts';
import { ruleChangesOf } from '../clusters/settings.ts';
import { configPath, saveConfig, savedEndpoint } from '../config.ts';
import type { SelectionFlags } from '../options.ts';
import { note, print } from '../output.ts';
import { untilInterrupted, whenAborted } from '../signals.ts';
import { terminalLog } from './terminal-log.ts';
import { clusterNameOf } from './cluster-name.ts';
import { checkSandboxNames, findSandboxPrograms, startSandboxes } from './sandboxes.ts';

export interface UpFlags extends SelectionFlags {
  kubeconfig?: string;
  /** It is false after --no-context. */
  context?: string[] | false;
  sandbox?: boolean;
  sandboxCluster?: string[];
  dataDir?: string;
  port?: number;
  syncEvery: string;
  retention?: string;
  redact?: string[];
}

const FIRST_CONTACT_TIMEOUT = 10 * SECOND;
const SyncPeriod = v.pipe(v.number(), v.minValue(100, 'must be at least 100ms'), v.maxValue(DAY, 'must be at most 1d'));

export async function up(flags: UpFlags): Promise<void> {
  const syncEveryMs = validate(SyncPeriod, parseDuration(flags.syncEvery), '--sync-every');
  const settings = {
    retentionMs: flags.retention === undefined ? undefined : parseDuration(flags.retention),
    redact: flags.redact && ruleChangesOf(flags.redact),
  };
  for (const rule of settings.redact?.add ?? []) parseRedactionRule(rule);
  const selection = { include: flags.include ?? [], exclude: flags.exclude ?? [] };
  const named = flags.sandboxCluster;
  checkSandboxNames(named ?? []);
  // Named clusters have their own folder. In that of the plain sandbox they would make every command need --cluster.
  const dir = resolve(
    flags.dataDir ?? defaultDataDir(named ? 'sandbox-clusters' : flags.sandbox ? 'sandbox' : 'local'),
  );
  let clients = flags.sandbox || named ? undefined : ownClients(flags);

  const cleanups: (() => unknown)[] = [];
  try {
    const folder = await openDataFolder(dir);
    cleanups.push(() => folder.release());
    const programs = clients ? undefined : await findSandboxPrograms();
    const interrupted = untilInterrupted();
    const log = terminalLog();
    if (programs !== undefined) {
      const defer = (step: () => unknown): void => void cleanups.push(step);
      const kubeconfig = await startSandboxes(dir, named, { ...programs, log, interrupted, defer });
      if (kubeconfig === undefined) return;
      clients = clientsOf(kubeconfig, named);
    }
    clients ??= new Map();
    for (const client of clients.values()) cleanups.push(() => client.close());
    await checkReachable(clients);

    const { table, stop } = await startDatabase(folder.tablePath);
    cleanups.push(stop);
    const labels = new Map(named?.map((name) => [name, { env: name }]));
    const { port } = flags;
    const local = await startLocal({ folder, table, clients, labels, settings, selection, port, syncEveryMs, log });
    cleanups.push(() => local.stop());
    const replaced = savedEndpoint();
    if (replaced !== undefined && new URL(replaced).hostname !== '127.0.0.1') {
      copyFileSync(configPath(), `${configPath()}.previous`);
      note(`the configuration for ${replaced} is now in ${configPath()}.previous`);
    }
    saveConfig(local.access);
    print(`data in ${dir}, client configuration in ${configPath()}`);
    await local.ready(interrupted);
    const served = clients.size === 0 ? 'waiting for forwarders' : `recording ${[...clients.keys()].join(', ')}`;
    if (!interrupted.aborted) print(`ready: ${served} at ${local.access.endpoint}`);
    await whenAborted(interrupted);
  } finally {
    for (const step of cleanups.toReversed()) await step();
  }
  // Exit explicitly, because an interrupted handler may still be waiting for a cluster.
  process.exit();
}

function defaultDataDir(name: string): string {
  const base = process.env['XDG_DATA_HOME'] || process.env['LOCALAPPDATA'] || join(homedir(), '.local', 'share');
  return join(base, 'tidemark', name);
}

/** Someone who names no cluster, and has none that can be used, may only want to try Tidemark. */
function ownClients({ kubeconfig, context }: UpFlags): Map<string, KubeClient> {
  if (context === false) return new Map();
  try {
    return clientsOf(kubeconfig, context);
  } catch (error) {
    if (!(error instanceof StatusError) || kubeconfig !== undefined || context !== undefined) throw error;
    throw new StatusError(`${error.message}. To try Tidemark without a cluster, pass --sandbox`);
  }
}

function clientsOf(file: string | undefined, contexts: string[] | undefined): Map<string, KubeClient> {
  const config = loadKubeconfig(file);
  return new Map(
    (contexts ?? [config.getCurrentContext()]).map((context) => {
      const client = clientFor(config, context);
      const name = clusterNameOf(context);
      if (name !== context) note(`the context "${context}" is served as the cluster ${name}`);
      return [name, client];
    }),
  );
}

async function checkReachable(clients: ReadonlyMap<string, KubeClient>): Promise<void> {
  const signal = AbortSignal.timeout(FIRST_CONTACT_TIMEOUT);
  await Promise.all(
    [...clients].map(([name, client]) =>
      identify(client, signal).catch((error: unknown) => {
        const reason = signal.aborted ? `${client.server} did not answer in time` : messageOf(error);
        throw new StatusError(`cannot use the cluster "${name}": ${reason}`);
      }),
    ),
  );
}
