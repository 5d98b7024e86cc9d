import * as v from 'valibot';
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { loopbackClient } from '../../lib/aws/loopback.ts';
import { timedId } from '../../lib/bundles/contents.ts';
import { runChecks } from '../../lib/cli/doctor/run.ts';
import { putCluster } from '../../lib/clusters/clusters.ts';
import { collect } from '../../lib/common/streams.ts';
import { HOUR, MINUTE } from '../../lib/common/time.ts';
import { ClusterName } from '../../lib/contract/clusters.ts';
import type { LinkCheck } from '../../lib/contract/doctor.ts';
import { createClient } from '../../lib/kube/client.ts';
import { TABLE_NAME } from '../../lib/local/database.ts';
import { freePort } from '../../lib/local/sandbox/ports.ts';
import { checkClusterLinks } from '../../lib/service/doctor/cluster.ts';
import { checkServer } from '../../lib/service/doctor/server.ts';
import { DynamoTable, sendThrough, type SendRequest } from '../../lib/aws/dynamodb.ts';
import { SOURCE_PREFIX } from '../../lib/wire/messages.ts';
import { PROBE_SOURCE } from '../../lib/work/probes.ts';
import { sharedCluster } from '../support/cluster.ts';
import { proxyCluster, startFaultProxy, type FaultProxy, type ProxiedRequest } from '../support/fault-proxy.ts';
import { editForwarderStatus } from '../support/forwarder-status.ts';
import { startTidemark, type TestTidemark } from '../support/tidemark.ts';
import { cert, key } from './support.ts';

const AWS_WORDS = /AWS|Lambda|DynamoDB|SQS|EventBridge|CloudFormation|IAM|VPC|\bstack\b|\bbus\b|function/i;
const SHARED = 'url token names table bucket sync reconcile compact notify ingest repair'.split(' ');
const RBAC = '/apis/rbac.authorization.k8s.io/v1';

const cluster = await sharedCluster();
const [mine, theirs] = [await cluster.namespace(), await cluster.namespace()];
const kube = await proxyCluster(cluster);
// "limited" is the same cluster, reached as a user who may only read ConfigMaps and Namespaces.
const reader = `reader-${mine}`;
const headers = { authorization: `Bearer ${cluster.token}`, 'impersonate-user': reader };
const limited = { client: createClient(cluster.server, async () => ({ ca: cluster.ca, headers })) };
let tidemark: TestTidemark;
let dynamo: FaultProxy;
/** The way through the proxy costs several times as much, so only the tests that put a fault there take it. */
let isTableProxied = false;
let gateway: FaultProxy;

beforeAll(async () => {
  const rules = [
    { apiGroups: [''], resources: ['configmaps', 'namespaces'], verbs: ['get', 'list', 'watch'] },
    { apiGroups: ['apiextensions.k8s.io'], resources: ['*'], verbs: ['get', 'list', 'watch'] },
  ];
  await cluster.ok('POST', `${RBAC}/clusterroles`, { metadata: { name: reader }, rules });
  await cluster.ok('POST', `${RBAC}/clusterrolebindings`, {
    metadata: { name: reader },
    roleRef: { kind: 'ClusterRole', name: reader },
    subjects: [{ kind: 'User', name: reader }],
  });
  tidemark = await startTidemark({
    clusters: { limited, 'eu/prod': kube },
    selection: { include: ['cm', 'namespaces'] },
    async table({ port, accessKeyId, table, send }) {
      dynamo = await startFaultProxy({ server: `http://127.0.0.1:${port}` });
      const proxied = sendThrough(loopbackClient(Number(new URL(dynamo.url).port), accessKeyId));
      const either: SendRequest = (name, input) => (isTableProxied ? proxied : send)(name, input);
      return new DynamoTable(either, TABLE_NAME, table.bucket);
    },
  });
  gateway = await startFaultProxy({ server: tidemark.endpoint, ca: tidemark.ca }, { key, cert });
});

afterEach(() => {
  vi.restoreAllMocks();
  isTableProxied = false;
  for (const proxy of [kube, dynamo, gateway]) proxy.liftAll();
});

afterAll(async () => {
  await gateway.stop();
  await tidemark.stop();
  limited.client.close();
  await Promise.all([kube.stop(), dynamo.stop()]);
});

