import { randomBytes } from 'node:crypto';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { requireCluster } from '../../lib/clusters/clusters.ts';
import { collect } from '../../lib/common/streams.ts';
import { HOUR } from '../../lib/common/time.ts';
import { sleep } from '../../lib/common/wait.ts';
import type { RelayControl } from '../../lib/forwarder/control.ts';
import { fetchCapabilities } from '../../lib/kube/capabilities.ts';
import { LostRequest, type KubeRequest } from '../../lib/kube/client.ts';
import { discover } from '../../lib/kube/discovery.ts';
import { listPages } from '../../lib/kube/list.ts';
import { withBreaker } from '../../lib/reconcile/breaker.ts';
import { newRequestId, storeRequest } from '../../lib/relay/requests.ts';
import { sharedCluster, type TestCluster } from '../support/cluster.ts';
import { eventually } from '../support/eventually.ts';
import { proxyCluster, type ClusterProxy } from '../support/fault-proxy.ts';
import { startTestRelay } from '../support/relay.ts';
import { startTidemark, type TestTidemark } from '../support/tidemark.ts';

let cluster: TestCluster, proxy: ClusterProxy, tidemark: TestTidemark, namespace: string;
let count = 0;

beforeAll(async () => {
  [cluster, tidemark] = await Promise.all([sharedCluster(), startTidemark({ clusters: {} })]);
  [proxy, namespace] = await Promise.all([proxyCluster(cluster), cluster.namespace()]);
});
afterAll(async () => (await tidemark.stop(), proxy.stop()));

type Faults = (control: RelayControl) => Partial<RelayControl>;

/** A new cluster with a running relay. */
async function enrol(faults: Faults = () => ({})) {
  const name = `edge-${++count}`;
  await tidemark.request('PUT', `/v1/clusters/${name}`, { access: { type: 'relay' } });
  const token = await tidemark.newToken({ role: 'forwarder', clusters: [name] });
  async function start(more: Faults = faults) {
    const through = (control: RelayControl) => ({ ...control, ...more(control) });
    const started = await startTestRelay({ ...tidemark, token, cluster: name, client: proxy.client, through });
    onTestFinished(started.stop);
    return started;
  }
  const { services } = tidemark;
  const send = async (request: KubeRequest) =>
    (await services.connect(await requireCluster(services.table, name))).send(request);
  const stored = () => collect(services.table.query({ pk: `relay#${name}` }));
  return { name, token, start, send, stored, ...(await start()) };
}

const path = (kind = 'configmaps') => `/api/v1/namespaces/${namespace}/${kind}`;
const create = (name: string, more: Partial<KubeRequest> = {}): KubeRequest => ({
  method: 'POST',
  path: path(),
  body: JSON.stringify({ metadata: { name } }),
  ...more,
});
const timesSent = (name: string) => proxy.requests.filter(({ body }) => body.includes(`"${name}"`)).length;
const as = (token: string) => ({ authorization: `Bearer ${token}` });

test('a Secret of 1 MB goes there and back, sealed, and leaves nothing in the table', async () => {
  const seen: unknown[] = [];
  const { send, stored } = await enrol((control) => ({
    answer: async (id, part) => (seen.push(part, await stored()), control.answer(id, part)),
  }));
  const data = { large: randomBytes(1_000_000).toString('base64') };
  const body = JSON.stringify({ metadata: { name: 'canary-name' }, data });
  const reply = await send({ method: 'POST', path: path('secrets'), body });
  expect([reply.status, JSON.parse(reply.body.toString()).data]).toEqual([201, data]);
  expect(seen.length).toBeGreaterThan(4);
  expect(JSON.stringify(seen)).not.toMatch(/canary-name|secrets/);
  expect(await stored()).toEqual([]);
});

test('a list whose page is too large for one reply comes in smaller pages', async () => {
  const { name } = await enrol();
  const list = `/api/v1/namespaces/${await cluster.namespace()}/configmaps`;
  const data = { large: 'x'.repeat(1_000_000) };
  for (let i = 0; i < 17; i++) await cluster.ok('POST', list, { metadata: { name: `n${i}`, labels: { name } }, data });
  const client = await tidemark.services.connect(await requireCluster(tidemark.services.table, name));
  const query = { labelSelector: `name=${name}` };
  const pages = await collect(listPages(client, { path: list, query }));
  expect(pages.flatMap(({ items }) => items).length).toBe(17);
  await expect(client.send({ path: list, query })).rejects.toThrow('no reply over 16 MiB');
  await cluster.ok('DELETE', list);
});

test('a request that is announced to two forwarders, many times, runs once', async () => {
  const heard: string[] = [];
  const overhearing: Faults = (control) => ({
    receive: async (signal) => (await sleep(5, signal), signal.aborted ? control.receive(signal) : [...heard]),
  });
  const { send, start, relay } = await enrol((control) => ({
    receive: async (signal) => (heard.push(...(await control.receive(signal))), [...heard]),
  }));
  const other = await start(overhearing);
  expect((await send(create('once'))).status).toBe(201);
  await eventually(() => expect(relay.dropped.gone + other.relay.dropped.gone).toBeGreaterThan(0));
  expect([timesSent('once'), relay.counts.sent + other.relay.counts.sent]).toEqual([1, 1]);
});

