import { afterAll, afterEach, beforeAll, expect, test, vi } from 'vitest';
import { sleep } from '../../lib/common/wait.ts';
import type { Bus } from '../../lib/wire/bus.ts';
import { CRDS, installWidgets } from '../api/kube/widgets.ts';
import { startCluster, type PrivateCluster } from '../support/cluster.ts';
import { eventually } from '../support/eventually.ts';
import { proxyCluster, type ClusterProxy, type ProxiedRequest } from '../support/fault-proxy.ts';
import { startTidemark, type TestTidemark, type TidemarkOptions } from '../support/tidemark.ts';

let cluster: PrivateCluster;
let proxy: ClusterProxy;
let tidemark: TestTidemark;
let path: string;

// Events created within a twentieth of their lifetime share an etcd lease, and so are deleted at one version.
beforeAll(async () => {
  cluster = await startCluster({ extraArgs: ['--event-ttl=20s'] });
});
afterAll(() => cluster.stop());
afterEach(async () => {
  vi.restoreAllMocks();
  await tidemark.stop();
  await proxy.stop();
});

/** `prepare` runs before the forwarder starts. */
async function start(prepare?: () => unknown, selection: TidemarkOptions['selection'] = { include: ['configmaps'] }) {
  path = `/api/v1/namespaces/${await cluster.namespace()}/configmaps`;
  proxy = await proxyCluster(cluster);
  await prepare?.();
  tidemark = await startTidemark({ clusters: { c: proxy }, selection });
}

const isWatch = (request: ProxiedRequest) => request.path.includes('watch=true');
const create = async (name: string): Promise<string> =>
  (await cluster.ok('POST', path, { metadata: { name } })).metadata.resourceVersion;
const exactly = (version: string, of = path) => `${of}?resourceVersion=${version}&resourceVersionMatch=Exact`;
const history = (suffix: string) => tidemark.request('GET', `/clusters/c${suffix}`);
const report = async () => (await tidemark.request('GET', '/v1/clusters')).body.clusters[0];
const stopForwarder = () => tidemark.local.forwarders.get('c')!.stop();
const startForwarder = (bus?: Bus) =>
  tidemark.local.forwarders.set('c', tidemark.local.forward('c', proxy.client, bus));

/** Returns a time strictly between everything that has happened and everything that happens next. */
async function instant() {
  await sleep(3);
  const time = new Date().toISOString();
  await sleep(3);
  return time;
}

async function expectRecorded(version: string, of = path) {
  const truth = await cluster.ok('GET', exactly(version, of));
  await eventually(async () => expect((await history(exactly(version, of))).body).toEqual(truth));
  return truth;
}

test('a watch that stays open and silent is given up, and resumed with no gap', async () => {
  await start();
  const silenced = proxy.inject(isWatch, { silent: true }, 1);
  await eventually(() => expect(silenced.hits).toBe(1));
  await expectRecorded(await create('unseen'));
  expect(await report()).toMatchObject({ gapCount: 0, epoch: 1 });
});

test('a time at which the forwarder was disconnected is answered with a warning', async () => {
  await start();
  await expectRecorded(await create('before'));
  await stopForwarder();
  const version = await create('meanwhile');
  const disconnectedAt = await instant();
  startForwarder();
  await expectRecorded(version);

  const then = await history(`/at/${disconnectedAt}${path}`);
  expect(then.body.items.map(({ metadata }) => metadata.name)).toEqual(['before']);
  expect(then.headers['warning']).toContain('the forwarder was away');
  const now = await instant();
  const later = await eventually(async () => {
    const reply = await history(`/at/${now}${path}`);
    expect(reply.body.items).toHaveLength(2);
    return reply;
  });
  expect(later.headers['warning']).toBeUndefined();
});

