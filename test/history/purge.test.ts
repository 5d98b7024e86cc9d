// A purge against a model of the stream. test/e2e/purge.test.ts has the routes and the command, on a real cluster.
import { globSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, beforeEach, describe, expect, test } from 'vitest';
import { revisionKey } from '../../lib/bundles/bundles.ts';
import { requireCluster } from '../../lib/clusters/clusters.ts';
import { DAY } from '../../lib/common/time.ts';
import { boundedLine } from '../../lib/health/reasons.ts';
import { compactStream } from '../../lib/history/maintain/compact.ts';
import { checkAfterWriting, eraseStream } from '../../lib/history/maintain/erase.ts';
import { openEpoch } from '../../lib/history/model/epochs.ts';
import { addPurge, needsErasing } from '../../lib/history/model/purges.ts';
import { requireView } from '../../lib/history/read/read.ts';
import { CopySearch } from '../../lib/service/purge/copy-search.ts';
import { scrubOwnRecords } from '../../lib/service/purge/own-records.ts';
import { toItem } from '../../lib/store/documents.ts';
import type { Table } from '../../lib/store/table.ts';
import { compact, queueDueCompactions } from '../../lib/workers/compact.ts';
import { seeded } from '../support/random.ts';
import { changed, startStore, type TestStore } from '../support/store.ts';
import { placesHolding } from '../support/stored-bytes.ts';
import { entriesOf, newWorld, timeOf, type World } from './world.ts';

const [CANARY, OTHER] = ['canary-6f1d0c', 'other-93b7aa'];
const [LEAK, NEIGHBOUR] = ['shop/leak', 'shop/neighbour'];
const PURGES = '/v1/clusters/c/purges';

let store: TestStore;
beforeEach(async () => void (store = await startStore()));
afterEach(() => store.stop());

const holding = (text: string) => placesHolding(text, { ...store, client: store.client() });
const kindsOf = (places: string[]) => [...new Set(places.map((place) => /^\w+/.exec(place)![0]))].sort();
const noise = (seed: number, bytes: number) => seeded(seed).bytes(bytes).toString('base64');
const snapshot = async (world: World, table = world.services.table) =>
  compactStream(table, await world.stream(), { force: true, hasTime: () => true });

async function purge(world: World, name = 'leak', more = {}) {
  const body = { kind: 'cm', namespace: 'shop', name, field: 'data.data', ...more };
  const reply = await world.call('POST', PURGES, { body });
  expect(reply.status, reply.body.message).toBe(200);
  return reply.body;
}

/** One sync period, to the end of its compactions. */
async function tick({ services }: World) {
  await queueDueCompactions(services, await requireCluster(services.table, 'c'), 'tick');
  for (const { body } of services.queued.compact.splice(0)) await compact(services, body as never, Infinity);
}

/** Reads each version, and compares it with the truth in which the values of `hidden` are hidden up to a version. */
async function expectReads(world: World, table: Table, versions: number[], hidden: Record<string, number>) {
  const stream = await world.stream(table);
  for (const at of versions) {
    const read = await entriesOf(await requireView(table, stream, `${at}`));
    const expected = world.truth.at(at).map(({ key, version, body }) => {
      const isHidden = Number(version) <= (hidden[key] ?? 0);
      return isHidden ? body.toString().replace(/"data":"[^"]*"/, '"data":"redacted:hidden"') : body.toString();
    });
    // A failure would print megabytes.
    const wrong = read.filter(({ body }, i) => body.toString() !== expected[i]).map(({ key }) => key);
    expect([read.length, wrong], `at ${at}`).toEqual([expected.length, []]);
  }
}

const VERSIONS = [400, 401, 402, 403, 404, 405, 406, 407];

