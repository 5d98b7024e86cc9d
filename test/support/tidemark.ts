import { execFile } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { inject } from 'vitest';
import { newSecret, storeToken } from '../../lib/auth/tokens.ts';
import type { Log, LogFields } from '../../lib/common/log.ts';
import { MINUTE } from '../../lib/common/time.ts';
import type { Token } from '../../lib/contract/tokens.ts';
import type { ResourceSelection } from '../../lib/forwarder/selection.ts';
import { createClient, type KubeClient, type KubeRequest } from '../../lib/kube/client.ts';
import { parseJson, printJson } from '../../lib/kube/json.ts';
import { openDataFolder } from '../../lib/local/data-folder.ts';
import { startDatabase, type Database } from '../../lib/local/database.ts';
import { startLocal } from '../../lib/local/local.ts';
import type { Table } from '../../lib/store/table.ts';
import { eventually } from './eventually.ts';
import { IS_RELAYED, startTestRelay } from './relay.ts';

// oxlint-disable-next-line typescript/no-explicit-any -- Tests reach into replies of every shape.
type Body = any;

export const CLI = join(import.meta.dirname, '../../dist/tidemark.js');

export interface CliResult {
  code: number;
  stdout: string;
  stderr: string;
}

export interface CliOptions {
  input?: string | Buffer;
  env?: Record<string, string>;
  /** Another build of the command. */
  cli?: string;
}

/** The environment of a user whose client configuration is `config`, and who has the Kubernetes programs. */
export function cliEnv(config: string): NodeJS.ProcessEnv {
  const assets = dirname(inject('binaries').kubectl);
  return { ...process.env, TIDEMARK_CONFIG: config, KUBEBUILDER_ASSETS: assets, FORCE_COLOR: '0', TZ: 'UTC' };
}

/** Runs the built command. */
export function runCli(config: string, args: string[], { input, env, cli = CLI }: CliOptions = {}): Promise<CliResult> {
  return new Promise((resolve, reject) => {
    const options = { env: { ...cliEnv(config), ...env }, maxBuffer: 2 ** 28 };
    const child = execFile(process.execPath, [cli, ...args], options, (error, stdout, stderr) => {
      const code = error === null ? 0 : error.code;
      if (typeof code === 'number') resolve({ code, stdout, stderr });
      else reject(error);
    });
    child.stdin?.on('error', () => undefined).end(input);
  });
}

export function memoryLog(): Log & { lines: ({ level: string; message: string } & LogFields)[] } {
  const lines: ReturnType<typeof memoryLog>['lines'] = [];
  const at = (level: string) => (message: string, fields?: LogFields) => {
    lines.push({ ...fields, level, message });
    if (process.env['TIDEMARK_DEBUG']) console.error(level, message, fields);
  };
  return { lines, info: at('info'), warn: at('warn'), error: at('error'), metric: () => undefined };
}

export interface TidemarkOptions {
  /** By name. A test cluster or a proxy in front of one. */
  clusters: Record<string, { client: KubeClient }>;
  /** Fewer resources start faster. */
  selection?: Partial<ResourceSelection>;
  /** Default: too long to matter. Call `sync()`. */
  syncEveryMs?: number;
  retentionMs?: number;
  /** Another way to the database, such as through a proxy. */
  table?: (database: Database) => Table | Promise<Table>;
}

export type TestTidemark = Awaited<ReturnType<typeof startTidemark>>;

/** All of local mode in this process, on an in-memory table, with every baseline stored. */
export async function startTidemark(options: TidemarkOptions) {
  const dir = mkdtempSync(join(tmpdir(), 'tidemark-test-'));
  const [folder, database, log] = [await openDataFolder(dir), await startDatabase(), memoryLog()];
  const local = await startLocal({
    folder,
    table: (await options.table?.(database)) ?? database.table,
    clients: new Map(Object.entries(options.clusters).map(([name, { client }]) => [name, client])),
    settings: { retentionMs: options.retentionMs },
    selection: { include: [], exclude: [], ...options.selection },
    port: 0,
    syncEveryMs: options.syncEveryMs ?? 60 * MINUTE,
    log,
  });
  await local.ready();
  const { access, runtime } = local;
  const config = join(dir, 'config.json');
  writeFileSync(config, JSON.stringify(access));
  const client = createClient(access.endpoint, async () => ({
    ca: access.ca,
    headers: { authorization: `Bearer ${access.token}` },
  }));

  /** `path` may hold a query. Pass an `authorization` header to be someone else. */
  async function request(
    method: KubeRequest['method'],
    path: string,
    body?: unknown,
    headers?: Record<string, string>,
  ) {
    const text = body === undefined || typeof body === 'string' ? body : printJson(body);
    const reply = await client.send({ method, path, body: text, headers });
    let parsed: Body = reply.body.toString();
    try {
      parsed = parseJson(parsed);
    } catch {
      // A watch or a page stays text.
    }
    return { status: reply.status, headers: reply.headers, body: parsed };
  }

  /** Resolves when no work is queued or running. Heartbeats and batches may still be on their way. */
  const idle = () =>
    eventually(() => {
      const busy = (['sync', 'reconcile', 'repair', 'compact'] as const).filter(
        (name) => runtime.queues[name].size > 0,
      );
      if (busy.length > 0) throw new Error(`still busy: ${busy.join(', ')}`);
    });

  /** Makes a token, and gives its secret. */
  async function newToken(details: Pick<Token, 'role'> & Partial<Token>) {
    const secret = newSecret();
    await storeToken(database.table, secret, {
      name: details.role,
      createdAt: Date.now(),
      createdBy: 'test',
      ...details,
    });
    return secret;
  }

  const relays = await Promise.all(
    Object.entries(IS_RELAYED ? options.clusters : {}).map(async ([cluster, { client: direct }]) => {
      await request('PUT', `/v1/clusters/${cluster}`, { access: { type: 'relay' } });
      const token = await newToken({ role: 'forwarder', clusters: [cluster] });
      return startTestRelay({ ...access, token, cluster, client: direct, log });
    }),
  );

  return {
    ...access,
    local,
    database,
    services: runtime.services,
    log,
    config,
    client,
    request,
    idle,
    /** The built command, as the admin. For kubectl: `cli(['kubectl', '--at', when, '--', …])`. */
    cli: (args: string[], cliOptions?: CliOptions) => runCli(config, args, cliOptions),
    /** One sync period, to its end. */
    async sync() {
      await runtime.tick();
      await idle();
    },
    newToken,
    async stop() {
      await Promise.all(relays.map((relay) => relay.stop()));
      client.close();
      await local.stop();
      await database.stop();
      await folder.release();
      rmSync(dir, { recursive: true, force: true });
    },
  };
}
