// What a release stored opens whole in every later one. If this fails, migrate: never change an export.
import { createHash } from 'node:crypto';
import { globSync, readdirSync, readFileSync } from 'node:fs';
import { brotliCompressSync } from 'node:zlib';
import { paginateScan, PutItemCommand } from '@aws-sdk/client-dynamodb';
import pMap from 'p-map';
import { afterEach, beforeEach, describe, expect, test } from 'vitest';
import { changeCluster, requireCluster } from '../../lib/clusters/clusters.ts';
import { DAY } from '../../lib/common/time.ts';
import { deleteExpired } from '../../lib/service/cleanup.ts';
import { purgeObject } from '../../lib/service/purge/purge.ts';
import { getBlob } from '../../lib/store/blobs.ts';
import { Keyring } from '../../lib/store/keyring.ts';
import { queueDueCompactions, compact } from '../../lib/workers/compact.ts';
import { reconcile } from '../../lib/workers/reconcile.ts';
import { sharedCluster } from '../support/cluster.ts';
import { seeded } from '../support/random.ts';
import { startStore, testServices, type TestStore } from '../support/store.ts';
import { placesHolding } from '../support/stored-bytes.ts';
import { ask, FIXTURES, readExport } from './export.ts';

const ADMIN = { id: 'id', name: 'root', role: 'admin', createdAt: 0, createdBy: 'test' } as const;

let store: TestStore;
beforeEach(async () => void (store = await startStore()));
afterEach(() => store.stop());

const kindOf = ({ pk }) => pk.S.split('#')[0];
const kindsOf = (items) => [...new Set<string>(items.map(kindOf))].sort();

async function open(name: string) {
  const { about, items, objects, answers } = readExport(name);
  for (const { key, B } of objects) await store.bucket.put(key, B);
  const client = store.client();
  await pMap(items, (Item) => client.send(new PutItemCommand({ TableName: store.name, Item })), { concurrency: 8 });
  const keys = about.keys.map(({ id, secret }) => ({ id, secret: Buffer.from(secret, 'base64') }));
  const services = { ...testServices(store.table(), { now: about.now }), keyring: new Keyring(async () => keys) };
  return { about, answers, services };
}