/** The canary is in a baseline's page, every kind of batch, packs of several pages, and what nothing points to. */
async function leaked({ small = false } = {}) {
  const world = await newWorld(store.table(), 'c', 10 * DAY);
  const { truth, batch } = world;
  for (let n = 1; n <= 390; n++) truth.write(n, `${n % 2 ? 'a' : 'z'}/${n}`, noise(n, 30));
  truth.write(398, NEIGHBOUR, OTHER);
  truth.write(399, LEAK, CANARY);
  await world.deliver(await world.baseline(400));
  truth.write(401, LEAK, `${CANARY} inline`);
  truth.write(402, 'a/1', 'changed');
  await world.deliver(await batch(400, 401), await batch(400, 402));
  await snapshot(world);
  truth.write(403, LEAK, `${CANARY} in the bucket`);
  truth.write(404, 'z/big', noise(1, 9000));
  await world.deliver(await batch(402, 404));
  await snapshot(world);
  truth.write(405, LEAK, `${CANARY} in parts`);
  truth.write(406, 'z/huge', noise(2, small ? 10 : 200_000));
  await world.deliver(await batch(404, 406));
  truth.write(407, 'a/3', 'changed');
  await world.deliver(await batch(406, 407));
  return world;
}

describe('a purge', () => {
  test('hides at once from a warm cache, and the next compaction erases every stored copy', async () => {
    const world = await leaked();
    // A batch that lacks its last part, a pack that no snapshot lists, and a temporary file.
    await world.deliver((await world.batch(403, 406)).filter(({ Detail }) => JSON.parse(Detail).n !== 1));
    const pack = (await holding(CANARY)).find((place) => place.startsWith('packs'))!;
    const bytes = readFileSync(join(store.bucketPath, pack));
    for (const name of [pack.replace(/\d{3}-/, '399-'), `${pack}-0a1b2c`])
      writeFileSync(join(store.bucketPath, name), bytes);
    expect(kindsOf(await holding(CANARY))).toEqual(['batches', 'blob', 'log', 'packs']);
    const warm = store.table();
    await expectReads(world, warm, VERSIONS, {});
    // This one knows where the log and the snapshot are, and has read neither.
    const cold = store.table();
    const opened = await requireView(cold, await world.stream(cold), '407');

    expect(await purge(world)).toMatchObject({
      versions: 4,
      upTo: '407',
      purge: { state: 'Erasing', by: expect.stringContaining('root') },
    });
    await expectReads(world, warm, VERSIONS, { [LEAK]: 407 });
    expect(world.services.queued.compact.at(-1)?.body).toEqual({ type: 'stream', ...world.id });
    await world.compact();

    expect(await holding(CANARY)).toEqual([]);
    expect((await world.call('GET', PURGES)).body.purges).toMatchObject([{ name: 'leak', state: 'Erased' }]);
    for (const table of [warm, store.table()]) await expectReads(world, table, VERSIONS, { [LEAK]: 407 });
    expect(await entriesOf(opened)).toHaveLength(world.truth.at(407).length);
  });

  test('of a neighbour erases the replacements too, and retention spares those that are still needed', async () => {
    const world = await leaked({ small: true });
    await purge(world);
    await world.compact();
    expect((await holding(OTHER)).join()).toContain('#erased');
    await purge(world, 'neighbour');
    await world.compact();
    expect([await holding(CANARY), await holding(OTHER)]).toEqual([[], []]);
    await expectReads(world, store.table(), VERSIONS, { [LEAK]: 407, [NEIGHBOUR]: 407 });

    const replacements = async () => (await holding('"name":"neighbour"')).filter((one) => one.includes('#erased'));
    const before = await replacements();
    for (const days of [11, 12, 13, 14]) {
      world.services.clock.now = timeOf(407) + days * DAY;
      await world.compact();
    }
    expect((await world.stream()).sweptTo).toBe('407');
    expect((await replacements()).length).toBeLessThan(before.length);
    await expectReads(world, store.table(), [407], { [LEAK]: 407, [NEIGHBOUR]: 407 });
  });

  test('leaves a page readable that a later snapshot shares, after the snapshot that wrote it has expired', async () => {
    const world = await newWorld(store.table(), 'c', 10 * DAY);
    for (let n = 1; n <= 500; n++) world.truth.write(n, `z/${n}`, 'x');
    world.truth.write(501, LEAK, CANARY);
    await world.deliver(await world.baseline(501));
    await purge(world);
    world.truth.write(502, 'z/99', 'changed');
    await world.deliver(await world.batch(501, 502));
    for (const days of [0, 11, 12, 13]) {
      world.services.clock.now = timeOf(502) + days * DAY;
      await world.compact();
    }
    expect((await world.stream()).sweptTo).toBe('502');
    await expectReads(world, store.table(), [502], { [LEAK]: 501 });
  });

  test('shows a later version, and neither a second LIST, a new epoch nor the deletion brings an old one back', async () => {
    const world = await leaked({ small: true });
    const { truth, services } = world;
    await purge(world, 'neighbour');
    expect((await purge(world)).unreached).toMatchObject({ live: true });
    await world.compact();

    truth.write(420, NEIGHBOUR, 'a new value');
    const listed = await world.baseline(430);
    await world.deliver(listed);
    await expectReads(world, services.table, [430], { [LEAK]: 407 });
    const deletion = {
      ...truth.changes.findLast(({ key }) => key === LEAK)!,
      type: 'DELETED' as const,
      version: '431',
    };
    await world.deliver(await world.batch(430, 431, [deletion]));
    await openEpoch(services.table, 1, { cluster: 'c', uid: 'uid', reason: 'reset', startedAt: timeOf(440) });
    await world.deliver(listed.map((entry) => ({ ...entry, Detail: entry.Detail.replace('"epoch":1', '"epoch":2') })));
    const read = async (name: string) =>
      (await world.call('GET', `/clusters/c/api/v1/namespaces/shop/configmaps/${name}`)).body.data.data;
    expect([await read('leak'), await read('neighbour')]).toEqual(['redacted:hidden', 'a new value']);

    for (const { body } of services.queued.compact.splice(0)) await compact(services, body as never, Infinity);
    expect(await holding(CANARY)).toEqual([]);
  });

  test('erases what arrives late or twice, and covers a batch that waited beyond a hole', async () => {
    const world = await leaked();
    const { truth, batch, services } = world;
    truth.write(408, LEAK, `${CANARY} late`);
    truth.write(409, 'z/late', noise(3, 200_000));
    truth.write(410, LEAK, `${CANARY} early`);
    const late = await batch(407, 409);
    await world.deliver(await batch(409, 410), late.slice(0, 1));
    expect((await purge(world)).upTo).toBe('410');
    await world.compact();
    expect(await holding(CANARY)).toEqual([]);

    await world.deliver(late, await world.baseline(400), await batch(402, 404), await batch(404, 406));
    await expectReads(world, services.table, [408, 410], { [LEAK]: 410 });
    expect(await holding(CANARY)).not.toEqual([]);
    expect((await world.call('GET', PURGES)).body.purges[0].state).toBe('Erasing');
    services.queued.compact.length = 0;
    await queueDueCompactions(services, await requireCluster(services.table, 'c'), 'tick');
    expect(services.queued.compact).toHaveLength(1);
    await world.compact();
    expect(await holding(CANARY)).toEqual([]);
    await expectReads(world, store.table(), [400, 404, 406, 408, 410], { [LEAK]: 410 });
  });

  test("is refused to an operator, outside a token's namespace, and for what history does not hold", async () => {
    const world = await newWorld(store.table(), 'c');
    world.truth.write(1, LEAK, CANARY);
    await world.deliver(await world.baseline(1));
    const refusal = async (more: object, as = {}) => {
      const body = { kind: 'cm', namespace: 'shop', name: 'leak', ...more };
      const reply = await world.call('POST', PURGES, { body, ...as });
      return `${reply.status} ${reply.body.message}`;
    };
    expect(await refusal({}, { role: 'operator' })).toMatch(/^403/);
    expect(await refusal({}, { namespaces: ['other'] })).toMatch(/^403/);
    expect(await refusal({ name: 'absent' })).toBe('404 history holds no ConfigMap shop/absent');
    expect(await refusal({ namespace: undefined })).toMatch(/^404 .* default\/leak. For another namespace, pass -n/);
    expect(await refusal({ kind: 'absent' })).toMatch(/^404 no resource/);
    expect(await refusal({ field: 'data.absent' })).toMatch(/^404 no recorded version .* has a value at data.absent/);
    expect(await refusal({ field: 'metadata.name' })).toMatch(/^400 .* never hides/);
    expect(await refusal({ field: '/data' })).toMatch(/^400 .* JSON Pointer/);
    expect(await purge(world, 'leak', { dryRun: true })).not.toHaveProperty('purge');
    expect((await world.call('GET', PURGES)).body.purges).toEqual([]);
    await expectReads(world, store.table(), [1], {});

    expect(await refusal({}, { namespaces: ['shop'] })).toMatch(/^200/);
    expect(await refusal({ field: 'data.data' })).toMatch(/^200/);
    expect((await world.call('GET', PURGES, { role: 'viewer', namespaces: ['shop'] })).body.purges).toHaveLength(2);
    expect((await world.call('GET', PURGES, { role: 'viewer', namespaces: ['other'] })).body.purges).toEqual([]);
  });
});