test('a request that is heard of only after its worker gave up is dropped and counted', async () => {
  const gaveUp = Promise.withResolvers<void>();
  const { send, relay } = await enrol((control) => ({
    take: async (id, claim) => (await gaveUp.promise, control.take(id, claim)),
  }));
  await expect(send(create('withdrawn', { timeoutMs: 200 }))).rejects.toThrow(LostRequest);
  gaveUp.resolve();
  await eventually(() => expect(relay.dropped.gone).toBe(1));
  expect(timesSent('withdrawn')).toBe(0);
});

test('a request that is held up on its way until after its deadline is not sent', async () => {
  const { send, relay } = await enrol((control) => ({
    async take(id, claim) {
      const taken = await control.take(id, claim);
      await sleep(taken?.timeLeftMs ?? 0);
      return taken;
    },
  }));
  await expect(send(create('late', { timeoutMs: 1500 }))).rejects.toThrow(LostRequest);
  await eventually(() => expect(relay.dropped.late).toBe(1));
  expect(timesSent('late')).toBe(0);
});

test('a reply that never comes is a bounded wait, and the write is not sent again', async () => {
  const { send, stored } = await enrol(() => ({ answer: async () => true }));
  await expect(send(create('unanswered', { timeoutMs: 2000 }))).rejects.toThrow('no reply came within 2s');
  expect([timesSent('unanswered'), await stored()]).toEqual([1, []]);
});

test('a damaged request is dropped and counted, and a damaged reply is not believed', async () => {
  const flip = (text: string) => text.slice(0, 20) + (text[20] === 'A' ? 'B' : 'A') + text.slice(21);
  const there = await enrol((control) => ({
    take: (id, claim) => control.take(id, claim).then((taken) => taken && { ...taken, sealed: flip(taken.sealed) }),
  }));
  const back = await enrol((control) => ({
    answer: (id, part) => control.answer(id, { ...part, sealed: flip(part.sealed) }),
  }));
  await Promise.all([
    expect(there.send(create('damaged', { timeoutMs: 2000 }))).rejects.toThrow(LostRequest),
    expect(back.send({ path: '/version' })).rejects.toThrow('the reply was damaged'),
  ]);
  await eventually(() => expect(there.relay.dropped.damaged).toBeGreaterThan(0));
  expect(timesSent('damaged')).toBe(0);
});

test("one cluster can neither take nor open another's requests", async () => {
  const heard = Promise.withResolvers<{ id: string; sealed: string }>();
  const ours = await enrol((control) => ({
    take: async (id, claim) => (heard.resolve({ id, ...(await control.take(id, claim))! }), undefined),
  }));
  const theirs = await enrol(() => ({
    receive: async (signal) => (await sleep(50, signal), [(await heard.promise).id]),
    take: async () => ({ sealed: (await heard.promise).sealed, timeLeftMs: 10_000 }),
  }));
  const sent = ours.send(create('foreign', { timeoutMs: 2000 })).catch((error) => error);
  const { id } = await heard.promise;
  const claim = { claim: 'c'.repeat(20) };
  const shared = await tidemark.newToken({ role: 'forwarder', clusters: [ours.name, theirs.name] });
  const take = async (name: string, token: string) =>
    (await tidemark.request('POST', `/v1/clusters/${name}/relay/requests/${id}/claim`, claim, as(token))).status;
  expect([
    await take(ours.name, theirs.token),
    await take(ours.name, shared),
    await take(theirs.name, theirs.token),
  ]).toEqual([403, 403, 410]);
  await eventually(() => expect(theirs.relay.dropped.damaged).toBeGreaterThan(0));
  expect([await sent, timesSent('foreign')]).toEqual([expect.any(LostRequest), 0]);
});

test.each([
  ['revoking the token', 'DELETE', (id: string) => `/v1/tokens/${id}`],
  ['removing the cluster', 'DELETE', (_: string, name: string) => `/v1/clusters/${name}`],
] as const)('%s stops the relay at once', async (_, method, pathOf) => {
  const { name, token, relay } = await enrol();
  const client = await tidemark.services.connect(await requireCluster(tidemark.services.table, name));
  const { id } = (await tidemark.request('GET', '/v1/whoami', undefined, as(token))).body;
  expect((await tidemark.request(method, pathOf(id, name))).status).toBe(200);
  await expect(client.send(create('revoked', { timeoutMs: 500 }))).rejects.toThrow(LostRequest);
  await eventually(() => expect(relay.problem).toContain('revoked'));
  expect(timesSent('revoked')).toBe(0);
});