/** Every run is in local mode, so none may speak of AWS. */
async function doctor({ cluster: name = undefined as string | undefined, timeoutMs = 30_000, ...config } = {}) {
  const { endpoint, token, ca } = tidemark;
  const checks = await collect(runChecks({ endpoint, token, ca, ...config }, name, timeoutMs));
  expect(JSON.stringify(checks)).not.toMatch(AWS_WORDS);
  expect(checks.filter(({ state, remedy }) => (state === 'Failed') !== Boolean(remedy))).toEqual([]);
  return checks;
}

const nameOf = ({ cluster: name, link }: LinkCheck) => (name === undefined ? link : `${name} ${link}`);
const having = (checks: LinkCheck[], state: string) => checks.filter((one) => one.state === state).map(nameOf);
const trouble = (checks: LinkCheck[]) => [...having(checks, 'Failed'), ...having(checks, 'NotChecked')];
const find = (checks: LinkCheck[], name: string) => checks.find((one) => nameOf(one) === name)!;
const probeItems = () => collect(tidemark.database.table.query({ pk: 'probes' }));
const viaGateway = () => ({ endpoint: gateway.url, ca: cert });
const admin = { id: 'a', name: 'a', role: 'admin', createdAt: 0, createdBy: '' } as const;

/** The queue takes probes and does not deliver them. Gives a function that delivers them after all. */
function holdProbes(name: string) {
  const queue = tidemark.local.runtime.queues[name];
  const send = queue.send.bind(queue);
  const held: unknown[][] = [];
  vi.spyOn(queue, 'send').mockImplementation((...args) =>
    String(args[0]).includes('"probe"') ? held.push(args) : send(...args),
  );
  return () => held.forEach((args) => send(...args));
}

async function apply(bundle: string, to: string | string[], object: object, options = {}) {
  const { body } = await tidemark.request('POST', `/v1/bundles/${bundle}/pieces`, {
    manifests: [{ object, source: 'a' }],
  });
  const objects = [{ source: 'a', digest: body.digests[0] }];
  const revision = { target: { clusters: [to].flat() }, pieces: [body.piece], objects, options };
  const reply = await tidemark.request('POST', `/v1/bundles/${bundle}/revisions`, revision);
  expect(reply.status, reply.body.message).toBeLessThan(300);
  await tidemark.idle();
}

const configMap = (name: string, namespace: string) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name, namespace },
});

describe('with every link whole', () => {
  test('the command prints each with its time, and a cluster that may only be read is no failure', async () => {
    const { code, stdout } = await tidemark.cli(['doctor']);
    expect(code, stdout).toBe(0);
    expect(stdout.match(/^ok +\d+ ms /gm)).toHaveLength(SHARED.length + 6);
    expect(stdout).toMatch(/limited: rights +no bundle needs any yet; it may not write/);
    expect(stdout).toMatch(/eu\/prod: rights +no bundle needs any yet; it may write/);
  });

  test('it sends a cluster only reads and reviews, leaves no item, and sweeps those of a crashed run', async () => {
    await apply('shop', 'eu/prod', configMap('shop', mine), { prune: true });
    await tidemark.database.table.put({ pk: 'probes', sk: timedId(Date.now() - 2 * HOUR) });
    const mark = kube.requests.length;
    const checks = await doctor({ cluster: 'eu/prod' });
    expect(having(checks, 'OK')).toEqual([...SHARED, 'eu/prod forwarder', 'eu/prod cluster', 'eu/prod rights']);
    const posts = kube.requests.slice(mark).filter(({ method }) => method !== 'GET');
    const verbs = posts.map(({ body }) => JSON.parse(body).spec.resourceAttributes.verb);
    expect(verbs.sort((a, b) => a.localeCompare(b))).toEqual(['create', 'delete', 'get', 'patch']);
    for (const { path } of posts) expect(path).toMatch(/selfsubjectaccessreviews$/);
    expect(await probeItems()).toEqual([]);
  });

  test("no cluster can have the probes' source", () => {
    expect(v.is(ClusterName, PROBE_SOURCE.slice(SOURCE_PREFIX.length))).toBe(false);
  });
});