test('an expired watch leaves a gap, across which a recreated object has two lifetimes', async () => {
  await start();
  const first = await create('phoenix');
  const before = await expectRecorded(first);
  await stopForwarder();
  await cluster.ok('DELETE', `${path}/phoenix`);
  const lost = await create('phoenix');
  const inGap = await instant();
  await cluster.compactEtcd();
  await cluster.restartApiServer();
  // The 410 comes some heartbeats after the watch has been accepted.
  proxy.inject(isWatch, { bodyDelayMs: 3000 }, 1);
  startForwarder();

  await eventually(async () =>
    expect(await report()).toMatchObject({ gapCount: 1, epoch: 1, gaps: [{ resource: 'configmaps' }] }),
  );
  expect((await history(exactly(first))).body).toEqual(before);
  expect((await history(exactly(lost))).status).toBe(410);
  expect((await history(`/at/${inGap}${path}`)).body).toMatchObject({
    code: 410,
    message: expect.stringMatching(/not recorded from .* to /),
  });
  const after = await expectRecorded(await create('later'));
  expect(after.items[1].metadata.uid).not.toBe(before.items[0].metadata.uid);
  expect((await tidemark.cli(['cluster', 'list'])).stdout).toContain('gap in configmaps');
});

test('a baseline whose second page has expired starts again, and the first try is never served', async () => {
  let firstTry = '';
  await start(async () => {
    for (let n = 0; n < 60; n++) firstTry = await create(`item-${n}`);
    const expired = { status: 410, body: { kind: 'Status', code: 410, reason: 'Expired', message: 'too old' } };
    const isSecondPage = (request: ProxiedRequest) => request.path.includes('continue=');
    // The change makes the second try's version differ from the first's.
    proxy.inject((request) => request.path.includes('configmaps?limit='), { delayMs: 0 }, 1);
    proxy.inject((request) => request.path.includes('configmaps?limit='), { before: () => create('between') }, 1);
    proxy.inject(isSecondPage, { fail: expired }, 1);
  });
  expect((await history(exactly(firstTry))).status).toBe(410);
  expect((await history(path)).body.items).toHaveLength(61);
});

test('a baseline that outlasts what the server remembers is followed by every change, even if its watch is cut', async () => {
  const versions: string[] = [];
  await start(async () => {
    await Promise.all(Array.from({ length: 60 }, (_, n) => create(`item-${n}`)));
    const expired = { status: 410, body: { kind: 'Status', code: 410, reason: 'Expired', message: 'too old' } };
    proxy.inject(isWatch, { cut: true }, 1);
    async function slowly({ path: asked }: ProxiedRequest) {
      const token = new URLSearchParams(asked.split('?')[1]).get('continue')!;
      const { rv } = JSON.parse(Buffer.from(token, 'base64url').toString());
      const isFromList = (request: ProxiedRequest) => isWatch(request) && request.path.includes(`Version=${rv}&`);
      versions.push(await create('during'));
      const opened = () => expect(proxy.requests.filter(isFromList).map(({ status }) => status)).toContain(200);
      await eventually(opened, { timeoutMs: 10_000 }).catch(() => undefined);
      versions.push(await create('late'));
      proxy.inject(isFromList, { fail: expired });
    }
    proxy.inject((request) => request.path.includes('continue='), { before: slowly }, 1);
  });
  versions.push(await create('after'));
  await expectRecorded(versions[2]!);
  expect(await report()).toMatchObject({ gapCount: 0 });
  for (const version of versions) await expectRecorded(version);
});

test('Events that expire at one version are all gone from it on, and an idle Events stream still moves on', async () => {
  await start(undefined, { include: ['events', 'configmaps'] });
  const events = path.replace('configmaps', 'events');
  const namespace = path.split('/')[4];
  const made = await Promise.all(
    [1, 2, 3, 4, 5].map((n) =>
      cluster.ok('POST', events, { metadata: { name: `e${n}` }, involvedObject: { namespace, name: 'x' } }),
    ),
  );
  // The first watch to carry the deletions stalls after one of them, and is then cut.
  const split = proxy.inject((request) => isWatch(request) && request.path.includes('/events'), {
    stallAfter: /"DELETED".*\n/,
  });
  const last = Math.max(...made.map(({ metadata }) => Number(metadata.resourceVersion)));
  await eventually(async () => expect((await cluster.ok('GET', events)).items).toEqual([]), { everyMs: 250 });
  split.lift();
  const watched = await cluster.client.send({ path: `${events}?watch=1&timeoutSeconds=1&resourceVersion=${last}` });
  const versions = watched.body
    .toString()
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line).object.metadata.resourceVersion);
  expect(new Set(versions).size).toBeLessThan(5);
  for (const version of new Set(versions)) await expectRecorded(version, events);
  await expectRecorded(await create('elsewhere'), events);
});

