// P7, with a live forwarder: status says what is, or that it cannot tell.
import { afterAll, afterEach, beforeAll, expect, it, vi } from 'vitest';
import { requireBundle } from '../../lib/bundles/bundles.ts';
import { changeCluster } from '../../lib/clusters/clusters.ts';
import { HOUR, MINUTE } from '../../lib/common/time.ts';
import { updatePlacement } from '../../lib/inventory/placements.ts';
import { toItem } from '../../lib/store/documents.ts';
import { sharedCluster, type TestCluster } from '../support/cluster.ts';
import { eventually } from '../support/eventually.ts';
import { proxyCluster, type ClusterProxy } from '../support/fault-proxy.ts';
import { editForwarderStatus } from '../support/forwarder-status.ts';
import { startTidemark, type TestTidemark } from '../support/tidemark.ts';
import { configMap, secret } from './samples.ts';

let cluster: TestCluster;
let proxy: ClusterProxy;
let tidemark: TestTidemark;
let namespace: string;

beforeAll(async () => {
  cluster = await sharedCluster();
  [proxy, namespace] = await Promise.all([proxyCluster(cluster), cluster.namespace()]);
  const selection = { include: ['configmaps', 'secrets'] };
  tidemark = await startTidemark({ clusters: { one: proxy, two: cluster }, selection });
});
afterEach(() => {
  proxy.liftAll();
  vi.restoreAllMocks();
});
afterAll(async () => {
  await tidemark.stop();
  await proxy.stop();
});

const at = (name: string, resource = 'configmaps') => `/api/v1/namespaces/${namespace}/${resource}/${name}`;
const valueOf = async (name: string) => (await cluster.ok('GET', at(name))).data.a;
const statusOf = async (bundle: string) => (await tidemark.request('GET', `/v1/bundles/${bundle}`)).body;
const apply = (bundle: string, items: object[], ...flags: string[]) =>
  tidemark.cli(['apply', bundle, '-f', '-', '-n', namespace, '--wait', ...flags], {
    input: JSON.stringify({ apiVersion: 'v1', kind: 'List', items }),
  });

it.each([
  ['too long ago', -4 * HOUR, 'no check has ended for 4h'],
  ['by a clock that was ahead', 4 * HOUR, 'a clock that was ahead'],
])('is Unknown when the last check was made %s', async (_, shift, reason) => {
  await apply('stale', [configMap('stale')], '--cluster', 'one');
  await tidemark.idle();
  const { checkedAt } = (await statusOf('stale')).clusters[0];
  await updatePlacement(tidemark.services.table, 'one', 'stale', () => ({ checkedAt: checkedAt + shift }));
  const printed = { code: 1, stdout: expect.stringContaining(reason) };
  await eventually(async () => expect(await tidemark.cli(['status', 'stale'])).toMatchObject(printed));
  expect((await statusOf('stale')).clusters[0].objects).toMatchObject([{ state: 'Unknown', lastKnown: 'InSync' }]);
  await tidemark.sync();
  const fresh = { state: 'InSync', clusters: [{ revision: 1 }] };
  await eventually(async () => expect(await statusOf('stale')).toMatchObject(fresh));
});

it('is Unknown when the first check has not ended for too long', async () => {
  await apply('first', [configMap('first')], '--cluster', 'one');
  await tidemark.idle();
  const { table } = tidemark.services;
  await updatePlacement(table, 'one', 'first', () => ({ checkedAt: undefined, finished: undefined }));
  expect((await statusOf('first')).state).toBe('Pending');
  const revision = await requireBundle(table, 'first');
  await table.put(toItem({ pk: 'bundles', sk: 'first' }, { ...revision, createdAt: revision.createdAt - 4 * HOUR }));
  await changeCluster(table, 'one', (one) => ({ ...one, variablesChangedAt: undefined }));
  const reason = expect.stringContaining('no check has ended for 4h');
  expect((await statusOf('first')).clusters).toMatchObject([{ state: 'Unknown', reason }]);
  await tidemark.sync();
});

it('repairs drift while a check of the same bundle is stuck', async () => {
  await apply('busy', [configMap('quick')], '--cluster', 'one');
  await tidemark.idle();
  const stuck = Promise.withResolvers<void>();
  const held = proxy.inject(({ method }) => method === 'POST', { before: () => stuck.promise });
  const applying = apply('busy', [configMap('quick'), configMap('slow')], '--cluster', 'one');
  await eventually(() => expect(held.hits).toBe(1));
  await cluster.ok('PATCH', at('quick'), { data: { a: 'drift' } });
  await eventually(async () => expect(await valueOf('quick')).toBe('1'));
  expect(await statusOf('busy')).toMatchObject({
    clusters: [{ finished: false, objects: [{}, { state: 'Pending' }] }],
  });
  stuck.resolve();
  expect((await applying).code).toBe(0);
});