describe('the way in', () => {
  test('a URL at which nothing listens, or something else does', async () => {
    const closed = await doctor({ endpoint: `https://127.0.0.1:${await freePort()}` });
    const other = await doctor({ endpoint: cluster.server, ca: cluster.ca });
    for (const checks of [closed, other]) {
      expect([having(checks, 'Failed'), having(checks, 'OK')]).toEqual([['url'], []]);
    }
    expect(other[0]!.detail).toContain('does not answer as Tidemark does');
  });

  test('a token that is not valid exits 2', async () => {
    const { code, stdout } = await tidemark.cli(['doctor', '--token', 'wrong', '-o', 'json']);
    const { ok, checks } = JSON.parse(stdout);
    expect([code, ok, having(checks, 'OK'), having(checks, 'Failed')]).toEqual([2, false, ['url'], ['token']]);
  });

  test.each([
    ['decodes %2F', { before: (request: ProxiedRequest) => (request.path = request.path.replaceAll('%2F', '/')) }],
    ['refuses %2F', { fail: { status: 404 } }],
  ])('a gateway that %s', async (_, fault) => {
    gateway.inject(({ path }) => path.includes('%2F'), fault, Infinity);
    const checks = await doctor(viaGateway());
    expect(trouble(checks)).toEqual(['names', 'eu/prod forwarder', 'eu/prod cluster', 'eu/prod rights']);
    expect(having(checks, 'Failed')).toEqual(['names']);
  });

  test('a server without the routes', async () => {
    const before = (request: ProxiedRequest) => (request.path = '/v1/absent');
    gateway.inject(({ path }) => path.includes('doctor'), { before }, Infinity);
    await expect(doctor(viaGateway())).rejects.toThrow('a release that has no doctor');
  });
});

describe('the server', () => {
  const denied = { fail: { status: 400, body: { __type: 'AccessDeniedException', message: 'not for account 123' } } };

  test('a table that cannot be read', async () => {
    isTableProxied = true;
    dynamo.inject(({ body }) => body.includes('"tokens"'), denied, Infinity);
    const checks = await doctor();
    expect([having(checks, 'OK'), having(checks, 'Failed')]).toEqual([['url'], ['table']]);
  });

  test('a table that cannot be written, with the cause for an admin alone', async () => {
    isTableProxied = true;
    dynamo.inject(({ body }) => body.includes('"probes"'), denied, Infinity);
    const checks = await doctor();
    expect([having(checks, 'OK'), having(checks, 'Failed')]).toEqual([['url', 'token', 'names'], ['table']]);
    expect(find(checks, 'table').detail).toContain('account 123');
    const asOperator = await doctor({ token: await tidemark.newToken({ role: 'operator' }) });
    expect(having(asOperator, 'Failed')).toEqual(['table']);
    expect(JSON.stringify(asOperator)).not.toContain('account 123');
  });

  test('a bucket that never answers fails alone, and names who tried it', async () => {
    vi.spyOn(tidemark.database.table.bucket, 'get').mockReturnValue(new Promise(() => undefined));
    const checks = await doctor({ cluster: 'limited', timeoutMs: 4000 });
    expect(trouble(checks)).toEqual(['bucket']);
    expect(find(checks, 'bucket').detail).toBe(
      'api, compact, ingest, notify, reconcile, sync cannot read it: no answer within 2s',
    );
  });

  test.each([
    ['sync', ['compact']],
    ['reconcile', ['limited cluster', 'limited rights']],
    ['compact', []],
    ['notify', []],
    ['ingest', ['repair', 'limited forwarder']],
    ['repair', []],
  ])('the %s queue takes no message', async (name, unchecked) => {
    const queue = tidemark.local.runtime.queues[name];
    const send = queue.send.bind(queue);
    vi.spyOn(queue, 'send').mockImplementation((...args) => {
      if (String(args[0]).includes('"probe"')) throw new Error('it is full');
      send(...args);
    });
    const checks = await doctor({ cluster: 'limited' });
    expect([having(checks, 'Failed'), having(checks, 'NotChecked')]).toEqual([[name], unchecked]);
    expect(find(checks, name).detail).toContain('it is full');
  });

  test('workers that answer too late fail, and leave no item', async () => {
    const releases = ['reconcile', 'compact', 'repair'].map(holdProbes);
    const checks = await doctor({ cluster: 'limited', timeoutMs: 3000 });
    expect(having(checks, 'Failed')).toEqual(['reconcile', 'compact', 'repair']);
    expect(find(checks, 'repair').detail).toBe('no answer from the repair worker within 3s');
    for (const release of releases) release();
    await tidemark.idle();
    expect(await probeItems()).toEqual([]);
  });

  test('on a stack, a bus that refuses events, and one that loses them', async () => {
    const run = (send: () => Promise<void>, timeoutMs: number) =>
      checkServer({ services: { ...tidemark.services, stack: 'tm', bus: { send } }, token: admin, timeoutMs });
    const refused = await run(() => Promise.reject(new Error('no such bus')), 30_000);
    expect([having(refused, 'Failed'), having(refused, 'NotChecked')]).toEqual([['bus'], ['ingest', 'repair']]);
    const lost = await run(async () => undefined, 2000);
    expect(find(lost, 'ingest').remedy).toMatch(/the rule on the bus tm .* \/aws\/lambda\/tm-ingest/);
    expect(find(lost, 'repair').state).toBe('NotChecked');
  });
});

