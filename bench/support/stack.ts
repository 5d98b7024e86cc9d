// Tidemark split into processes as on AWS: the table, the forwarder and `api` have one each, and the rest run here.
import type { ChildProcess } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { storeToken } from '../../lib/auth/tokens.ts';
import { DynamoTable } from '../../lib/aws/dynamodb.ts';
import { loopbackClient } from '../../lib/aws/loopback.ts';
import type { ClientConfig } from '../../lib/cli/config.ts';
import { putCluster } from '../../lib/clusters/clusters.ts';
import type { Log } from '../../lib/common/log.ts';
import { cacheOf } from '../../lib/history/model/cache.ts';
import { readHead } from '../../lib/history/model/head.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import { isBefore } from '../../lib/kube/version.ts';
import { openDataFolder } from '../../lib/local/data-folder.ts';
import { TABLE_NAME, type Database } from '../../lib/local/database.ts';
import { FolderBucket } from '../../lib/local/folder-bucket.ts';
import { startListener } from '../../lib/local/listener.ts';
import { startRuntime, type Runtime } from '../../lib/local/runtime.ts';
import { noUsage, type Usage } from '../../lib/service/clusters/cost.ts';
import { S3_MIN_BYTES } from '../../lib/store/bucket.ts';
import { Keyring } from '../../lib/store/keyring.ts';
import type { Table } from '../../lib/store/table.ts';
import type { BusEntry } from '../../lib/wire/bus.ts';
import { clientOf, type Cluster } from './cluster.ts';
import { cliWith, type RunCli } from './local.ts';
import { meterBucket, meterEvent, meterMessage, meterTable } from './meter.ts';
import { startCli, startRole } from './processes.ts';
import { progress } from './report.ts';
import { until, type Scope } from './scope.ts';

const troubleLog: Log = {
  info: () => undefined,
  metric: () => undefined,
  warn: (message, fields) => progress(`${message} ${JSON.stringify(fields)}`),
  error: (message, fields) => progress(`${message} ${JSON.stringify(fields)}`),
};

export interface Api {
  child: ChildProcess;
  client: KubeClient;
  emptyCaches: () => Promise<unknown>;
}

export interface Stack {
  runtime: Runtime;
  usage: Usage;
  /** The same table, for reads that are not to count in `usage`. */
  unmetered: Table;
  /** Everything that forwarders have put on the bus. */
  captured: BusEntry[];
  /** Starts `tidemark forward` as a pod would, and waits until its baselines are stored. */
  forward: (scope: Scope, name: string, cluster: Cluster, flags?: string[]) => Promise<ChildProcess>;
  /** Runs the command as an admin. */
  cli: RunCli;
  admin: ClientConfig;
  isIdle: () => boolean;
  /** What a process needs to serve the same table. */
  apiSettings: Omit<Database, 'table' | 'stop'> & { tls: { key: string; cert: string } };
  startApi: (scope: Scope) => Promise<Api>;
  /** Waits until a cluster's pods are recorded up to `version`. */
  untilRecorded: (name: string, version: string) => Promise<void>;
  /** Also waits until every queue is empty. */
  untilIdle: (name: string, version: string) => Promise<void>;
}