describe('a purge of one field among others', () => {
  const URL = `postgres://u:${CANARY}@db`;
  const FIELD = { field: 'data.password' };

  /** Records the next versions of the object. The first of all is a baseline. */
  async function record(world: World, ...versions: { data: object; metadata?: object; type?: 'DELETED' }[]) {
    for (const { type, ...object } of versions) {
      const version = world.truth.changes.length + 1;
      world.truth.write(version, LEAK, '');
      const metadata = { name: 'leak', namespace: 'shop', uid: 'u', resourceVersion: `${version}`, ...object.metadata };
      const body = Buffer.from(JSON.stringify({ ...object, metadata }));
      Object.assign(world.truth.changes.at(-1)!, { body }, type && { type });
      await world.deliver(await (version === 1 ? world.baseline(1) : world.batch(version - 1, version)));
    }
  }
  async function worldWith(...versions: Parameters<typeof record>[1][]) {
    const world = await newWorld(store.table(), 'c');
    await record(world, ...versions);
    return world;
  }
  const bodyAt = async (world: World, at: number) =>
    (await (await requireView(world.services.table, await world.stream(), `${at}`)).get(LEAK))!.body.toString();

  test('hides copies in versions that lack the field or have another value, and nothing else', async () => {
    const annotations = { 'kubectl.kubernetes.io/last-applied-configuration': JSON.stringify({ data: { url: URL } }) };
    const world = await worldWith(
      { data: { url: 'before' } },
      { data: { url: URL, args: ['a', btoa(CANARY)] } },
      { data: { url: URL, password: CANARY } },
      { data: { url: URL, password: OTHER } },
      { data: { url: 'after' }, metadata: { labels: { 'a.b/c': CANARY } } },
      { data: { a: 'b' }, metadata: { annotations } },
      { data: { url: 'last' } },
    );
    const reply = await purge(world, 'leak', FIELD);
    const bodies = await Promise.all([1, 2, 3, 4, 5, 6, 7].map((at) => bodyAt(world, at)));
    const hidden = 'redacted:hidden';
    expect(bodies.map((body) => JSON.parse(body).data)).toEqual([
      { url: 'before' },
      { url: hidden, args: ['a', hidden] },
      { url: hidden, password: hidden },
      { url: hidden, password: hidden },
      { url: 'after' },
      { a: 'b' },
      { url: 'last' },
    ]);
    expect(bodies.join()).not.toContain(CANARY);
    expect(reply).toMatchObject({ versions: 5, unreached: { live: false } });
    await world.compact();
    expect(await holding(CANARY)).toEqual([]);
  });

  test('says that the live object has a copy, and hides it at a repeat and in the deletion', async () => {
    const world = await worldWith({ data: { url: URL, password: CANARY } }, { data: { url: URL } });
    for (const next of [{ data: { url: URL, a: 'b' } }, { data: { url: URL }, type: 'DELETED' as const }]) {
      const { unreached } = await purge(world, 'leak', FIELD);
      expect(unreached.live).toBe(true);
      expect(unreached.notes[0]).toMatch(/the live object .* copy .*data\.url/);
      await record(world, next);
    }
    await world.compact();
    expect(await holding(CANARY)).toEqual([]);
  });

  test('refuses a path that spells out a value which it would hide, since the path is kept', async () => {
    const world = await worldWith({ data: { set: [CANARY], users: [{ name: 'ann', token: CANARY }] } });
    for (const field of [`data.set["${CANARY}"]`, `data.users[token=${CANARY}]`, `data.users[token=${CANARY}].token`]) {
      const body = { kind: 'cm', namespace: 'shop', name: 'leak', field };
      const reply = await world.call('POST', PURGES, { body });
      expect([reply.status, reply.body.message]).toEqual([400, expect.stringContaining('by its position')]);
    }
    await purge(world, 'leak', { field: 'data.users[name=ann]' });
    await world.compact();
    expect(await holding(CANARY)).toEqual([]);
  });

  test("takes a long message out of a rollout's evidence, which holds only its start", async () => {
    const { services } = await newWorld(store.table(), 'c');
    const message = `exec failed:\n  ${URL}\n${'more '.repeat(100)}`;
    const failure = { evidence: { changes: [], events: [{ message: boundedLine(message) }] } };
    const failed = { bundle: 'b', number: 1, rollout: { failure, writes: 1 } } as never;
    await services.table.put(toItem(revisionKey('b', 1), failed));
    const object = { apiVersion: 'v1', kind: 'Event', namespace: 'shop', name: 'e' };
    const cluster = await requireCluster(services.table, 'c');
    await scrubOwnRecords(services, { cluster, object, values: [message], failed: [failed] });
    expect(await holding(CANARY)).toEqual([]);
  });

  test('knows that a copy lasts, though an earlier epoch has higher versions', () => {
    const search = new CopySearch('configmaps', [[{ key: 'data' }, { key: 'password' }]], [CANARY], []);
    search.add('20', { data: { password: CANARY, url: URL } });
    search.add('5000', { data: {} });
    expect(search.copies()).toEqual([{ at: ['data', 'url'], after: undefined, before: undefined }]);
  });

  test('lets a later version be nested too deeply to parse', async () => {
    const world = await worldWith({ data: { password: CANARY } });
    await purge(world, 'leak', FIELD);
    const deep = JSON.parse(`${'{"a":'.repeat(300)}1${'}'.repeat(300)}`);
    await record(world, { data: deep, metadata: { managedFields: [{ fieldsV1: deep }] } });
    await world.compact();
    expect(JSON.parse(await bodyAt(world, 2)).data).toEqual(deep);
    const { unreached } = await purge(world, 'leak', { ...FIELD, dryRun: true });
    expect(unreached.notes.join()).toContain('not every copy');
  });

  test('is finished by sync and compact if the request broke off', async () => {
    const world = await worldWith({ data: { password: CANARY } });
    const { services } = world;
    await tick(world);
    const stored = { kind: 'ConfigMap', key: LEAK, by: 'root', at: 0, epoch: 1, upTo: '1', uids: [], ...FIELD };
    for (const resource of ['apps/deployments', 'configmaps', 'pods', 'pods'])
      await addPurge(services.table, 'c', { ...stored, resource });
    await tick(world);
    expect(await holding(CANARY)).toEqual([]);
    await queueDueCompactions(services, await requireCluster(services.table, 'c'), 'tick');
    expect(services.queued.compact).toEqual([]);
  });

  test('is stored again only if there is more to hide, and a namespace has a limit of its own', async () => {
    const world = await worldWith({ data: { password: CANARY } });
    const numberOf = async () => (await purge(world, 'leak', FIELD)).purge.number;
    expect([await numberOf(), await numberOf()]).toEqual([1, 1]);
    await record(world, { data: { a: 'b' } });
    expect(await numberOf()).toBe(1);
    await record(world, { data: { password: OTHER } });
    expect(await numberOf()).toBe(2);

    const { table } = world.services;
    const old = { resource: 'configmaps', kind: 'ConfigMap', by: 'root', at: 0, epoch: 1, upTo: '1', uids: [] };
    for (let number = 3; number <= 250; number++) {
      const sk = `configmaps#${String(number).padStart(6, '0')}`;
      await table.put(toItem({ pk: 'purges#c', sk }, { ...old, key: 'shop/other', number }));
    }
    const refused = await world.call('POST', PURGES, { body: { kind: 'cm', namespace: 'shop', name: 'leak' } });
    expect([refused.status, refused.body.message]).toEqual([409, expect.stringContaining('namespace shop')]);
    expect((await addPurge(table, 'c', { ...old, key: 'bank/a' })).number).toBe(251);
  });
});

