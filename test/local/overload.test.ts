// Each test holds one part back, and counts the work that the others make meanwhile.
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { MINUTE, SECOND } from '../../lib/common/time.ts';
import { Batcher } from '../../lib/forwarder/batcher.ts';
import { controlFor } from '../../lib/forwarder/control.ts';
import { Forwarder } from '../../lib/forwarder/forwarder.ts';
import { Heartbeats } from '../../lib/forwarder/heartbeats.ts';
import { Outbox } from '../../lib/forwarder/outbox.ts';
import { LOCAL_INTERVALS } from '../../lib/forwarder/settings.ts';
import { Windows } from '../../lib/forwarder/windows.ts';
import { createClient } from '../../lib/kube/client.ts';
import { discoverVersion } from '../../lib/kube/discovery.ts';
import type { BusEntry } from '../../lib/wire/bus.ts';
import { queueBundles, queueChanged } from '../../lib/work/reconcile.ts';
import { ingest, parseDelivery } from '../../lib/workers/ingest.ts';
import { syncCluster } from '../../lib/workers/sync.ts';
import { sharedCluster, type TestCluster } from '../support/cluster.ts';
import { eventually } from '../support/eventually.ts';
import { startTidemark, type TestTidemark } from '../support/tidemark.ts';

let cluster: TestCluster;
let tidemark: TestTidemark;
let namespace: string;
let cleanUps: (() => unknown)[];

// Few other tests write this resource.
const templates = () => `/api/v1/namespaces/${namespace}/podtemplates`;
const template = (name: string) => ({
  apiVersion: 'v1',
  kind: 'PodTemplate',
  metadata: { name, namespace, labels: { a: '1' } },
  template: { spec: { containers: [{ name: 'app', image: 'app:1' }] } },
});

async function start(syncEveryMs?: number) {
  tidemark = await startTidemark({ clusters: { c: cluster }, selection: { include: ['podtemplates'] }, syncEveryMs });
  cleanUps.push(() => tidemark.stop());
  await tidemark.local.forwarders.get('c')!.stop();
  await eventually(() => expect(tidemark.local.runtime.queues.ingest.size).toBe(0));
}

beforeEach(async () => {
  cluster = await sharedCluster();
  [namespace, cleanUps] = [await cluster.namespace(), []];
});
afterEach(async () => {
  for (const cleanUp of cleanUps.reverse()) await cleanUp();
  vi.restoreAllMocks();
});

async function apply(bundle: string, names = [bundle]) {
  const manifests = names.map((name) => ({ object: template(name), source: 'app.yaml:1' }));
  const { piece, digests } = (await tidemark.request('POST', `/v1/bundles/${bundle}/pieces`, { manifests })).body;
  const objects = digests.map((digest: string) => ({ source: 'app.yaml:1', digest }));
  const revision = { target: { clusters: ['c'] }, pieces: [piece], objects };
  expect((await tidemark.request('POST', `/v1/bundles/${bundle}/revisions`, revision)).status).toBeLessThan(300);
}

/** Holds every query of these partitions, until the function that it returns is called. */
function holdQueries(prefix: string) {
  const { table } = tidemark.services;
  const query = table.query.bind(table);
  const { promise, resolve } = Promise.withResolvers<void>();
  table.query = async function* (asked) {
    if (asked.pk.startsWith(prefix)) await promise;
    yield* query(asked);
  };
  cleanUps.push(resolve);
  return resolve;
}

/** Holds each heartbeat as it is about to be stored, until the function that it returns is called. */
function holdHeartbeats() {
  const { table } = tidemark.services;
  const put = table.put.bind(table);
  const { promise, resolve } = Promise.withResolvers<void>();
  table.put = async (item, condition) => {
    if (item.pk.startsWith('pulses#')) await promise;
    return put(item, condition);
  };
  cleanUps.push(resolve);
  return resolve;
}

const beat = (time: number) => ({ time, everyMs: SECOND, server: {}, streams: [], problems: [], gone: [] });

