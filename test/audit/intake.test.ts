import { afterAll, beforeAll, beforeEach, expect, test, vi } from 'vitest';
import { MAX_BODY_BYTES } from '../../lib/api/http.ts';
import type { AuditedWrite } from '../../lib/audit/events.ts';
import { expiredAudit } from '../../lib/audit/store.ts';
import { putCluster, requireCluster } from '../../lib/clusters/clusters.ts';
import { collect } from '../../lib/common/streams.ts';
import { DAY, rfc3339 } from '../../lib/common/time.ts';
import { deleteExpired } from '../../lib/service/cleanup.ts';
import { queryDocs } from '../../lib/store/documents.ts';
import { sharedCluster } from '../support/cluster.ts';
import { eventually } from '../support/eventually.ts';
import { seeded } from '../support/random.ts';
import { startTidemark, type TestTidemark } from '../support/tidemark.ts';
import { deliver, envelopeOf } from './envelope.ts';

let tidemark: TestTidemark;
let token: string;
beforeAll(async () => {
  tidemark = await startTidemark({ clusters: { c: await sharedCluster() }, selection: { include: ['cm'] } });
  token = await tidemark.newToken({ role: 'audit', clusters: ['c'] });
});
beforeEach(() => tidemark.services.table.deleteAll(expiredAudit('c')));
afterAll(() => tidemark.stop());

function event(changes: object = {}, time = Date.now()) {
  return {
    level: 'RequestResponse',
    stage: 'ResponseComplete',
    verb: 'patch',
    requestURI: '/api/v1/namespaces/shop/configmaps/a',
    user: { username: 'ann', extra: { key: ['canary'] } },
    objectRef: { resource: 'configmaps', namespace: 'shop', name: 'a' },
    responseStatus: { code: 200 },
    requestObject: { data: { a: 'canary' } },
    responseObject: { metadata: { name: 'a', resourceVersion: '12' }, data: { a: 'canary' } },
    requestReceivedTimestamp: rfc3339(time),
    stageTimestamp: rfc3339(time),
    ...changes,
  };
}
const batch = (...items: object[]) => ({ apiVersion: 'audit.k8s.io/v1', kind: 'EventList', items });
const send = (body: unknown, secret = token, cluster = 'c') =>
  tidemark.request('POST', `/v1/clusters/${cluster}/audit?timeout=30s`, body, { authorization: `Bearer ${secret}` });
const items = (cluster = 'c') => collect(queryDocs<AuditedWrite[]>(tidemark.services.table, expiredAudit(cluster)));
const stored = async (cluster = 'c') => (await items(cluster)).flatMap(({ value }) => value);

test('a batch is one item with no body in it, however often it comes', async () => {
  const now = Date.now();
  const body = batch(event({}, now), event({ user: { username: 'bob' } }, now));
  for (const _ of [1, 2]) expect((await send(body)).body).toEqual({ writes: 2 });
  expect(await items()).toHaveLength(1);
  expect(await stored()).toMatchObject([{ user: 'ann', version: '12' }, { user: 'bob' }]);
  expect(JSON.stringify(await items())).not.toContain('canary');
});

test.each([
  ['text that is not JSON', '{"items": [{"requestObject": "canary"', 400, 'is not JSON'],
  ['another kind', { ...batch(event()), kind: 'PodList' }, 400, 'kind'],
  ['one bad event', batch(event(), event({ stageTimestamp: 'canary' })), 400, 'items.1.stageTimestamp'],
  ['a name that is no text', batch(event(), event({ user: { username: ['canary'] } })), 400, 'items.1.user.username'],
  ['too much', batch(event(), event({ requestObject: 'x'.repeat(MAX_BODY_BYTES) })), 413, 'larger'],
])('%s is refused, with nothing stored', async (_, body, code, message) => {
  const reply = await send(body);
  expect(reply.body).toMatchObject({ code, message: expect.stringContaining(message) });
  expect(reply.body.message).not.toContain('canary');
  expect(await stored()).toEqual([]);
});

test("another cluster's token is refused, with nothing stored", async () => {
  const other = await tidemark.newToken({ role: 'audit', clusters: ['other'] });
  expect((await send(batch(event()), other)).status).toBe(403);
  expect([await stored(), await stored('other')]).toEqual([[], []]);
});