describe.each(readdirSync(FIXTURES))('the export %s', (name) => {
  test('gives the answers that it gave then, to which a later release may add fields', async () => {
    const { about, answers, services } = await open(name);
    for (const answer of answers) expect(await ask(services, about, answer.as, answer.path)).toMatchObject(answer);
    expect(answers.length).toBeGreaterThan(20);
  });

  test('still repairs a cluster from its revisions, its records and its sealed Secret', async () => {
    const [{ about, services }, cluster] = await Promise.all([open(name), sharedCluster()]);
    const at = (resource: string) => `/api/v1/namespaces/format/${resource}`;
    await cluster.request('POST', '/api/v1/namespaces', { metadata: { name: 'format' } });
    for (const resource of ['configmaps', 'secrets']) await cluster.ok('DELETE', at(resource));
    // By then the history is too old to plan from.
    services.clock.now += DAY;
    const connected = { ...services, connect: async () => cluster.client };
    for (const bundle of ['shop', 'held']) {
      await reconcile(connected, { type: 'check', cluster: 'c', bundle }, services.now() + 60_000);
    }

    const { items } = await cluster.ok('GET', at('configmaps'));
    expect(items).toMatchObject([{ data: { color: 'red' } }, { metadata: { name: 'wide' } }]);
    expect(atob((await cluster.ok('GET', at('secrets/login'))).data.password)).toBe(about.secretData['password']);
    // Only an object whose memory was understood counts as repaired, and not as applied anew.
    expect(services.log.lines.map(({ message }) => message)).toEqual(['repaired', 'repaired', 'repaired']);
  });

  test('can be purged, in every epoch, and then gives the same answers but for that field', async () => {
    const { about, answers, services } = await open(name);
    const holding = (text: string) => placesHolding(text, { ...store, client: store.client() });
    const caller = { services, token: ADMIN, deadline: Infinity, signal: AbortSignal.abort() };
    for (const [object, field, value] of [
      ['notes', 'data.a', 'after 2'],
      ['settings', 'data.color', 'drifted"'],
    ] as const) {
      expect(await holding(value)).not.toEqual([]);
      await purgeObject(caller, 'c', { kind: 'cm', namespace: 'format', name: object, field, dryRun: false });
      for (const { body } of services.queued.compact.splice(0)) await compact(services, body as never, Infinity);
      expect(await holding(value)).toEqual([]);
    }
    const hide = (_: string, value) => {
      const field = { notes: 'a', settings: 'color' }[value?.metadata?.name];
      return field && value.data?.[field] ? { ...value, data: { ...value.data, [field]: 'redacted:hidden' } } : value;
    };
    const cold = { ...services, table: store.table() };
    for (const answer of answers.filter(({ path }) => path.startsWith('/clusters/')))
      expect(await ask(cold, about, answer.as, answer.path)).toMatchObject(JSON.parse(JSON.stringify(answer), hide));
  });

  test('leaves nothing of its cluster behind when that is removed', async () => {
    const { services } = await open(name);
    const caller = { services, token: ADMIN, deadline: Infinity, signal: AbortSignal.abort() };
    await purgeObject(caller, 'c', { kind: 'cm', namespace: 'format', name: 'notes', dryRun: false });
    for (const { body } of services.queued.compact.splice(0)) await compact(services, body as never, Infinity);
    services.clock.now += 2 * DAY;
    await deleteExpired(services, await requireCluster(services.table, 'c'));
    const removed = { ...(await requireCluster(services.table, 'c')), removedAt: services.now() };
    await changeCluster(services.table, 'c', () => removed);
    await queueDueCompactions(services, removed, 'removed');
    services.clock.now += DAY;
    await compact(services, { type: 'purge', cluster: 'c' }, Infinity);

    const left: string[] = [];
    for await (const { Items } of paginateScan({ client: store.client() }, { TableName: store.name })) {
      left.push(...Items!.map(({ pk }) => pk!.S!));
    }
    // The last epoch stays, so that its number is never used again.
    const kept = /^(bundles|revisions#.*|blob#bundle#.*|tokens|trust|receivers|notices#.*|told#\*|pauses|epochs#c)$/;
    expect(left.filter((pk) => !kept.test(pk))).toEqual([]);
    expect(left).toContain('blob#bundle#shop');
    expect(globSync('*/*/*', { cwd: store.bucketPath })).toEqual([]);
  });
});

test.each(['batches', 'packs'])(
  'without its %s the export of format 2 fails some reads, and names what is missing',
  async (kind) => {
    const { about, answers, services } = await open('format-2');
    await store.bucket.deleteMany(globSync(`${kind}/*/*`, { cwd: store.bucketPath }));
    for (const answer of answers) {
      const found = await ask(services, about, answer.as, answer.path);
      expect(found).toMatchObject(found.status === 500 ? { path: answer.path } : answer);
    }
    expect(JSON.stringify(services.log.lines)).toContain(`the bucket has no ${kind}/`);
  },
);

test('the exports hold every kind of item that the documentation lists', () => {
  const page = readFileSync(new URL('../../docs/architecture.md', import.meta.url), 'utf8');
  const rows = page
    .split('## The table')[1]!
    .split('\n## ')[0]!
    .matchAll(/^\| `(?!pk`)([a-z]+)/gm);
  const items = readdirSync(FIXTURES).flatMap((name) => readExport(name).items);
  expect(kindsOf(items)).toEqual(expect.arrayContaining([...rows].map(([, kind]) => kind)));
  expect(page).toMatch(/^\| `log#S`/m);
});

// One whole part would be larger than all the rest of an export, so this blob is laid out by hand.
test('a blob in parts of 190,000 bytes opens', async () => {
  const raw = seeded(1).bytes(380_000 - 100);
  const stored = brotliCompressSync(raw);
  const ref = {
    version: '7',
    hash: createHash('sha256').update(stored).digest('hex').slice(0, 32),
    size: stored.length,
  };
  for (const [n, bytes] of [stored.subarray(0, 190_000), stored.subarray(190_000)].entries()) {
    await store.table().put({ pk: 'blob#owner', sk: `7#${ref.hash}#00${n}`, format: 1, codec: 'br', bytes });
  }
  expect((await getBlob(store.table(), 'owner', ref)).equals(raw)).toBe(true);
});