/** A quick forwarder, whose events wait in `held` while `isHolding`. */
async function forwardThroughQueue() {
  const token = await tidemark.newToken({ role: 'forwarder' });
  const headers = { authorization: `Bearer ${token}` };
  const api = createClient(tidemark.endpoint, async () => ({ ca: tidemark.ca, headers }));
  const control = controlFor(api, 'c');
  const state = { isHolding: false, held: [] as BusEntry[], asked: 0 };
  const deliver = ({ Source, Detail }: BusEntry) =>
    ingest(tidemark.services, parseDelivery({ source: Source, detail: JSON.parse(Detail) }));
  const forwarder = new Forwarder({
    cluster: 'c',
    client: cluster.client,
    bus: {
      async send(entry) {
        if (state.isHolding) state.held.push(entry);
        else await deliver(entry);
      },
    },
    control: { ...control, positions: (signal) => control.positions(signal).finally(() => state.asked++) },
    selection: { include: ['podtemplates'], exclude: [] },
    intervals: { ...LOCAL_INTERVALS, heartbeatMs: 100, ackTimeoutMs: 200, watchSeconds: 30 },
    log: tidemark.log,
  });
  cleanUps.push(() => forwarder.stop().then(() => api.close()));
  await cluster.ok('POST', templates(), template('first'));
  await eventually(() => expect(forwarder.session?.ready).toBe(true));
  const batches = () => state.held.filter(({ DetailType }) => DetailType === 'batch');
  async function afterAsking(times: number) {
    const until = state.asked + times;
    await eventually(() => expect(state.asked).toBeGreaterThanOrEqual(until));
  }
  return { state, batches, afterAsking };
}

const resends = () => tidemark.log.lines.filter(({ message }) => message.includes('sent again')).length;
const expectRecorded = (name: string) =>
  eventually(async () => expect((await tidemark.request('GET', `/clusters/c${templates()}/${name}`)).status).toBe(200));

test('a batch that only waits in the queue is not sent again, and is once a later heartbeat has come without it', async () => {
  await start();
  const { state, batches, afterAsking } = await forwardThroughQueue();
  state.isHolding = true;
  await cluster.ok('POST', templates(), template('late'));
  await eventually(() => expect(batches()).not.toEqual([]));
  await afterAsking(10);
  expect(resends()).toBe(0);

  state.isHolding = false;
  await expectRecorded('late');
  expect(resends()).toBeGreaterThan(0);
});

test('while heartbeats go unheard, even urgent changes are gathered', () => {
  const heartbeats = new Heartbeats();
  const windows = new Windows(LOCAL_INTERVALS, { managed: [], maxHeldMs: 0 }, () => heartbeats.unheard);
  const batcher = new Batcher(
    () => 250,
    () => windows.atLeast(),
  );
  const body = Buffer.from('{"manager":"tidemark"}');
  batcher.sent(0, 0);
  batcher.add({ key: 'a', type: 'MODIFIED', version: '1', time: 0, labels: {}, bare: true, body });
  for (let n = 1; n <= 10; n++) heartbeats.sent(n * SECOND, n);
  const dueOnceHeard = (n: number) => (heartbeats.heard(n * SECOND, 11), batcher.next(0)?.at);
  expect([1, 8, 9, 10].map(dueOnceHeard)).toEqual([3000, 2000, 5, 5]);
});

test.each([
  ['its own', 0],
  ["another forwarder's", 1],
])('a heartbeat that waited minutes, %s, speaks for nothing sent after it', (_, offset) => {
  const heartbeats = new Heartbeats();
  for (let n = 1; n <= 300; n++) heartbeats.sent(n * SECOND, n);
  heartbeats.heard(SECOND + offset, 299);
  heartbeats.heard(2 * SECOND + offset, 300);
  expect(heartbeats.heardUpTo).toBe(2);
});

