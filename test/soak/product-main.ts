// Local mode as a process that can be killed. Its table and its cluster are elsewhere, and outlive it.
import { once } from 'node:events';
import { flushCompileCache } from 'node:module';
import { DynamoTable } from '../../lib/aws/dynamodb.ts';
import { loopbackClient } from '../../lib/aws/loopback.ts';
import { timeFor } from '../../lib/common/deadline.ts';
import type { LogFields } from '../../lib/common/log.ts';
import { MINUTE, SECOND } from '../../lib/common/time.ts';
import { sleep } from '../../lib/common/wait.ts';
import { controlFor } from '../../lib/forwarder/control.ts';
import { Forwarder } from '../../lib/forwarder/forwarder.ts';
import { cacheOf } from '../../lib/history/model/cache.ts';
import { currentEpoch } from '../../lib/history/model/epochs.ts';
import { listStreams } from '../../lib/history/model/streams.ts';
import { createClient, type KubeClient } from '../../lib/kube/client.ts';
import { TABLE_NAME } from '../../lib/local/database.ts';
import { FolderBucket } from '../../lib/local/folder-bucket.ts';
import { startLocal } from '../../lib/local/local.ts';
import type { Bus } from '../../lib/wire/bus.ts';
import { unpacked } from '../support/unpacked.ts';
import { RETENTION } from './clock.ts';
import { heldBytes } from './footprint.ts';
import { PACE, SYNC_EVERY, type BusFault, type Order, type Report, type Setup } from './protocol.ts';
import { markRequests, tapQueue } from './relay/workers.ts';
import { Workers } from './rollouts/workers.ts';

// Otherwise it is written at the exit, which SIGKILL skips.
flushCompileCache();
process.on('disconnect', () => process.exit());
const [setup] = (await once(process, 'message')) as [Setup];
const { identity, clusters, database } = setup;

// As when a machine's clock is set, timers and `performance.now()` do not move.
const machineNow = Date.now;
Date.now = () => machineNow() + setup.clockOffset;
globalThis.Date = new Proxy(Date, {
  construct: (target, args) => Reflect.construct(target, args.length === 0 ? [Date.now()] : args),
});

const report = (message: Report): void => void process.send?.(message, () => undefined);
const line = (message: string, fields?: LogFields): void =>
  report({ said: 'log lines', text: `${message} ${JSON.stringify(fields)}` });
const connect = (server: string, ca: string, token: string): KubeClient =>
  createClient(server, async () => ({ ca, headers: { authorization: `Bearer ${token}` } }));

const log = { info: line, warn: line, error: line, metric: () => undefined };
const clients = new Map(Object.entries(clusters).map(([name, one]) => [name, connect(one.server, one.ca, one.token)]));
// The soak's objects are small, and must still reach the bucket.
const bucket = new FolderBucket(database.bucketPath, setup.isBeforeUpgrade ? Infinity : 1024);
// Each object is searched as it is put, since retention may delete it before anyone looks at the files.
const put = bucket.put.bind(bucket);
bucket.put = async (key, bytes) => {
  report({
    said: key.startsWith('packs/') ? 'packs in the bucket' : 'batches in the bucket',
    text: unpacked(bytes).toString('latin1'),
  });
  await put(key, bytes);
};
const selection = { include: setup.resources, exclude: [] };
const { runtime, access, ...local } = await startLocal({
  folder: { identity, tablePath: '', save: () => undefined, release: async () => undefined },
  table: new DynamoTable(loopbackClient(database.port, database.accessKeyId), TABLE_NAME, bucket),
  clients,
  settings: { retentionMs: RETENTION },
  selection,
  port: 0,
  // The soak of rollouts fires the schedule itself, when it is needed.
  syncEveryMs: setup.strikesWorkers ? MINUTE : SYNC_EVERY,
  // The soak expects expiry at the first sync after a leap.
  trustAfterMs: 0,
  log,
});
await Promise.all([...local.forwarders.values()].map((forwarder) => forwarder.stop()));
const workers = setup.strikesWorkers && new Workers(runtime, (struck) => report({ struck }));
if (setup.isRelayed) markRequests(runtime.services);
const strikeId = tapQueue(runtime.services, (text) => report({ said: "the relay's queue", text }));

const { queues } = runtime.services;
const enqueue = queues.send.bind(queues);
let stalled: Parameters<typeof enqueue>[] | undefined;
queues.send = async (name, messages) => {
  for (const message of messages) report({ said: 'queue messages', text: JSON.stringify(message) });
  const isHeld = messages.some(({ body }) => 'bundle' in body);
  if (isHeld && stalled !== undefined) stalled.push([name, messages]);
  else await enqueue(name, messages);
};

