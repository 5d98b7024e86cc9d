import { afterAll, beforeAll, expect, test } from 'vitest';
import { collect, firstOf } from '../../lib/common/streams.ts';
import { readSnapshotIndex, snapshotsFrom } from '../../lib/history/model/snapshots.ts';
import { openView, type View } from '../../lib/history/read/view.ts';
import { blobId, type BlobRef } from '../../lib/wire/blob.ts';
import { seeded } from '../support/random.ts';
import { meter, startStore, type TestStore } from '../support/store.ts';
import { entriesOf, newWorld, type World } from './world.ts';

const OBJECTS = 5000;
const BATCH = 500;
const keyOf = (n: number) => `ns-${String(n % 50).padStart(2, '0')}/object-${n}`;

let store: TestStore;
let world: World;
let end = OBJECTS;
const random = seeded(1);
// A page also lists each object's latest versions. If bodies were much smaller, those lists would show as growth.
const write = (version: number, n: number) =>
  world.truth.write(version, keyOf(n), random.bytes(200).toString('base64'));

async function churn(batches: number, pick = () => random.below(OBJECTS)) {
  for (let i = 0; i < batches; i++, end += BATCH) {
    for (let version = end + 1; version <= end + BATCH; version++) write(version, pick());
    await world.deliver(await world.batch(end, end + BATCH));
    if (world.services.queued.compact.splice(0).length > 0) await world.compact();
  }
}

const snapshots = () => collect(snapshotsFrom(world.services.table, world.id, '1'));

const READS = {
  get: async (view: View) => expect(await view.get(keyOf(1234))).toBeDefined(),
  page: async (view: View) => expect((await firstOf(view.scan()))?.length).toBeGreaterThan(100),
  namespace: async (view: View) => expect(await entriesOf(view, { prefix: 'ns-07/' })).toHaveLength(OBJECTS / 50),
};

/** Measures what a function with an empty cache reads, one batch after the newest snapshot. */
async function costs() {
  const version = Number((await snapshots()).findLast((one) => Number(one.version) < end)!.version) + BATCH;
  const found: Record<string, { requests: number; bytesRead: number }> = {};
  for (const [name, read] of Object.entries(READS)) {
    const client = store.client();
    const [usage, table] = [meter(client), store.table(client)];
    const opened = await openView(table, await world.stream(table), `${version}`);
    await read((opened as { view: View }).view);
    found[name] = usage;
  }
  return found;
}

beforeAll(async () => {
  store = await startStore();
  world = await newWorld(store.table(), 'costs');
  for (let n = 0; n < OBJECTS; n++) write(n + 1, n);
  await world.deliver(await world.baseline(OBJECTS));
});
afterAll(() => store.stop());

test('a GET, a page and a namespace read a fraction of the snapshot, and no more at ten times the history', async () => {
  await churn(18);
  const young = await costs();
  await churn(162);
  const old = await costs();
  const all = await snapshots();
  expect(all.length).toBeGreaterThan(8);
  for (const name of Object.keys(READS)) {
    expect(young[name]!.bytesRead, `${name}`).toBeLessThan(all[0]!.bytes / 3);
    expect(old[name]!.bytesRead, `${name}`).toBeLessThan(young[name]!.bytesRead * 1.2);
    expect(old[name]!.requests, `${name}`).toBeLessThanOrEqual(young[name]!.requests + Number(name === 'namespace'));
  }
});

test('a snapshot shares the pages that no change touched', async () => {
  const newPages = async (idOf: (ref: BlobRef) => string) => {
    await churn(45, () => 7);
    const [before, after] = await Promise.all(
      (await snapshots()).slice(-2).map((one) => readSnapshotIndex(world.services.table, world.id, one)),
    );
    const old = new Set(before!.map(({ ref }) => idOf(ref)));
    expect(after!.length).toBeGreaterThan(10);
    return after!.filter(({ ref }) => !old.has(idOf(ref)));
  };
  // The first snapshot copies the other pages of the changed one's pack as they are. Later ones leave them alone.
  expect(await newPages(({ hash }) => hash)).toHaveLength(1);
  expect(await newPages(blobId)).toHaveLength(1);
});

test('a list that is larger than the cache is whole, and leaves the log in the cache', async () => {
  const large = await newWorld(store.table(), 'large');
  for (let n = 1; n <= 150; n++) large.truth.write(n, keyOf(n), `${n}`.padEnd(2 ** 20));
  await large.deliver(await large.baseline(150));
  large.truth.write(151, keyOf(7), 'changed');
  await large.deliver(await large.batch(150, 151));
  const client = store.client();
  const [usage, table] = [meter(client), store.table(client)];
  const { view } = (await openView(table, await large.stream(table), '151')) as { view: View };

  const [found, expected] = [(await collect(view.scan())).flat(), large.truth.at(151)];
  const bodies = new Map(expected.map(({ key, body }) => [key, body]));
  expect(found.filter(({ key, body }) => bodies.get(key)?.equals(body))).toHaveLength(150);
  const before = usage.requests;
  await openView(table, await large.stream(table), '151');
  const toOpen = usage.requests - before;
  await view.get(keyOf(7));
  await firstOf(view.scan());
  expect(usage.requests).toBe(before + toOpen);
});