/** With `writeTo`, that one API server stands for every cluster that is written. */
export async function startStack(scope: Scope, writeTo?: KubeClient): Promise<Stack> {
  const folder = await openDataFolder(scope.folder());
  const { tls, adminToken, forwarderToken } = folder.identity;
  scope.defer(() => folder.release());
  const database = await startRole(scope, 'database').ask<Omit<Database, 'table' | 'stop'>>(folder.tablePath);
  const [client, usage, captured] = [loopbackClient(database.port, database.accessKeyId), noUsage(), [] as BusEntry[]];
  meterTable(client, usage);
  // Files stand in for S3, and get what S3 would.
  const table = new DynamoTable(
    client,
    TABLE_NAME,
    meterBucket(new FolderBucket(database.bucketPath, S3_MIN_BYTES), usage),
  );
  const unmetered = new DynamoTable(loopbackClient(database.port, database.accessKeyId), TABLE_NAME, table.bucket);
  const keys = [{ id: 'k1', secret: randomBytes(32) }];
  const connect = async (): Promise<KubeClient> =>
    writeTo ?? Promise.reject(new Error('these clusters are only recorded'));
  const runtime = startRuntime({
    table,
    keyring: new Keyring(async () => keys),
    log: troubleLog,
    now: Date.now,
    syncEveryMs: 60_000,
    connect,
  });
  for (const queue of Object.values(runtime.queues)) {
    const send = queue.send.bind(queue);
    queue.send = (body, ...rest) => (meterMessage(usage, body), send(body, ...rest));
  }
  // On AWS `compact` is another process than `ingest`, and finds no batch in a cache.
  const sendCompaction = runtime.queues.compact.send.bind(runtime.queues.compact);
  runtime.queues.compact.send = (...message) => (cacheOf(table).values.clear(), sendCompaction(...message));
  const listener = await startListener(runtime.services, tls, { number: 0, isRequired: true });
  const made = { createdAt: Date.now(), createdBy: 'bench' };
  await storeToken(table, adminToken, { name: 'admin', role: 'admin', ...made });
  await storeToken(table, forwarderToken, { name: 'forwarder', role: 'forwarder', ...made });

  const putEvents = async ({ Entries = [] }: { Entries?: BusEntry[] }): Promise<string> => {
    for (const entry of Entries) {
      meterEvent(usage, entry.Detail);
      captured.push(entry);
      await runtime.bus.send(entry);
    }
    return JSON.stringify({ Entries: Entries.map(() => ({ EventId: 'id' })) });
  };
  const bus = createServer((request, response) => {
    void json(request).then(async (body) => response.end(await putEvents(body as object)));
  });
  await once(bus.listen(0, '127.0.0.1'), 'listening');
  scope.defer(async () => {
    bus.close().closeAllConnections();
    await Promise.all([listener.stop(), runtime.stop()]);
    client.destroy();
  });
  const caFile = join(scope.folder(), 'ca.pem');
  writeFileSync(caFile, tls.cert);
  const env = {
    AWS_ENDPOINT_URL: `http://127.0.0.1:${(bus.address() as AddressInfo).port}`,
    TIDEMARK_CONFIG: `${caFile}.none`,
    TIDEMARK_ENDPOINT: `https://127.0.0.1:${listener.port}`,
    TIDEMARK_TOKEN: forwarderToken,
    TIDEMARK_CA_FILE: caFile,
  };

  const isIdle = (): boolean => Object.values(runtime.queues).every(({ size }) => size === 0);
  const hasReached = async (cluster: string, version: string): Promise<boolean> =>
    !isBefore((await readHead(unmetered, { cluster, epoch: 1, resource: 'pods' }))?.logEnd ?? '1', version);

  return {
    runtime,
    usage,
    unmetered,
    captured,
    cli: cliWith({ ...env, TIDEMARK_TOKEN: adminToken }),
    admin: { endpoint: env.TIDEMARK_ENDPOINT, token: adminToken, ca: tls.cert },
    isIdle,
    apiSettings: { ...database, tls },
    async forward(inner, name, { kubeconfig }, flags = []) {
      await putCluster(runtime.services, name, {});
      return startCli(
        inner,
        ['forward', '--cluster', name, '--bus', 'bench', '--kubeconfig', kubeconfig, ...flags],
        env,
        /"ready"/,
      );
    },
    async startApi(inner) {
      const { child, ask } = startRole(inner, 'api');
      const port = await ask<number>({ ...database, tls });
      const reader = clientOf({ server: `https://127.0.0.1:${port}`, ca: tls.cert, token: adminToken });
      inner.defer(() => reader.close());
      return { child, client: reader, emptyCaches: () => ask('empty the caches') };
    },
    untilRecorded: (cluster, version) => until(`${cluster} is recorded`, () => hasReached(cluster, version)),
    untilIdle: (cluster, version) =>
      until(`${cluster} is settled`, async () => isIdle() && (await hasReached(cluster, version)) && isIdle()),
  };
}