test('a resource that is throttled for good, or whose watches end at once, is named and holds up nothing', async () => {
  await start(undefined, { include: ['configmaps', 'secrets'] });
  await stopForwarder();
  proxy.inject((request) => isWatch(request) && request.path.includes('/secrets'), { fail: { status: 200 } });
  proxy.inject(isWatch, { fail: { status: 429, body: { message: 'storage is initializing' } } });
  const sent: string[] = [];
  startForwarder({ send: (entry) => (sent.push(entry.DetailType), tidemark.local.runtime.bus.send(entry)) });
  const empty = { resource: 'secrets', reason: expect.stringContaining('with no event') };
  await eventually(async () => expect((await report()).unrecorded).toContainEqual(empty), { timeoutMs: 20_000 });
  await tidemark.local.ready();
  expect(sent).not.toContain('baseline');
  expect((await report()).unrecorded).toContainEqual({
    resource: 'configmaps',
    reason: expect.stringContaining('429'),
  });
});

test('what is lost in transit is sent again from the watermark', async () => {
  await start();
  await stopForwarder();
  let dropped = 0;
  startForwarder({
    send: async (entry) =>
      entry.DetailType === 'batch' && dropped++ === 0 ? undefined : tidemark.local.runtime.bus.send(entry),
  });
  const lost = await create('lost');
  await eventually(() => expect(dropped).toBe(1));
  const next = await create('next');
  await expectRecorded(lost);
  await expectRecorded(next);
  expect(tidemark.log.lines.map(({ message }) => message)).toContainEqual(expect.stringContaining('has not arrived'));
  expect(JSON.stringify(tidemark.log.lines)).not.toMatch(/\bbus\b/);
  expect(await report()).toMatchObject({ gapCount: 0 });
});

test('heartbeats, batches and discovery go on when the clock steps back', async () => {
  await start();
  await stopForwarder();
  const sent: string[] = [];
  // The failing group makes the forwarder retry discovery after a backoff, which must survive the clock's step.
  const down = proxy.inject(({ path: asked }) => asked === '/apis/batch/v1', { fail: { status: 503 } });
  startForwarder({ send: (entry) => (sent.push(entry.DetailType), tidemark.local.runtime.bus.send(entry)) });
  await expectRecorded(await create('before'));

  const { now } = Date;
  vi.spyOn(Date, 'now').mockImplementation(() => now() - 600_000);
  const [count, hits] = [sent.length, down.hits];
  await create('after');
  await eventually(
    () => {
      expect(sent.slice(count).filter((type) => type === 'heartbeat').length).toBeGreaterThan(1);
      expect(sent.slice(count)).toContain('batch');
      expect(down.hits).toBeGreaterThan(hits);
    },
    { timeoutMs: 20_000 },
  );
});

test('two forwarders at once, one on a failing bus, make one right history', async () => {
  await start();
  let calls = 0;
  const second = tidemark.local.forward('c', cluster.client, {
    async send(entry) {
      if (++calls % 3 === 0) throw new Error('throttled');
      await tidemark.local.runtime.bus.send(entry);
    },
  });
  await eventually(() => expect(second.session?.ready).toBe(true));
  const versions: string[] = [];
  for (let n = 0; n < 30; n++) {
    versions.push(await create(`item-${n}`));
    if (n === 20) await stopForwarder();
  }
  for (const version of versions) await expectRecorded(version);
  await second.stop();
  expect(await report()).toMatchObject({ gapCount: 0, epoch: 1 });
});