test('heartbeats do not pile up behind ingest, and the schedule waits for it', async () => {
  await start(20);
  const { bus, queues } = tidemark.local.runtime;
  const release = holdHeartbeats();
  for (let n = 0; n < 50; n++) await new Outbox(bus, 'c', 1).sendHeartbeat(beat(Date.now()));
  expect(queues.ingest.size).toBe(2);

  const ticks = vi.spyOn(tidemark.local.runtime, 'tickUnlessBehind');
  const afterTicks = () => (ticks.mockClear(), eventually(() => expect(ticks.mock.calls.length).toBeGreaterThan(3)));
  await afterTicks();
  await eventually(() => Promise.all(ticks.mock.results.map(({ value }) => value)));
  const fannedOut = vi.spyOn(tidemark.services.table, 'query');
  const listings = () => fannedOut.mock.calls.filter(([{ pk }]) => pk === 'clusters').length;
  await afterTicks();
  expect(listings()).toBe(0);

  release();
  await eventually(() => expect(listings()).toBeGreaterThan(0));
});

test('a sync or a periodic check that is already waiting is not queued again, and one that a user asked for is', async () => {
  await start();
  await apply('app');
  await tidemark.idle();
  const { runtime } = tidemark.local;
  const releaseChecks = holdQueries('members#');
  for (let n = 0; n < 6; n++) {
    await runtime.tick();
    await eventually(() => expect(runtime.queues.sync.size).toBe(0));
  }
  expect(runtime.queues.reconcile.size).toBe(2);
  await queueBundles(tidemark.services, [{ cluster: 'c', bundle: 'app', askedAt: Date.now() }], 'asked');
  expect(runtime.queues.reconcile.size).toBe(3);

  const releaseSyncs = holdQueries('epochs#');
  for (let n = 0; n < 6; n++) await runtime.tick();
  expect(runtime.queues.sync.size).toBe(2);
  releaseSyncs();
  releaseChecks();
  await tidemark.idle();
});

test('repairs that wait are merged, and each object is put back', async () => {
  await start();
  const names = ['a', 'b', 'c', 'd'];
  await apply('app', names);
  await tidemark.idle();
  const { queues } = tidemark.local.runtime;
  const resource = (await discoverVersion(cluster.client, 'v1')).find(({ kind }) => kind === 'PodTemplate')!;
  const release = holdQueries('epochs#');
  for (const name of names) {
    const { metadata } = await cluster.ok('PATCH', `${templates()}/${name}`, { metadata: { labels: { a: 'drift' } } });
    const change = { key: `${namespace}/${name}`, version: metadata.resourceVersion };
    await queueChanged(tidemark.services, 'c', resource, [change]);
  }
  expect(queues.repair.size).toBe(2);
  release();
  await tidemark.idle();
  expect(await cluster.ok('GET', `${templates()}?labelSelector=a=1`)).toMatchObject({ items: names.map(() => ({})) });
});

test('periodic checks are rarer while ingest is behind, but not while the forwarder is silent', async () => {
  await start();
  await apply('app');
  await tidemark.idle();
  const began = Date.now();
  const at = (ms: number) => ({ ...tidemark.services, syncEveryMs: MINUTE, now: () => began + ms });
  async function hear(madeAt: number, storedAt: number) {
    const time = new Date(began + madeAt).toISOString();
    const send = ({ Source, Detail }: BusEntry) =>
      ingest(at(storedAt), parseDelivery({ source: Source, time, detail: JSON.parse(Detail) }));
    await new Outbox({ send }, 'c', 1).sendHeartbeat(beat(began + madeAt));
  }
  async function checksAt(ms: number) {
    const queued: object[] = [];
    const send = async (name: string, messages: readonly object[]) => {
      if (name === 'reconcile') queued.push(...messages);
    };
    await syncCluster({ ...at(ms), queues: { send } }, { cluster: 'c', tick: `${ms}` }, Date.now() + MINUTE);
    return queued.length;
  }

  await hear(SECOND, SECOND);
  expect(await checksAt(MINUTE), 'silent').toBe(1);
  await hear(2 * SECOND, 30 * SECOND);
  expect(await checksAt(MINUTE), 'behind').toBe(0);
  expect(await checksAt(3 * MINUTE), 'behind, and then silent').toBe(1);
  await hear(3 * MINUTE, 6 * MINUTE);
  expect(await checksAt(6 * MINUTE), 'behind for five periods').toBe(1);
});