describe('a cluster', () => {
  const isVersion = ({ path }: ProxiedRequest) => path === '/version';

  // Each heartbeat also asks for `/version`. The forwarder bypasses the proxy, or the faults below would silence it.
  beforeAll(async () => {
    const { local } = tidemark;
    await local.forwarders.get('eu/prod')!.stop();
    local.forwarders.set('eu/prod', local.forward('eu/prod', cluster.client));
  });

  test('whose forwarder has gone silent', async () => {
    const services = { ...tidemark.services, now: () => Date.now() + HOUR };
    const checks = await checkClusterLinks({ services, token: admin, timeoutMs: 30_000 }, 'limited', []);
    expect(trouble(checks)).toEqual(['limited forwarder']);
    expect(checks[0]!.detail).toMatch(/^silent: last heartbeat 1h/);
  });

  test('that is down gets the blame for its silent forwarder', async () => {
    kube.inject(isVersion, { cut: true }, Infinity);
    const services = { ...tidemark.services, now: () => Date.now() + HOUR };
    const checks = await checkClusterLinks({ services, token: admin, timeoutMs: 30_000 }, 'eu/prod', []);
    expect(having(checks, 'Failed')).toEqual(['eu/prod cluster']);
    expect(checks[0]).toMatchObject({ state: 'NotChecked', detail: expect.stringMatching(/API server.*silent/) });
  });

  test.each([
    ['cuts the connection', { cut: true } as const, 'cannot reach', 30_000],
    ['says nothing', { silent: true } as const, 'no complete answer', 4000],
    [
      'turns the credentials down',
      { before: (request: ProxiedRequest) => (request.headers.authorization = 'Bearer wrong') },
      '401',
      30_000,
    ],
  ])('that %s', async (_, fault, detail, timeoutMs) => {
    kube.inject(isVersion, fault, Infinity);
    const checks = await doctor({ timeoutMs });
    expect([having(checks, 'Failed'), having(checks, 'NotChecked')]).toEqual([['eu/prod cluster'], ['eu/prod rights']]);
    expect(find(checks, 'eu/prod cluster').detail).toContain(detail);
  });

  test('whose credentials cannot be read, with the cause for an admin alone', async () => {
    vi.spyOn(tidemark.services, 'connect').mockRejectedValue(new Error('no secret for account 123'));
    expect(find(await doctor({ cluster: 'limited' }), 'limited cluster').detail).toContain('account 123');
    const scoped = await doctor({ token: await tidemark.newToken({ role: 'operator', clusters: ['limited'] }) });
    expect(having(scoped, 'Failed')).toEqual(['limited cluster']);
    expect(JSON.stringify(scoped)).not.toContain('account 123');
  });

  test('whose request fails does not keep the others from being checked', async () => {
    const fail = { status: 500, body: { kind: 'Status', message: 'it failed' } };
    gateway.inject(({ path }) => path === '/v1/clusters/eu%2Fprod/doctor', { fail });
    const checks = await doctor(viaGateway());
    expect(having(checks, 'NotChecked')).toEqual(['eu/prod forwarder', 'eu/prod cluster', 'eu/prod rights']);
    expect(having(checks, 'OK')).toContain('limited rights');
  });

  test('that is only recorded needs no access, but does need a forwarder', async () => {
    await putCluster(tidemark.services, 'edge', {});
    onTestFinished(async () => {
      await tidemark.request('DELETE', '/v1/clusters/edge');
    });
    const checks = await doctor({ cluster: 'edge' });
    expect(having(checks, 'NotNeeded')).toEqual(['edge cluster', 'edge rights']);
    expect(trouble(checks)).toEqual(['edge forwarder']);
  });

  test('needs only the right to read for a bundle that observes', async () => {
    await apply('watched', 'limited', configMap('watched', mine), { observe: true });
    expect(find(await doctor(), 'limited rights')).toMatchObject({ state: 'OK', detail: '1 access review allowed' });
  });

  test('that denies what a bundle and a stamp rule need exits 1, and a scoped token hears of neither', async () => {
    await apply('theirs', 'limited', configMap('theirs', theirs));
    const rule = { resource: 'cm', namespace: theirs, selector: 'picks=nothing', everyMs: HOUR };
    expect((await tidemark.request('PUT', '/v1/clusters/limited/stamps/wake', rule)).status).toBe(200);
    const { code, stdout } = await tidemark.cli(['doctor', '--cluster', 'limited']);
    expect(code).toBe(1);
    expect(stdout).toMatch(new RegExp(`FAILED .* rights +may not create configmaps in ${theirs}, patch configmaps`));
    expect(stdout).toMatch(new RegExp(`FAILED .* stamp rights +may not patch configmaps in ${theirs}`));
    expect(stdout).toContain('First failure: limited: rights\nRemedy: Bind a role');

    const token = await tidemark.newToken({ role: 'operator', clusters: ['limited'], namespaces: [mine] });
    const scoped = await doctor({ token });
    expect(trouble(scoped)).toEqual([]);
    expect(find(scoped, 'limited rights').detail).toContain("only bundles wholly within this token's namespaces");
    expect(JSON.stringify(scoped)).not.toMatch(new RegExp(`${theirs}|eu/prod|stamps`));
    await expect(doctor({ token, cluster: 'eu/prod' })).rejects.toThrow('no access to the cluster');
    const elsewhere = await tidemark.newToken({ role: 'operator', clusters: ['limited'], namespaces: ['empty'] });
    expect(having(await doctor({ token: elsewhere }), 'NotChecked')).toEqual(['limited rights']);
  });

  test('has the rights of a bundle that it shares reviewed for a token that sees only this cluster', async () => {
    const account = { ...configMap('shared', mine), kind: 'ServiceAccount' };
    await apply('shared', ['limited', 'eu/prod'], account, { observe: true });
    const checks = await doctor({ token: await tidemark.newToken({ role: 'operator', clusters: ['limited'] }) });
    expect(find(checks, 'limited rights').detail).toContain(`get serviceaccounts in ${mine}`);
    expect(JSON.stringify(checks)).not.toContain('eu/prod');
  });

  test('none at all is no failure, and an unknown one or a viewer is refused', async () => {
    const checks = await doctor({ token: await tidemark.newToken({ role: 'operator', clusters: ['absent'] }) });
    expect([trouble(checks), having(checks, 'NotNeeded')]).toEqual([[], ['forwarder', 'cluster', 'rights']]);
    await expect(doctor({ cluster: 'absent' })).rejects.toThrow('there is no cluster "absent"');
    const token = await tidemark.newToken({ role: 'viewer' });
    const asViewer = await doctor({ token });
    expect([having(asViewer, 'OK'), having(asViewer, 'Failed')]).toEqual([['url', 'names'], ['token']]);
    expect(find(asViewer, 'token').remedy).toContain('operator');
  });
});