test('a forbidden resource, a failing group and an excluded resource are named, and the rest is recorded', async () => {
  const selection = { exclude: ['apps/*', 'secrets'] };
  await start(async () => {
    await Promise.all([installWidgets(cluster, 'Gadget'), installWidgets(cluster, 'Gizmo')]);
    proxy.inject(({ path: asked }) => asked.startsWith(`${CRDS}/`), { fail: { status: 403 } });
    proxy.inject(({ path: asked }) => asked.startsWith('/api/v1/pods'), {
      fail: { status: 403, body: { message: 'pods is forbidden' } },
    });
    proxy.inject(({ path: asked }) => asked === '/apis/batch/v1', { fail: { status: 503, body: 'down' } });
  }, selection);
  await expectRecorded(await create('fine'));
  const reasons = Object.fromEntries((await report()).unrecorded.map(({ resource, reason }) => [resource, reason]));
  expect(reasons).toMatchObject({
    pods: expect.stringContaining('forbidden'),
    'batch/*': expect.stringContaining('discovery failed'),
    secrets: 'excluded by a flag',
    'apps/deployments': 'excluded by a flag',
  });
  expect((await tidemark.cli(['status'])).stdout).toContain('pods is forbidden');
  expect(proxy.requests.filter(({ path: asked }) => /secrets|leases/.test(asked))).toEqual([]);
  expect(tidemark.log.lines.filter(({ message }) => message.includes('may not get CRDs'))).toMatchObject([
    { level: 'warn', resource: expect.stringMatching(/^example.com/) },
  ]);
  await Promise.all(['gadgets', 'gizmos'].map((name) => cluster.ok('DELETE', `${CRDS}/${name}.example.com`)));
});

test('a group whose discovery failed once is recorded well before the next regular discovery', async () => {
  await start();
  await stopForwarder();
  const cut = proxy.inject(({ path: asked }) => asked === '/api/v1', { cut: true }, 1);
  startForwarder();
  const version = await create('soon');
  await eventually(async () => expect((await history(exactly(version))).status).toBe(200), { timeoutMs: 45_000 });
  expect(cut.hits).toBe(1);
});

test('a restored etcd, a rebuilt cluster and a reset each open an epoch, and the old history stays', async () => {
  await start();
  const saved = await cluster.saveEtcd();
  for (let n = 0; n < 40; n++) await create(`undone-${n}`);
  await expectRecorded(await create('last'));
  const then = await instant();
  const before = await eventually(async () => {
    const { body } = await history(`/at/${then}${path}`);
    expect(body.items).toHaveLength(41);
    return body;
  });
  const recording = (epoch: number) =>
    eventually(async () => expect(await report()).toMatchObject({ epoch, resources: 1 }));

  await cluster.restoreEtcd(saved);
  await recording(2);
  expect((await expectRecorded(await create('restored'))).items).toHaveLength(1);
  await cluster.restoreEtcd();
  await recording(3);
  expect((await tidemark.cli(['cluster', 'reset', 'c'])).code).toBe(0);
  await recording(4);
  expect((await history(`/at/${then}${path}`)).body).toEqual(before);
});

test('a resource that is stored in a separate etcd opens no epoch', async () => {
  await start();
  const behind = (body: string) => body.replace(/"resourceVersion":"\d+"/, '"resourceVersion":"1"');
  const asked = proxy.inject((request) => request.path.includes('kube-system'), { rewrite: behind });
  proxy.cutAll();
  await expectRecorded(await create('ahead'));
  await eventually(() => expect(asked.hits).toBeGreaterThan(0));
  await expectRecorded(await create('still'));
  expect(await report()).toMatchObject({ epoch: 1 });
});