test('what the forwarder never relays is refused before it reaches the API server', async () => {
  const { send, relay } = await enrol();
  const pod = `${path('pods')}/web`;
  const refused: KubeRequest[] = [
    ...['exec', 'attach', 'portforward', 'proxy', 'proxy/admin', 'log', '%65xec'].map((one) => ({
      path: `${pod}/${one}`,
    })),
    { path: `${path('serviceaccounts')}/default/token`, method: 'POST', body: '{}' },
    { path: '/api/v1/nodes/a/proxy/pods' },
    { path: '/api/v1/proxy/nodes/a' },
    { path: `${path('pods')}/web%2Fexec` },
    { path: `${pod}/../web/exec` },
    { path: `${pod}?x=/exec` },
    { path: '//127.0.0.1:1/api' },
    { path: '/metrics' },
    { path: path(), method: 'DELETE' },
    { path: path(), query: { watch: '1' } },
    { path: path(), headers: { 'Impersonate-User': 'root' } },
  ];
  const before = proxy.requests.length;
  for (const request of refused) {
    const { status, body } = await send(request);
    expect([request, status, body.toString()]).toEqual([request, 403, expect.stringContaining('does not relay')]);
  }
  expect([proxy.requests.length - before, relay.dropped.refused]).toEqual([0, refused.length]);
  expect((await send({ path: '/api/v1/namespaces/proxy/pods/exec' })).status).toBe(404);
});

test('discovery works through the relay, and learns that the API server is still starting', async () => {
  const { name, relay } = await enrol();
  const client = await tidemark.services.connect(await requireCluster(tidemark.services.table, name));
  await Promise.all([discover(client), fetchCapabilities(client)]);
  const body = '[-]poststarthook/crd-informer-synced failed: reason withheld';
  proxy.inject(({ path }) => path === '/readyz', { fail: { status: 500, body } }, 1);
  await expect(discover(client)).rejects.toThrow('still starting');
  expect(relay.dropped.refused).toBe(0);
});

test('the same token in another cluster pauses the writes before it can read one', async () => {
  const { name, start, stop } = await enrol();
  const input = JSON.stringify({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'meant', namespace } });
  await tidemark.cli(['apply', 'meant', '-f', '-', '--cluster', name], { input });
  await eventually(() => cluster.ok('GET', `${path()}/meant`));
  await tidemark.idle();
  await stop();
  await cluster.ok('DELETE', `${path()}/meant`);
  await start((control) => ({ start: (_, signal) => control.start('another-uid', signal) }));
  await tidemark.sync();
  expect((await tidemark.cli(['status', 'meant'])).stdout).toContain('was another cluster');
  expect(timesSent('meant')).toBe(1);
});

test('status is Unknown as soon as any worker finds the cluster offline, and until a check has gone through', async () => {
  const name = `edge-${++count}`;
  await tidemark.request('PUT', `/v1/clusters/${name}`, { access: { type: 'relay' } });
  const token = await tidemark.newToken({ role: 'forwarder', clusters: [name] });
  const options = { ...tidemark, token, cluster: name, client: proxy.client };
  onTestFinished((await startTestRelay(options, ['configmaps'])).stop);
  const input = JSON.stringify({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'offline', namespace } });
  await tidemark.cli(['apply', 'offline', '-f', '-', '--cluster', name], { input });
  const status = async () => (await tidemark.request('GET', '/v1/bundles/offline')).body.clusters[0];
  await eventually(async () => expect((await status()).state).toBe('InSync'));
  await tidemark.idle();

  const { services } = tidemark;
  const unanswered = { ...proxy.client, send: () => Promise.reject(new LostRequest('nobody answers')) };
  const worker = withBreaker(services, await requireCluster(services.table, name), unanswered);
  await expect(worker.send({ path: '/version' })).rejects.toThrow('nobody answers');
  expect(await status()).toMatchObject({ state: 'Unknown', reason: 'nobody answers' });
  await tidemark.sync();
  await eventually(async () => expect((await status()).state).toBe('InSync'));
});

test('a cluster-wide object that was applied before the forwarder came does not count as dropped after', async () => {
  const name = `edge-${++count}`;
  await tidemark.request('PUT', `/v1/clusters/${name}`, { access: { type: 'relay' } });
  await tidemark.cli(['pause', '--cluster', name]);
  const input = JSON.stringify({ apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole', metadata: { name } });
  const apply = (...flags: string[]) =>
    tidemark.cli(['apply', 'early', '-f', '-', '--cluster', name, '--prune', ...flags], { input });
  expect((await apply('--create-only', `ClusterRole/${name}`)).code).toBe(0);
  const token = await tidemark.newToken({ role: 'forwarder', clusters: [name] });
  onTestFinished((await startTestRelay({ ...tidemark, token, cluster: name, client: proxy.client })).stop);
  await tidemark.idle();
  const { code, stdout, stderr } = await apply('--max-prune', '0');
  expect([code, stdout + stderr]).toEqual([0, expect.stringContaining('ends --create-only')]);
  expect(stdout + stderr).not.toContain('drops');
});

test('the sync deletes a request that a crashed worker left behind', async () => {
  const { name, stored } = await enrol();
  const [old, fresh] = [newRequestId(Date.now() - 2 * HOUR), newRequestId(Date.now())];
  for (const id of [old, fresh])
    await storeRequest(tidemark.services.table, { cluster: name, id }, 'x'.repeat(400_000), 0);
  await tidemark.sync();
  expect((await stored()).map(({ sk }) => sk)).toEqual([fresh, `${fresh}#request#001`]);
});