// These come last, because they stop a forwarder.
describe('a recording', () => {
  const now = Date.now() + HOUR;
  async function checkWith(edit: Parameters<typeof editForwarderStatus>[2]) {
    await editForwarderStatus(tidemark, 'limited', edit);
    const services = { ...tidemark.services, now: () => now };
    return (
      await checkClusterLinks({ services, token: admin, timeoutMs: 30_000 }, 'limited', ['reconcile', 'sync'])
    )[0]!;
  }

  test('that is late because ingest is behind is not blamed on the forwarder', async () => {
    expect(await checkWith(() => ({ time: now - 3 * MINUTE, delayMs: 2 * MINUTE }))).toMatchObject({
      state: 'Failed',
      detail: expect.stringMatching(/^the ingest worker is behind/),
      remedy: expect.not.stringMatching(AWS_WORDS),
    });
  });

  test('with one stale stream fails, unless the forwarder has said why', async () => {
    const stuck = await checkWith(({ streams }) => ({
      time: now,
      streams: streams.map(([id, bookmark]) => [id, id === 'configmaps' ? { ...bookmark, time: now } : bookmark]),
    }));
    expect(stuck).toMatchObject({ state: 'Failed', detail: expect.stringMatching(/out of date.*: namespaces$/) });
    expect(await checkWith(() => ({ problems: [['namespaces', 'excluded by a flag']] }))).toMatchObject({
      state: 'OK',
      detail: expect.stringContaining('1 resource up to date, 1 not recorded'),
    });
  });
});
