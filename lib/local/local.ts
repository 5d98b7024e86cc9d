// lib/local runs the whole product in one process for `tidemark up`, with stand-ins for the AWS services. It may import
// the handlers in functions/, the forwarder, api, aws and the layers below them (see docs/architecture.md).
import { randomBytes } from 'node:crypto';
import { storeToken } from '../auth/tokens.ts';
import type { Cluster } from '../clusters/clusters.ts';
import { StatusError } from '../common/errors.ts';
import type { Log } from '../common/log.ts';
import { SECOND } from '../common/time.ts';
import { sleep } from '../common/wait.ts';
import { controlFor } from '../forwarder/control.ts';
import { Forwarder } from '../forwarder/forwarder.ts';
import type { ResourceSelection } from '../forwarder/selection.ts';
import { LOCAL_INTERVALS } from '../forwarder/settings.ts';
import { createClient, type KubeClient } from '../kube/client.ts';
import { relayConnector } from '../relay/client.ts';
import { Keyring } from '../store/keyring.ts';
import type { Table } from '../store/table.ts';
import type { Bus } from '../wire/bus.ts';
import type { DataFolder } from './data-folder.ts';
import { startListener } from './listener.ts';
import { register, type ContextSettings } from './register.ts';
import { localRelay } from './relay.ts';
import { startRuntime, type Runtime } from './runtime.ts';
import { lastHeartbeatTime, trustedClock } from './trusted-clock.ts';

export interface LocalOptions {
  folder: DataFolder;
  table: Table;
  /** The key is the cluster's name. */
  clients: ReadonlyMap<string, KubeClient>;
  /** The labels that a cluster starts with, by its name. */
  labels?: ReadonlyMap<string, Cluster['labels']>;
  settings: Pick<ContextSettings, 'retentionMs' | 'redact'>;
  selection: ResourceSelection;
  /** Without this, the last port used or the default is tried, and then any free one. */
  port?: number;
  syncEveryMs: number;
  /** How long a jump ahead of the clock must last before anything expires by it. See trusted-clock.ts. */
  trustAfterMs?: number;
  log: Log;
}

export interface Local {
  runtime: Runtime;
  /** What the command needs in order to connect. */
  access: { endpoint: string; token: string; ca: string };
  forwarders: Map<string, Forwarder>;
  /** Starts a forwarder for a cluster, as `startLocal` does for each. */
  forward(cluster: string, client: KubeClient, bus?: Bus): Forwarder;
  /** Resolves when every baseline is stored, or when `signal` aborts. */
  ready(signal?: AbortSignal): Promise<void>;
  stop(): Promise<void>;
}

const DEFAULT_PORT = 7443;
/** How long `stop` waits for running work. Cutting it off is safe, because all work must survive a crash anyway. */
const STOP_WAIT = 3 * SECOND;

const FIRST_CHECK_WAIT = 3 * SECOND;

/** Starts the forwarders and the functions in this process. */
export async function startLocal(options: LocalOptions): Promise<Local> {
  const { folder, table, clients, selection, syncEveryMs } = options;
  // Work that `stop` cuts off goes on until it meets the closed table. That is no failure to tell the user of.
  let isStopped = false;
  const log = quietWhen(() => isStopped, options.log);
  const { identity } = folder;
  const keys = identity.keys.map(({ id, secret }) => ({ id, secret: Buffer.from(secret, 'base64') }));
  const connect = async (cluster: Cluster): Promise<KubeClient> => {
    const { name } = cluster;
    if (cluster.access.type === 'relay') return connectRelayed(cluster);
    const client = clients.get(name);
    if (client === undefined)
      throw new StatusError(`this "tidemark up" was not started with the context "${name}"`, 409);
    return client;
  };
  const keyring = new Keyring(async () => keys);
  const trustedNow = trustedClock(await lastHeartbeatTime(table), options.trustAfterMs);
  // No request outlives this process, and a forwarder fetches its key again after any break.
  const relay = localRelay(randomBytes(32));
  const runtime = startRuntime({ table, keyring, relay, log, now: () => Date.now(), trustedNow, syncEveryMs, connect });
  const { services } = runtime;
  const connectRelayed = relayConnector(services);

  const port = { number: options.port ?? identity.port ?? DEFAULT_PORT, isRequired: options.port !== undefined };
  const listener = await startListener({ ...services, bus: runtime.bus }, identity.tls, port);
  identity.port = listener.port;
  folder.save();
  const made = { createdAt: Date.now(), createdBy: 'tidemark up' };
  await storeToken(table, identity.adminToken, { name: 'local', role: 'admin', ...made });
  await storeToken(table, identity.forwarderToken, { name: 'local-forwarder', role: 'forwarder', ...made });
  for (const [name, client] of clients) {
    await register(services, name, client, { ...options.settings, labels: options.labels?.get(name) });
  }

  const access = { endpoint: `https://127.0.0.1:${listener.port}`, token: identity.adminToken, ca: identity.tls.cert };
  const asForwarder = { ca: access.ca, headers: { authorization: `Bearer ${identity.forwarderToken}` } };
  const api = createClient(access.endpoint, async () => asForwarder);
  const forward: Local['forward'] = (cluster, client, bus = runtime.bus) =>
    new Forwarder({
      cluster,
      client,
      bus,
      control: controlFor(api, cluster),
      selection,
      intervals: LOCAL_INTERVALS,
      log,
    });
  const forwarders = new Map([...clients].map(([name, client]) => [name, forward(name, client)]));

  // The handler logs its own failure, and the next tick makes up for it.
  const schedule = setInterval(() => void runtime.tickUnlessBehind().catch(() => undefined), syncEveryMs);
  return {
    runtime,
    access,
    forwarders,
    forward,
    async ready(signal) {
      while (!signal?.aborted && ![...forwarders.values()].every(({ session }) => session?.ready))
        await sleep(20, signal);
      // The queues do not survive a restart. This check finds the work that was in them when the last run ended.
      await runtime.tick().catch(() => undefined);
      // Wait for that check, because a bundle that was last checked long ago has the status `Unknown` until it ends.
      const { sync, reconcile } = runtime.queues;
      const end = performance.now() + FIRST_CHECK_WAIT;
      while (!signal?.aborted && sync.size + reconcile.size > 0 && performance.now() < end) await sleep(20, signal);
    },
    async stop() {
      clearInterval(schedule);
      const stopping = Promise.all([...forwarders.values()].map((forwarder) => forwarder.stop())).then(() =>
        runtime.stop(),
      );
      const waited = new AbortController();
      await Promise.race([stopping, sleep(STOP_WAIT, waited.signal)]);
      waited.abort();
      isStopped = true;
      api.close();
      await listener.stop();
    },
  };
}

function quietWhen(isQuiet: () => boolean, log: Log): Log {
  const at =
    (level: 'info' | 'warn' | 'error'): Log['info'] =>
    (message, fields) => {
      if (!isQuiet()) log[level](message, fields);
    };
  return { info: at('info'), warn: at('warn'), error: at('error'), metric: (...args) => log.metric(...args) };
}