describe('erasing', () => {
  /** A worker that dies at its `n`th write. From then on every write fails. */
  function dyingAt(n: number) {
    let writes = 0;
    const step = () => {
      if (++writes >= n) throw new Error('crashed');
    };
    const bucket = changed(store.bucket, { deleteMany: async (keys) => (step(), store.bucket.deleteMany(keys)) });
    const table = store.table(undefined, bucket);
    for (const method of ['put', 'update', 'deleteMany'] as const) {
      const real = table[method].bind(table) as (...args: unknown[]) => never;
      table[method] = (async (...args: unknown[]) => {
        if (!(Array.isArray(args[0]) && args[0].length === 0)) step();
        return real(...args);
      }) as never;
    }
    return table;
  }

  test('survives a crash after each write, and every read is right meanwhile', async () => {
    const world = await leaked();
    await purge(world);
    let crashes = 0;
    // A step is repeated from its start, so the allowance grows until some step is passed.
    for (let writes = 2; needsErasing(await world.stream()); crashes++) {
      const before = (await holding(CANARY)).length;
      await eraseStream(dyingAt(writes), await world.stream(), () => true).catch((error) =>
        expect(error.message).toBe('crashed'),
      );
      writes = (await holding(CANARY)).length < before ? 2 : writes + 1;
      await expectReads(world, store.table(), [400, 402, 404, 407], { [LEAK]: 407 });
    }
    expect(crashes).toBeGreaterThan(8);
    expect(await holding(CANARY)).toEqual([]);
  });

  test('goes on from where its time ran out, beside a second worker', async () => {
    const world = await leaked();
    await purge(world);
    let rounds = 0;
    for (let head; needsErasing((head = await world.stream())); rounds++) {
      expect((await world.call('GET', PURGES)).body.purges[0].state).toBe('Erasing');
      await Promise.all([store.table(), store.table()].map((table) => eraseStream(table, head, () => false)));
    }
    expect(rounds).toBeGreaterThan(3);
    expect(await holding(CANARY)).toEqual([]);
    await expectReads(world, store.table(), VERSIONS, { [LEAK]: 407 });
  });

  test('is asked for again by a compaction that began before the purge, and ended after its pass', async () => {
    const world = await leaked({ small: true });
    const early = await world.stream();
    let meanwhile: Promise<void> | undefined;
    const slow = changed(store.bucket, {
      async put(key, bytes) {
        await (meanwhile ??= purge(world).then(async () =>
          eraseStream(store.table(), await world.stream(), () => true),
        ));
        await store.bucket.put(key, bytes);
      },
    });
    await compactStream(store.table(undefined, slow), early, { force: true, hasTime: () => true });
    expect(kindsOf(await holding(CANARY))).toEqual(['packs']);
    await expectReads(world, store.table(), [407], { [LEAK]: 407 });
    await checkAfterWriting(store.table(), early);
    await world.compact();
    expect(await holding(CANARY)).toEqual([]);
    await expectReads(world, store.table(), VERSIONS, { [LEAK]: 407 });
  });

  const stateIn = async (world: World) => (await world.call('GET', PURGES)).body.purges[0].state;
  const rebuild = ({ services }: World) =>
    openEpoch(services.table, 1, { cluster: 'c', uid: 'uid', reason: 'reset', startedAt: timeOf(440) });

  test('is queued again for an epoch that has expired, and is not yet discarded', async () => {
    const world = await leaked({ small: true });
    await purge(world);
    world.services.queued.compact.length = 0;
    await rebuild(world);
    world.services.clock.now = timeOf(440) + 11 * DAY;
    await tick(world);
    expect([await stateIn(world), await holding(CANARY)]).toEqual(['Erased', []]);
  });

  test('waits for the parts of a later batch, but not once its epoch has ended', async () => {
    const world = await leaked({ small: true });
    await purge(world);
    world.truth.write(410, 'z/huge', noise(3, 200_000));
    await world.deliver((await world.batch(407, 410)).filter(({ Detail }) => JSON.parse(Detail).n !== 1));
    await tick(world);
    expect(await stateIn(world)).toBe('Erasing');
    await rebuild(world);
    await tick(world);
    expect(await stateIn(world)).toBe('Erased');
  });

  test('does not say that it has finished if an object is too damaged to search', async () => {
    const world = await leaked({ small: true });
    await purge(world);
    writeFileSync(join(store.bucketPath, globSync('batches/*/*', { cwd: store.bucketPath })[0]!), 'damaged');
    await expect(world.compact()).rejects.toThrow(/batches.* is damaged/);
    expect(await stateIn(world)).toBe('Erasing');
  });
});