it('during a pause names what differs and what had failed, and sends nothing but reads', async () => {
  const objects = [...['edited', 'deleted', 'same'].map((name) => configMap(name)), secret('login', { a: 'hunter2' })];
  await apply('held', [...objects, configMap('lost', {}, { namespace: 'nowhere' })], '--cluster', 'one');
  await tidemark.idle();
  await tidemark.cli(['pause', 'held']);
  const sent = proxy.requests.length;
  await cluster.ok('PATCH', at('edited'), { data: { a: 'drift' } });
  await cluster.ok('DELETE', at('deleted'));
  await cluster.ok('PATCH', at('login', 'secrets'), { stringData: { a: 'swordfish' } });
  const expected = {
    state: 'Failed',
    reason: expect.stringMatching(/is paused by .*; 3 objects differ/),
    objects: [
      { state: 'Paused', lastKnown: 'Drifted', reason: 'it differs in data.a' },
      { state: 'Paused', lastKnown: 'Drifted', reason: 'it does not exist' },
      { state: 'Paused', lastKnown: 'InSync' },
      { state: 'Paused', lastKnown: 'Drifted', reason: 'it differs in data.a' },
      { state: 'Failed', reason: 'the namespace nowhere does not exist' },
    ],
  };
  await eventually(async () => expect((await statusOf('held')).clusters).toMatchObject([expected]));
  await tidemark.sync();
  expect((await statusOf('held')).clusters).toMatchObject([expected]);
  expect((await tidemark.cli(['status'])).stdout).toMatch(
    /held .*Failed .*is paused.*3 objects differ; ConfigMap nowhere\/lost: /,
  );

  await cluster.ok('PATCH', at('edited'), { data: { a: '1' } });
  await eventually(async () => expect((await statusOf('held')).clusters[0].objects[0].lastKnown).toBe('InSync'));
  expect(proxy.requests.slice(sent).filter(({ method }) => method !== 'GET')).toEqual([]);
});

it('names what differs in an object that its annotation pauses', async () => {
  await apply('marked', [configMap('marked')], '--cluster', 'one');
  const annotations = { 'tidemark.dev/paused': 'true' };
  await cluster.ok('PATCH', at('marked'), { metadata: { annotations }, data: { a: 'drift' } });
  const expected = { state: 'Paused', reason: expect.stringContaining('it differs in data.a') };
  await eventually(async () => expect((await statusOf('marked')).clusters[0].objects).toMatchObject([expected]));
});

it('sends no request about a dropped object that is kept, until its mark goes', async () => {
  const annotations = { 'helm.sh/resource-policy': 'keep' };
  await apply('kept', [configMap('stays'), configMap('kept')], '--cluster', 'one');
  await cluster.ok('PATCH', at('kept'), { metadata: { annotations } });
  await apply('kept', [configMap('stays')], '--cluster', 'one', '--prune');
  await eventually(async () => {
    const sent = proxy.requests.length;
    await tidemark.sync();
    expect(proxy.requests.slice(sent).filter(({ path }) => path === at('kept'))).toEqual([]);
  });
  await cluster.ok('PATCH', at('kept'), { metadata: { annotations: null } });
  await eventually(async () => {
    await tidemark.sync();
    expect((await cluster.request('GET', at('kept'))).status).toBe(404);
  });
});

it('lists a cluster that was left behind, until the bundle targets it again or is deleted', async () => {
  const to = async (name: string) => {
    await apply('moved', [configMap('moved')], '--cluster', name);
    await tidemark.sync();
    return statusOf('moved');
  };
  await to('one');
  expect(await to('two')).toMatchObject({
    state: 'InSync',
    clusters: [{ cluster: 'two' }],
    leftBehind: [{ cluster: 'one', revision: 1 }],
  });
  expect(await tidemark.cli(['status', 'moved'])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('one was left behind at revision 1'),
  });
  expect(await to('one')).toMatchObject({ clusters: [{ cluster: 'one' }], leftBehind: [{ cluster: 'two' }] });
  expect((await tidemark.cli(['delete', 'moved'])).code).toBe(0);
  expect((await tidemark.request('GET', '/v1/bundles/moved')).status).toBe(404);
});

// This comes last, because it stops a forwarder.
it('tells a backlog of ingest from a silent forwarder', async () => {
  await apply('late', [configMap('late')], '--cluster', 'two');
  const reasonWith = async (delayMs?: number) => {
    await editForwarderStatus(tidemark, 'two', () => ({ time: Date.now() - 3 * MINUTE, delayMs }));
    return (await statusOf('late')).clusters[0].reason;
  };
  expect(await reasonWith(undefined)).toMatch(/^the forwarder has been silent for 3m/);
  expect(await reasonWith(2 * MINUTE)).toMatch(/^the ingest worker is behind: .* 3m/);
});
