// What a scoped token may put in each field of a request. Which role may call which route is in roles.test.ts.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { respond } from '../../lib/api/router.ts';
import { routes } from '../../lib/api/routes.ts';
import { listTokens } from '../../lib/auth/tokens.ts';
import { readPauses } from '../../lib/bundles/pauses.ts';
import { listClusters, putCluster } from '../../lib/clusters/clusters.ts';
import { DAY, HOUR } from '../../lib/common/time.ts';
import { listStampRules } from '../../lib/stamps/rules.ts';
import { sharedCluster } from '../support/cluster.ts';
import { eventually } from '../support/eventually.ts';
import { startTidemark, type TestTidemark } from '../support/tidemark.ts';

const cluster = await sharedCluster();
const [mine, theirs] = [await cluster.namespace(), await cluster.namespace()];
const since = new Date().toISOString();
const SCOPES = { cluster: { clusters: ['dev', 'gone', 'new'] }, namespace: { namespaces: [mine] } };
const headers = {};
let tidemark: TestTidemark;

const configMap = (name: string, namespace: string) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name, namespace },
});

async function ok(method, path: string, body?: object) {
  const reply = await tidemark.request(method, path, body);
  expect(reply.status, reply.body.message).toBeLessThan(300);
  return reply.body;
}

async function apply(bundle: string, object: object, target: object) {
  const manifests = [{ object, source: 'a' }];
  const { piece, digests } = await ok('POST', `/v1/bundles/${bundle}/pieces`, { manifests });
  const objects = [{ source: 'a', digest: digests[0] }];
  await ok('POST', `/v1/bundles/${bundle}/revisions`, { target, pieces: [piece], objects });
}

beforeAll(async () => {
  tidemark = await startTidemark({ clusters: { dev: cluster }, selection: { include: ['cm'] } });
  for (const [name, scope] of Object.entries(SCOPES)) {
    headers[name] = { authorization: `Bearer ${await tidemark.newToken({ role: 'admin', ...scope })}` };
  }
  await ok('PUT', '/v1/clusters/dev', { labels: { env: 'dev' } });
  await putCluster(tidemark.services, 'prod', { labels: { env: 'prod' } });
  await ok('PUT', '/v1/clusters/gone', {});
  await ok('DELETE', '/v1/clusters/gone');
  await apply('fleet', configMap('fleet', theirs), { selector: 'env!=dev' });
  await apply('moved', configMap('moved', theirs), { selector: 'env=none' });
  await apply('moved', configMap('moved', mine), { clusters: ['dev'] });
  await ok('PUT', '/v1/clusters/dev/stamps/theirs', { ...RULE, namespace: theirs });
  for (const scope of [{ cluster: 'prod' }, { bundle: 'fleet' }]) await ok('PUT', '/v1/pauses', scope);
  await tidemark.idle();
});
afterAll(() => tidemark.stop());

const RULE = { resource: 'cm', selector: 'picks=nothing', everyMs: HOUR };
const TRUST = { issuer: 'https://issuer.invalid', audience: 'a', claims: { sub: 'a' }, role: 'viewer' };
const RECEIVER = { url: 'http://127.0.0.1:9', format: 'json', on: ['drift'] };
const PURGE = { kind: 'cm', field: undefined, dryRun: true };
const plan = (rest: object, namespace?: string) => ({
  target: { clusters: ['dev'] },
  namespace: mine,
  objects: [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'a', namespace, source: 'a' }],
  ...rest,
});
const DEV = '/v1/clusters/dev';