test('what changes no object is left out', async () => {
  const ref = { resource: 'pods', namespace: 'shop', name: 'a' };
  const ignored = [
    { verb: 'get' },
    { stage: 'RequestReceived' },
    { responseStatus: { code: 409 } },
    { user: {}, responseStatus: { code: 401 } },
    { requestURI: '/api/v1/namespaces/shop/configmaps/a?dryRun=All' },
    { verb: 'delete', requestObject: { dryRun: ['All'] } },
    {
      verb: 'create',
      objectRef: { ...ref, subresource: 'eviction' },
      requestObject: { deleteOptions: { dryRun: ['All'] } },
    },
    { verb: 'create', objectRef: { ...ref, subresource: 'proxy' } },
    { verb: 'create', objectRef: { ...ref, name: undefined }, responseObject: undefined },
    { objectRef: { ...ref, apiGroup: 'coordination.k8s.io', resource: 'leases' } },
    { stageTimestamp: '2999-01-01T00:00:00Z' },
  ];
  expect((await send(batch(...ignored.map((one) => event(one))))).body).toEqual({ writes: 0 });
  expect(await items()).toEqual([]);
});

test('long names are cut, and a batch that fills several items is stored whole', async () => {
  const random = seeded(1);
  const long = () => random.bytes(750).toString('base64url');
  const events = Array.from({ length: 500 }, () =>
    event({ user: { username: long() }, objectRef: { resource: long(), name: long() } }),
  );
  expect((await send(batch(...events))).status).toBe(200);
  expect((await stored()).map(({ user }) => user).sort()).toEqual(
    events.map(({ user }) => `${user.username.slice(0, 256)}…`).sort(),
  );
});

test('retention deletes old events, and removing a cluster deletes all and ends its token', async () => {
  const { services } = tidemark;
  await tidemark.request('PUT', '/v1/clusters/brief', { retentionMs: 2 * DAY });
  const { kubeconfig } = JSON.parse((await tidemark.cli(['cluster', 'audit', 'brief', '-o', 'json'])).stdout);
  const secret = /token: (\S+)/.exec(kubeconfig)![1]!;
  const body = batch(event({}, Date.now() - 3 * DAY), event({ user: { username: 'bob' } }));
  expect((await send(body, secret, 'brief')).body).toEqual({ writes: 2 });
  await deleteExpired(services, await requireCluster(services.table, 'brief'));
  expect(await stored('brief')).toMatchObject([{ user: 'bob' }]);
  await tidemark.request('DELETE', '/v1/clusters/brief');
  expect([await stored('brief'), (await send(body, secret, 'brief')).status]).toEqual([[], 401]);
});

test('a cluster with no audit source pays one request for a page', async () => {
  const cluster = await sharedCluster();
  const [since, namespace] = [rfc3339(Date.now()), await cluster.namespace()];
  for (const name of 'abc')
    await cluster.ok('POST', `/api/v1/namespaces/${namespace}/configmaps`, { metadata: { name } });
  const query = vi.spyOn(tidemark.services.table, 'query');
  await eventually(async () => {
    query.mockClear();
    const { body } = await tidemark.request('GET', `/v1/clusters/c/changes?since=${since}&namespace=${namespace}`);
    expect(body.items.map(({ user }) => user)).toEqual([undefined, undefined, undefined]);
  });
  expect(query.mock.calls.filter(([{ pk }]) => pk === 'audit#c')).toHaveLength(1);
});

test("EKS's log goes to the cluster of its log group, and a line that was cut costs no other", async () => {
  const { services } = tidemark;
  const eks = (region: string) => ({ type: 'eks', eksName: 'shop', region, server: '', ca: '' }) as const;
  await putCluster(services, 'here', { access: eks('us-east-1') });
  await putCluster(services, 'far', { access: eks('eu-west-1') });
  await putCluster(services, 'shop', {});
  const line = JSON.stringify(event());
  for (const changes of [
    { messageType: 'CONTROL_MESSAGE' },
    { logStream: 'authenticator-1' },
    { logGroup: '/aws/x' },
  ]) {
    await deliver(services, envelopeOf('shop', [line], changes));
  }
  expect(await stored('here')).toEqual([]);
  await deliver(services, envelopeOf('shop', [line.slice(0, -120), line]));
  expect(await Promise.all(['here', 'far', 'shop', 'c'].map(stored))).toMatchObject([[{ user: 'ann' }], [], [], []]);
  await expect(deliver(services, { awslogs: { data: btoa('canary') } })).rejects.toThrow('not gzipped JSON');
  expect(JSON.stringify(tidemark.log.lines)).not.toContain('canary');

  const { stdout } = await tidemark.cli(['cluster', 'audit', 'here', '--eks']);
  expect(stdout).toMatch(/put-subscription-filter --log-group-name \/aws\/eks\/shop\/cluster .* --region us-east-1/);
});