test('an API whose every list has version 1 is named as unrecordable, and opens no epoch', async () => {
  const widget = (plural: string, kind: string) =>
    cluster.ok('POST', `/apis/example.com/v1/namespaces/default/${plural}`, {
      apiVersion: 'example.com/v1',
      kind,
      metadata: { name: 'a' },
    });
  const isList = ({ path: asked }: ProxiedRequest) => /^\/apis\/example.com\/v1\/\w+\?(?!watch)/.test(asked);
  function atVersion1(body: string) {
    const list = JSON.parse(body);
    return JSON.stringify({ ...list, metadata: { ...list.metadata, resourceVersion: '1' } });
  }
  // Reports have such lists from the start, and Widgets once they are recorded.
  await start(
    async () => {
      await Promise.all([installWidgets(cluster, 'Report'), installWidgets(cluster)]);
      await Promise.all([widget('reports', 'Report'), widget('widgets', 'Widget')]);
      proxy.inject((request) => isList(request) && request.path.includes('reports'), { rewrite: atVersion1 });
    },
    { include: ['configmaps', 'example.com/*'] },
  );
  proxy.inject(isList, { rewrite: atVersion1 });
  proxy.cutAll();
  const reason = expect.stringContaining('resourceVersions cannot be relied on');
  await eventually(
    async () => {
      const { epoch, unrecorded } = await report();
      expect(epoch).toBe(1);
      for (const name of ['reports', 'widgets'])
        expect(unrecorded).toContainEqual({ resource: `example.com/${name}`, reason });
    },
    { timeoutMs: 20_000 },
  );
  await expectRecorded(await create('fine'));
  expect((await history('/apis/example.com/v1/reports')).status).toBe(503);
  await Promise.all(['reports', 'widgets'].map((name) => cluster.ok('DELETE', `${CRDS}/${name}.example.com`)));
});

test('what the server edits on a list and not on a watch is recorded as it is listed', async () => {
  await start(undefined, { include: ['services', 'persistentvolumeclaims'] });
  const namespace = path.split('/')[4];
  const [services, claims] = [
    path.replace('configmaps', 'services'),
    path.replace('configmaps', 'persistentvolumeclaims'),
  ];
  const ports = [{ port: 80 }];
  await cluster.ok('POST', services, { metadata: { name: 'moved' }, spec: { ports } });
  await cluster.ok('PATCH', `${services}/moved`, { spec: { type: 'ExternalName', externalName: 'example.com' } });

  const store = (prefix: string, kind: string, name: string, spec: object) =>
    cluster.putInEtcd(`${prefix}/${namespace}/${name}`, {
      apiVersion: 'v1',
      kind,
      metadata: { name, namespace },
      spec,
    });
  await store('services/specs', 'Service', 'old', { ports, clusterIP: '10.0.0.77' });
  const lastService = await store('services/specs', 'Service', 'old-6', { ports, clusterIP: 'fd00::7' });
  const source = { kind: 'PersistentVolumeClaim', name: 'origin' };
  const claim = (name: string, spec: object) => store('persistentvolumeclaims', 'PersistentVolumeClaim', name, spec);
  await claim('source', { dataSource: source });
  await claim('ref', { dataSourceRef: source });
  const lastClaim = await claim('far', { dataSourceRef: { ...source, namespace: 'other' } });

  for (const [of, version] of [
    [services, lastService],
    [claims, lastClaim],
  ] as const) {
    const { items } = await cluster.ok('GET', exactly(version, of));
    expect(items).toHaveLength(3);
    await eventually(async () => expect((await history(exactly(version, of))).status).toBe(200));
    expect.soft((await history(exactly(version, of))).body.items).toEqual(items);
  }
});

test('verify finds an object that history has wrong', async () => {
  await start(async () => {
    await create('misread');
    proxy.inject(({ path: asked }) => asked.includes('configmaps?') && !asked.includes('esourceVersion='), {
      rewrite: (body) => body.replace('"name":"misread",', '"name":"misread","generateName":"x",'),
    });
  });
  proxy.liftAll();
  const { code, stdout } = await tidemark.cli(['verify']);
  expect({ code, stdout }).toEqual({ code: 1, stdout: expect.stringContaining('misread') });
});