// Each row has a request, its body, and the expected status for an admin of the cluster dev and of one namespace.
const REQUESTS: [string, object | undefined, number, number][] = [
  [`PUT ${DEV}`, { labels: { env: 'prod' } }, 403, 403],
  [`PUT ${DEV}`, { labels: { env: null } }, 403, 403],
  [`PUT ${DEV}`, { labels: { selectedLater: 'yes' } }, 403, 403],
  [`PUT ${DEV}`, { labels: { env: 'dev', absent: null }, mustExist: true }, 200, 403],
  [`PUT ${DEV}`, { access: { type: 'secret', secretId: 'prod' } }, 403, 403],
  [`PUT ${DEV}`, { access: { type: 'none' } }, 403, 403],
  [`PUT ${DEV}`, { retentionMs: 2 * DAY }, 200, 403],
  [`PUT ${DEV}`, { values: { replicas: '2' } }, 200, 403],
  ['PUT /v1/clusters/prod', { values: { replicas: '0' } }, 403, 403],
  [`PUT ${DEV}`, { uid: 'another' }, 409, 403],
  [`PUT ${DEV}`, { redact: { add: ['cm/absent:data.a'] } }, 200, 403],
  ['PUT /v1/clusters/prod', { redact: { add: ['cm/absent:data.a'] } }, 403, 403],
  ['PUT /v1/clusters/gone', {}, 403, 403],
  ['PUT /v1/clusters/new', {}, 403, 403],
  ['PUT /v1/clusters/prod', { retentionMs: DAY }, 403, 403],

  ['GET /v1/stamps?cluster=prod', undefined, 403, 200],
  ['GET /v1/stamps?cluster=absent', undefined, 403, 404],
  [`PUT ${DEV}/stamps/a`, { ...RULE, namespace: mine, bundle: 'moved', ownerKind: 'Job' }, 200, 200],
  [`PUT ${DEV}/stamps/b`, { ...RULE, namespace: theirs }, 200, 403],
  [`PUT ${DEV}/stamps/c`, RULE, 200, 403],
  [`PUT ${DEV}/stamps/theirs`, { ...RULE, namespace: mine }, 200, 403],
  [`DELETE ${DEV}/stamps/c`, undefined, 200, 403],

  ['POST /v1/tokens', { name: 'a', role: 'admin' }, 403, 403],
  ['POST /v1/tokens', { name: 'a', role: 'forwarder', clusters: ['dev'] }, 403, 403],
  ['POST /v1/tokens', { name: 'a', role: 'viewer', namespaces: [mine], expiresInMs: HOUR }, 403, 403],
  ['PUT /v1/trust/a', { ...TRUST, clusters: ['dev'], namespaces: [mine] }, 403, 403],

  ['PUT /v1/receivers/a', { ...RECEIVER, clusters: ['dev'], bundles: ['moved'] }, 403, 403],
  [`POST ${DEV}/purges`, { ...PURGE, name: 'moved', namespace: mine }, 200, 200],
  [`POST ${DEV}/purges`, { ...PURGE, name: 'fleet', namespace: theirs }, 404, 403],
  ['POST /v1/clusters/prod/purges', { ...PURGE, name: 'fleet', namespace: theirs }, 403, 503],

  ['PUT /v1/pauses', { forMs: HOUR, reason: 'all' }, 403, 403],
  ['PUT /v1/pauses', { cluster: 'prod' }, 403, 403],
  ['PUT /v1/pauses', { bundle: 'fleet' }, 403, 403],
  ['PUT /v1/pauses', { bundle: 'fleet', cluster: 'prod' }, 403, 403],
  ['PUT /v1/pauses', { cluster: 'dev' }, 200, 403],
  ['PUT /v1/pauses', { bundle: 'moved' }, 200, 200],
  ['POST /v1/pauses/diffs', { bundle: 'fleet' }, 403, 403],
  ['POST /v1/pauses/diffs', { cluster: 'prod' }, 403, 403],
  ['DELETE /v1/pauses', {}, 403, 403],
  ['DELETE /v1/pauses', { cluster: 'prod' }, 403, 403],
  ['DELETE /v1/pauses', { bundle: 'fleet' }, 403, 403],
  ['DELETE /v1/pauses?all=true', undefined, 403, 403],
  ['DELETE /v1/pauses?cluster=prod', undefined, 403, 403],
  ['DELETE /v1/pauses?bundle=fleet', undefined, 403, 403],
  ['DELETE /v1/pauses?bundle=moved', { bundle: 'fleet' }, 400, 400],

  ['POST /v1/doctor', { timeoutMs: 30_000 }, 200, 200],
  [`POST ${DEV}/doctor`, { timeoutMs: 30_000, broken: ['sync'] }, 200, 200],
  ['POST /v1/clusters/prod/doctor', {}, 403, 200],

  ['GET /v1/bundles?cluster=prod', undefined, 403, 200],
  ['GET /v1/bundles/moved?cluster=prod', undefined, 403, 404],
  ['POST /v1/bundles/a/plans', plan({}), 200, 200],
  ['POST /v1/bundles/a/plans', plan({ target: { clusters: ['dev', 'prod'] } }), 403, 409],
  ['POST /v1/bundles/a/plans', plan({ target: { selector: 'env=dev' } }), 403, 200],
  ['POST /v1/bundles/a/plans', plan({ namespace: theirs }), 200, 403],
  ['POST /v1/bundles/a/plans', plan({}, theirs), 200, 403],
  ['POST /v1/bundles/fleet/plans', plan({}), 403, 403],
  ['POST /v1/bundles/moved/pieces', { base: 1, manifests: [] }, 403, 403],
  ['POST /v1/bundles/moved/revisions', plan({ base: 1, pieces: [], objects: [] }), 403, 403],
  ['POST /v1/bundles/moved/diffs', plan({ base: 1, pieces: [], objects: [] }), 403, 403],
  ['POST /v1/bundles/moved/rollback', { to: 1 }, 403, 403],
  ['POST /v1/bundles/moved/rollback/plans', { to: 1 }, 403, 403],
  ['POST /v1/bundles/moved/rollback/diffs', { to: 1 }, 403, 403],
  ['GET /v1/bundles/moved/manifests?revision=1', undefined, 403, 403],
  ['GET /v1/bundles/moved/manifests?revision=1&cluster=dev', undefined, 404, 403],
  ['GET /v1/bundles/fleet/manifests?cluster=prod', undefined, 403, 403],
  ['DELETE /v1/bundles/fleet', { prune: true }, 403, 403],

  [`GET ${DEV}/changes?since=${since}&namespace=${theirs}`, undefined, 200, 403],
  [`GET ${DEV}/history?kind=cm&name=a&namespace=${theirs}`, undefined, 200, 403],
  [`GET ${DEV}/export?kind=cm&namespace=${theirs}`, undefined, 200, 403],
  [`GET /clusters/dev/api/v1/configmaps?fieldSelector=metadata.namespace%3D${mine}`, undefined, 200, 403],
];

