import { afterAll, afterEach, beforeAll, beforeEach, expect, test } from 'vitest';
import { requireCluster } from '../../lib/clusters/clusters.ts';
import { HOUR, MINUTE } from '../../lib/common/time.ts';
import { STAMP_ANNOTATION } from '../../lib/kube/annotations.ts';
import { isDue } from '../../lib/stamps/due.ts';
import { Retries } from '../../lib/stamps/retries.ts';
import { stampRuleKey } from '../../lib/stamps/rules.ts';
import { writeStamps } from '../../lib/stamps/stamp.ts';
import { changeDoc } from '../../lib/store/documents.ts';
import { sharedCluster, type TestCluster } from '../support/cluster.ts';
import { eventually } from '../support/eventually.ts';
import { proxyCluster, type ClusterProxy, type ProxiedRequest } from '../support/fault-proxy.ts';
import { startTidemark, type TestTidemark } from '../support/tidemark.ts';

let cluster: TestCluster;
let proxy: ClusterProxy;
let tidemark: TestTidemark;
let namespace: string;

beforeAll(async () => {
  cluster = await sharedCluster();
  proxy = await proxyCluster(cluster);
  tidemark = await startTidemark({ clusters: { c: proxy }, selection: { include: ['cm', 'deploy'] } });
});
beforeEach(async () => {
  namespace = await cluster.namespace();
});
afterEach(async () => {
  proxy.liftAll();
  await tidemark.request('DELETE', '/v1/clusters/c/stamps/rule');
});
afterAll(async () => {
  await tidemark.stop();
  await proxy.stop();
});

const configMaps = () => `/api/v1/namespaces/${namespace}/configmaps`;
const isPatch = (name: string) => (request: ProxiedRequest) =>
  request.method === 'PATCH' && request.path.includes(`/${name}?`);

async function caughtUp(path = configMaps()) {
  const { items } = await cluster.ok('GET', path);
  await eventually(async () => expect((await tidemark.request('GET', `/clusters/c${path}`)).body.items).toEqual(items));
}

async function create(...metadata: object[]) {
  for (const one of metadata) await cluster.ok('POST', configMaps(), { metadata: one });
  await caughtUp();
}

async function setRule(rule: object = {}) {
  const { status, body } = await tidemark.request('PUT', '/v1/clusters/c/stamps/rule', {
    resource: 'cm',
    namespace,
    everyMs: HOUR,
    ...rule,
  });
  expect(status, `${body.message}`).toBe(200);
  await tidemark.idle();
}

async function stamped(path = configMaps()) {
  const { items } = await cluster.ok('GET', path);
  return items.filter(({ metadata }) => metadata.annotations?.[STAMP_ANNOTATION]).map(({ metadata }) => metadata.name);
}

async function applyBundle(name: string) {
  const input = JSON.stringify({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name, namespace } });
  expect((await tidemark.cli(['apply', namespace, '-f', '-', '--wait'], { input })).code).toBe(0);
  await caughtUp();
}

test('picks by label and owner kind together, and passes over a paused object', async () => {
  const ownerReferences = [{ apiVersion: 'example.com/v1', kind: 'Database', name: 'db', uid: 'uid' }];
  const labels = { tier: 'data' };
  await create(
    { name: 'both', labels, ownerReferences },
    { name: 'label-only', labels },
    { name: 'owner-only', ownerReferences },
    { name: 'paused', labels, ownerReferences, annotations: { 'tidemark.dev/paused': 'true' } },
  );
  await setRule({ selector: 'tier in (data)', ownerKind: 'database' });
  expect(await stamped()).toEqual(['both']);
});

test('picks by bundle; the stamp is no drift, and is not written again before it is due', async () => {
  await create({ name: 'loose' });
  await applyBundle('owned');
  await setRule({ bundle: namespace });
  await caughtUp();
  await tidemark.sync();
  expect(await stamped()).toEqual(['owned']);
  expect(proxy.requests.filter(isPatch('owned'))).toHaveLength(1);
  expect((await tidemark.cli(['status', namespace])).code).toBe(0);
});

test("a pause of the cluster stops all stamps, and a bundle's stops its own", async () => {
  await create({ name: 'loose' });
  await applyBundle('held');
  await tidemark.cli(['pause', '--cluster', 'c']);
  await tidemark.cli(['pause', namespace]);
  await setRule();
  expect(await stamped()).toEqual([]);
  expect((await tidemark.cli(['stamp', 'list'])).stdout).toContain('is paused by');
  await tidemark.cli(['resume', '--cluster', 'c']);
  await tidemark.sync();
  expect(await stamped()).toEqual(['loose']);
});

test("one object's failure does not stop the others, and is shown", async () => {
  await create({ name: 'a' }, { name: 'b' }, { name: 'c' });
  proxy.inject(isPatch('b'), { fail: { status: 403, body: { message: 'denied by a webhook' } } });
  await setRule();
  expect(await stamped()).toEqual(['a', 'c']);
  expect((await tidemark.cli(['stamp', 'list'])).stdout).toMatch(/2 stamped, 1 failed .*\/b: .*denied by a webhook/);
});