const armed = new Set<BusFault & { done: () => void }>();
let dropsAll = false;

const bus: Bus = {
  async send(entry) {
    report({ said: 'bus events', text: entry.Detail });
    if (dropsAll) return;
    const fault = [...armed].find(({ type }) => type === entry.DetailType);
    if (fault === undefined) return runtime.bus.send(entry);
    armed.delete(fault);
    const isLate = fault.how === 'duplicate' || fault.how === 'delay';
    void sleep(isLate ? fault.delayMs : 0)
      .then(() => (isLate ? runtime.bus.send(entry) : undefined))
      .then(fault.done);
    if (fault.how === 'duplicate') await runtime.bus.send(entry);
    if (fault.how === 'refuse') throw new Error('the bus is throttled');
  },
};
const api = connect(access.endpoint, access.ca, identity.forwarderToken);
const forwarders = [...clients].map(([cluster, client]) => {
  const control = controlFor(api, cluster);
  return [cluster, new Forwarder({ cluster, client, bus, control, selection, intervals: PACE, log })] as const;
});

/** What is in memory comes first, since the table may be what is stuck. */
async function explain(cluster: string, { session }: Forwarder): Promise<void> {
  const tell = (what: string, state: unknown): void =>
    report({ said: 'log lines', text: `${what}: ${JSON.stringify(state)}` });
  tell('clocks', { now: Date.now(), monotonic: performance.now() });
  tell(
    'queues',
    Object.entries(runtime.queues).map(([name, { size }]) => `${name} ${size}`),
  );
  const { last, heardUpTo, unheard } = session?.heartbeats ?? {};
  tell('session', session && { last, heardUpTo, unheard, undelivered: session.acknowledgements.undelivered });
  for (const { id, problem, progress } of session?.reflectors.all ?? []) {
    const { position, connected, guard } = progress ?? {};
    tell(`reflector of ${id}`, { problem, connected, position, crdChange: guard?.change });
  }
  const { table } = runtime.services;
  const epoch = await currentEpoch(table, cluster);
  const streams = epoch === undefined ? [] : await listStreams(table, epoch);
  tell('stored status', { ...streams[0]?.forwarder, streams: undefined, server: undefined });
  for (const { id, apiResource, forwarder: _status, ...head } of streams)
    tell(`stored ${id.resource}`, { epoch: id.epoch, ...head, crd: apiResource.crd });
}

/** A queue that is stuck must fail a check, and not hang the soak. */
const LONGEST_SYNC = 60 * SECOND;

async function obey(order: Order): Promise<boolean> {
  if ('dropAll' in order) dropsAll = order.dropAll;
  if ('clockOffset' in order) setup.clockOffset = order.clockOffset;
  if ('explain' in order) for (const forwarder of forwarders) await explain(...forwarder);
  if ('bundle' in order) workers?.plan(order.bundle, order.kills);
  if ('isIdle' in order) return runtime.queues.ingest.size <= clients.size && !workers?.isBusyWith(order.isIdle);
  if ('hold' in order) await workers?.hold(order.hold);
  if ('message' in order) return workers?.ambush(order.message, order.delayMs) ?? false;
  if ('relayId' in order) return strikeId(order.relayId);
  if ('measure' in order) {
    // This cache has a bound of its own, which the soak's small history would take hours to reach.
    cacheOf(runtime.services.table).values.clear();
    report({ heldBytes: await heldBytes() });
  }
  if ('stall' in order) {
    const held = stalled ?? [];
    stalled = order.stall ? held : undefined;
    if (!order.stall) for (const call of held) await enqueue(...call);
  }
  if ('sync' in order) {
    await runtime.tick();
    const { sync, reconcile, repair, compact } = runtime.queues;
    const hasTime = timeFor(LONGEST_SYNC);
    while (sync.size + reconcile.size + repair.size + compact.size > 0) {
      if (!hasTime()) return false;
      await sleep(10);
    }
  }
  if (!('bus' in order)) return true;
  return new Promise((resolve) => {
    const fault = { ...order.bus, done: () => resolve(true) };
    armed.add(fault);
    setTimeout(() => armed.delete(fault) && resolve(false), 2 * SECOND);
  });
}

process.on('message', ({ id, order }: { id: number; order: Order }) => {
  void obey(order)
    .catch(() => false)
    .then((happened) => report({ answered: id, happened }));
});
setInterval(() => report({ backlog: runtime.queues.ingest.size }), 250);
report({ endpoint: access.endpoint });