async function stored() {
  const { services } = tidemark;
  const { table } = services;
  const rules = (await listStampRules(table, 'dev')).map(({ value }) => value);
  return [await listClusters(table), await readPauses(services), await listTokens(table), rules];
}

test.each(REQUESTS)('%s with %j', async (request, body, forCluster, forNamespace) => {
  const [method, path] = request.split(' ') as ['GET', string];
  for (const [scope, status] of Object.entries({ namespace: forNamespace, cluster: forCluster })) {
    const before = await stored();
    const reply = await tidemark.request(method, path, body, headers[scope]);
    expect(reply.status, `${scope}: ${reply.body.message}`).toBe(status);
    if (status >= 400) expect(await stored()).toEqual(before);
  }
});

test('the table tries every field that changes a cluster, a stamp rule, a token or a pause', () => {
  const changing = routes.filter(({ path, roles }) => !path.startsWith('/v1/bundles') && !roles.includes('forwarder'));
  for (const { method, path, body } of changing) {
    const pattern = new RegExp(`^${method} ${path.replace(/:\w+/g, '[^/]+')}$`);
    const tried = REQUESTS.filter(([request]) => pattern.test(request)).flatMap(([, sent]) => Object.keys(sent ?? {}));
    expect(tried, `${method} ${path}`).toEqual(expect.arrayContaining(Object.keys(body?.entries ?? {})));
  }
});

test('labels that are set at the same time all hold', async () => {
  const names = ['a', 'b', 'c', 'd', 'e', 'f'];
  await Promise.all([
    ...names.map((name) => ok('PUT', '/v1/clusters/prod', { labels: { [name]: 'yes' } })),
    ok('PUT', '/v1/clusters/prod', { retentionMs: 3 * DAY }),
  ]);
  const { labels, retentionMs } = await ok('PUT', '/v1/clusters/prod', {});
  expect([Object.keys(labels).sort(), retentionMs]).toEqual([[...names, 'env'].sort(), 3 * DAY]);
});

/** Reads every page. The deadline has already passed, so pages also end at changes that the token cannot see. */
async function pagesOf(path: string) {
  const url = new URL(path, 'https://127.0.0.1');
  const pages = [];
  for (;;) {
    const { status, body } = await respond(tidemark.services, {
      method: 'GET',
      segments: url.pathname.split('/').slice(1),
      query: url.searchParams,
      headers: headers['namespace'],
      body: Buffer.alloc(0),
      deadline: 0,
      signal: new AbortController().signal,
    });
    const page = JSON.parse(typeof body === 'string' ? body : (await Array.fromAsync(body)).join(''));
    expect(status, page.message).toBe(200);
    const token = page.continue ?? page.metadata?.continue;
    pages.push({ items: page.items, token });
    if (token === undefined) return pages;
    url.searchParams.set('continue', token);
  }
}

test('no continue token names what is beyond the scope', async () => {
  for (const name of ['a', 'b']) {
    await cluster.ok('POST', `/api/v1/namespaces/${theirs}/configmaps`, configMap(`hidden-${name}`, theirs));
    await cluster.ok('POST', `/api/v1/namespaces/${mine}/configmaps`, configMap(`seen-${name}`, mine));
  }
  await cluster.ok('PATCH', `/api/v1/namespaces/${mine}/configmaps/seen-b`, { data: { a: 'b' } });
  await eventually(async () =>
    expect((await ok('GET', `/clusters/dev/api/v1/namespaces/${mine}/configmaps/seen-b`)).data).toBeDefined(),
  );
  const timeline = await pagesOf(`${DEV}/changes?since=${since}`);
  const names = timeline.flatMap(({ items }) => items.flatMap(({ name }) => name ?? []));
  expect(names.filter((name) => /^(seen|hidden)/.test(name))).toEqual(['seen-a', 'seen-b', 'seen-b']);
  expect(timeline.filter(({ items, token }) => items.length === 0 && token).length).toBeGreaterThanOrEqual(2);
  expect(new Set(timeline.flatMap(({ token }) => token?.length ?? [])).size).toBe(1);

  const others = [
    await pagesOf(`${DEV}/history?kind=cm&name=seen-b&namespace=${mine}`),
    await pagesOf(`/clusters/dev/api/v1/namespaces/${mine}/configmaps?limit=1`),
  ];
  for (const pages of [timeline, ...others]) {
    const parts = pages.flatMap(({ token }) => token?.split(':') ?? []);
    expect(parts).not.toEqual([]);
    expect(parts.map((part) => Buffer.from(part, 'base64url').toString()).join()).not.toMatch(
      RegExp(`hidden|${theirs}`),
    );
  }
});