test('a stamp that keeps failing is tried less and less often, stays shown, and holds up no other', async () => {
  await create({ name: 'refused' });
  const fault = proxy.inject(isPatch('refused'), { fail: { status: 422, body: { message: 'is invalid' } } });
  await setRule();
  const now = Date.now();
  const services = { ...tidemark.services, now: () => now, connect: async () => proxy.client };
  const recorded = await requireCluster(services.table, 'c');
  const lastRun = async () => (await tidemark.request('GET', '/v1/stamps')).body.rules[0].lastRun;
  await create({ name: 'later' });
  for (let i = 0; i < 3; i++) await writeStamps(services, recorded, Infinity);
  expect([fault.hits, await stamped()]).toEqual([1, ['later']]);
  expect(await lastRun()).toMatchObject({ failed: 1, problem: expect.stringContaining('is invalid') });

  await caughtUp();
  await changeDoc(services.table, stampRuleKey('c', 'rule'), (rule) => {
    rule.lastRun.retries[0].at = now;
    return { ...rule };
  });
  await writeStamps(services, recorded, Infinity);
  expect([fault.hits, (await lastRun()).retries[0].attempts]).toEqual([2, 2]);

  await cluster.ok('DELETE', `${configMaps()}/refused`);
  await caughtUp();
  await writeStamps(services, recorded, Infinity);
  expect(await lastRun()).toEqual({ time: now, stamped: 0, failed: 0 });
});

test('an object whose request gets no answer does not keep the next from its stamp', async () => {
  await create({ name: 'hangs' }, { name: 'next' });
  proxy.inject(isPatch('hangs'), { cut: true });
  await setRule();
  await tidemark.sync();
  expect(await stamped()).toEqual(['next']);
});

test.each([1, 1000])('%d objects that always fail are tried a few times an hour, and remembered in bounds', (count) => {
  const targets = Array.from({ length: count }, (_, i) => ({ key: `a/${i}`, uid: `${i}` }));
  let [stored, tries] = [undefined, 0];
  for (let now = 0; now < 2 * HOUR; now += MINUTE) {
    const retries = new Retries(stored);
    for (const target of targets.filter((one) => retries.waiting(one, now) === undefined)) {
      retries.failed(target, 'refused', now);
      tries++;
    }
    stored = retries.toStore(undefined, undefined);
    expect(stored.length).toBeLessThanOrEqual(201);
  }
  expect(tries / count).toBeGreaterThan(8);
  expect(tries / count).toBeLessThan(16);
});

test('a namesake created after the stamp was prepared is not stamped', async () => {
  await create({ name: 'swapped', labels: { pick: 'me' } });
  const swap = async () => {
    await cluster.ok('DELETE', `${configMaps()}/swapped`);
    await cluster.ok('POST', configMaps(), { metadata: { name: 'swapped' } });
  };
  const injected = proxy.inject(isPatch('swapped'), { before: swap }, 1);
  await setRule({ selector: 'pick=me' });
  expect([injected.hits, await stamped()]).toEqual([1, []]);
});

test('a stamp prepared at 3 replicas and sent after a scale to 6 leaves 6', async () => {
  const path = `/apis/apps/v1/namespaces/${namespace}/deployments`;
  const labels = { app: 'web' };
  const template = { metadata: { labels }, spec: { containers: [{ name: 'web', image: 'nginx' }] } };
  await cluster.ok('POST', path, {
    metadata: { name: 'web' },
    spec: { replicas: 3, selector: { matchLabels: labels }, template },
  });
  await caughtUp(path);
  proxy.inject(
    isPatch('web'),
    { before: () => cluster.ok('PATCH', `${path}/web/scale`, { spec: { replicas: 6 } }) },
    1,
  );
  await setRule({ resource: 'deployments.apps' });
  expect([await stamped(path), (await cluster.ok('GET', `${path}/web`)).spec.replicas]).toEqual([['web'], 6]);
});

test.each([
  [['--resource', 'gizmos', '--every', '1h'], 'no recorded resource "gizmos"'],
  [['--resource', 'cm', '--every', 'often'], 'not a duration'],
  [['--resource', 'cm', '--every', '1h', '-l', ''], 'selector: must not be empty'],
  [['--resource', 'cm', '--every', '1h', '-l', 'a in b'], 'expected'],
])('refuses %j', async (flags, why) => {
  expect(await tidemark.cli(['stamp', 'set', 'rule', ...flags])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(why),
  });
});

test("a rule of the schedule's own period is due at every tick", () => {
  const rule = { name: 'rule', cluster: 'c', resource: 'configmaps', everyMs: MINUTE, author: 'test' };
  const object = { metadata: { annotations: { [STAMP_ANNOTATION]: '2026-01-01T00:00:02Z' } } };
  const dueAt = (time: string) => isDue(object, rule, Date.parse(`2026-01-01T${time}Z`));
  expect([dueAt('00:00:30'), dueAt('00:01:00')]).toEqual([false, true]);
});
