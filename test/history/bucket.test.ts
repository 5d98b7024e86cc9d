import { globSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, beforeEach, expect, test } from 'vitest';
import { collect } from '../../lib/common/streams.ts';
import { DAY, HOUR } from '../../lib/common/time.ts';
import { sleep } from '../../lib/common/wait.ts';
import { compactStream } from '../../lib/history/maintain/compact.ts';
import { discardStream } from '../../lib/history/maintain/discard.ts';
import { retain } from '../../lib/history/maintain/retention.ts';
import { nameInBucket, putInBucket } from '../../lib/history/model/bucket.ts';
import { streamPartition } from '../../lib/history/model/keys.ts';
import { readSnapshotIndex, snapshotAt } from '../../lib/history/model/snapshots.ts';
import { openView, type View } from '../../lib/history/read/view.ts';
import { padVersion } from '../../lib/kube/version.ts';
import type { Table } from '../../lib/store/table.ts';
import { blobOf, makeBlob } from '../../lib/wire/blob.ts';
import { seeded } from '../support/random.ts';
import { changed, startStore, type TestStore } from '../support/store.ts';
import { entriesOf, newWorld, summary, timeOf, type World } from './world.ts';

let store: TestStore;
beforeEach(async () => void (store = await startStore()));
afterEach(() => store.stop());

const random = seeded(1);
const noise = (bytes: number) => random.bytes(bytes).toString('base64');
const files = (kind = '*') =>
  globSync(`${kind}/*/*`, { cwd: store.bucketPath }).map((key) => join(store.bucketPath, key));
const always = () => true;

async function begin(table = store.table()) {
  const world = await newWorld(table, 'c');
  await world.deliver(await world.baseline(1));
  return world;
}

async function viewAt(world: World, version: number, table: Table = store.table()) {
  return ((await openView(table, await world.stream(table), `${version}`)) as { view: View }).view;
}

async function expectRight(world: World, version: number) {
  expect(summary(await entriesOf(await viewAt(world, version)))).toEqual(summary(world.truth.at(version)));
}

async function snapshot(world: World) {
  const { table } = world.services;
  await compactStream(table, await world.stream(), { force: true, hasTime: always });
  return readSnapshotIndex(table, world.id, (await snapshotAt(table, world.id, '999999'))!);
}

/** Raises the floor to the newest snapshot, and sweeps below it. Returns how many calls the sweep took. */
async function expire(world: World, hasTime = always, day = 9) {
  const { table } = world.services;
  let calls = 0;
  for (let now = timeOf(0) + day * DAY; calls < 20; now += 2 * HOUR) {
    const { head, ranOutOfTime } = await retain(table, await world.stream(), DAY, now, hasTime);
    if (ranOutOfTime) calls++;
    if (head.sweep === undefined && (await world.stream()).sweep === undefined) break;
  }
  return calls;
}

test('only a large batch goes to the bucket, in an item that the first release refuses', async () => {
  const world = await begin();
  world.truth.write(2, 'a/small', noise(1000));
  world.truth.write(3, 'a/large', noise(9000));
  await world.deliver(await world.batch(1, 2), await world.batch(2, 3));
  const [small, large] = await collect(world.services.table.query({ pk: streamPartition('log', world.id) }));
  expect(small).toMatchObject({ format: 1, bytes: expect.any(Buffer) });
  expect([large!['format'], large!['bytes'], files().length]).toEqual([2, undefined, 1]);
  await expectRight(world, 3);
});

test('a batch is not readable before its bytes are stored, and is whole after it is delivered again', async () => {
  let isDown = true;
  const put = (key: string, bytes: Buffer) =>
    isDown ? Promise.reject(new Error('down')) : store.bucket.put(key, bytes);
  const world = await begin(store.table(undefined, changed(store.bucket, { put })));
  world.truth.write(2, 'a/large', noise(9000));
  const batch = await world.batch(1, 2);
  await expect(world.deliver(batch)).rejects.toThrow('down');
  expect((await world.stream()).watermark).toBe('1');
  isDown = false;
  await world.deliver(batch);
  await expectRight(world, 2);
});

test.each(['batches', 'packs'])('a read fails if one of the %s is damaged or missing', async (kind) => {
  const world = await begin();
  world.truth.write(2, 'a/large', noise(9000));
  await world.deliver(await world.batch(1, 2));
  if (kind === 'packs') await snapshot(world);
  const [file = ''] = files(kind);
  writeFileSync(file, readFileSync(file).fill(7, 100, 101).fill(8, 101, 102));
  await expect(viewAt(world, 2).then(entriesOf)).rejects.toThrow(/is damaged/);
  rmSync(file);
  await expect(viewAt(world, 2).then(entriesOf)).rejects.toThrow(new RegExp(`the bucket has no ${kind}/`));
});

test('retention leaves the packs of the snapshot at the floor, and no byte of a page that was replaced', async () => {
  const world = await begin();
  const keyOf = (n: number) => `a/${String(n).padStart(4, '0')}`;
  for (let n = 2; n <= 1000; n++) world.truth.write(n, keyOf(n), noise(100));
  await world.deliver(await world.batch(1, 1000));
  const first = await snapshot(world);
  expect([first.length, files('packs').length]).toEqual([4, 1]);
  const replaced = readFileSync(files('packs')[0]!).subarray(first[0]!.pack!.offset).subarray(0, first[0]!.ref.size);

  world.truth.delete(1001, keyOf(2));
  await world.deliver(await world.batch(1000, 1001));
  await snapshot(world);
  world.truth.write(1002, keyOf(3), 'the same page again');
  await world.deliver(await world.batch(1001, 1002));
  const last = await snapshot(world);
  // The three pages that never changed were copied once, and are then shared.
  expect(last.map(({ pack }) => Number(pack!.ref.version))).toEqual([1002, 1001, 1001, 1001]);

  await expire(world);
  expect((await world.stream()).floor).toBe('1002');
  const needed = new Set(last.map(({ pack }) => nameInBucket(pack!.ref)));
  expect(new Set(files().map((file) => file.split('/').at(-1)))).toEqual(needed);
  expect(files().filter((file) => readFileSync(file).includes(replaced))).toEqual([]);
  await expectRight(world, 1002);

  // The next sweep lists batches only from where this one ended, and still finds the packs that this one spared.
  for (const version of [1003, 1004]) {
    for (let n = 3; n <= 1000; n += 50) world.truth.write(version, keyOf(n), noise(300));
    await world.deliver(await world.batch(version - 1, version));
  }
  const final = await snapshot(world);
  await expire(world, always, 12);
  expect(files('packs')).toHaveLength(new Set(final.map(({ pack }) => pack!.ref.hash)).size);
  expect(files('batches')).toEqual([expect.stringContaining(padVersion('1004'))]);
});

test('a sweep and a discard that run out of time go on later, and take objects that nothing points to', async () => {
  const names = new Set<string>();
  // Flushing thousands of files would be slow, so these are only listed.
  const bucket = changed(store.bucket, {
    async *list(folder, below) {
      yield* store.bucket.list(folder, below);
      if (folder.startsWith('batches/')) yield* names;
    },
    async deleteMany(keys) {
      for (const key of keys) names.delete(key.split('/').at(-1)!);
      await store.bucket.deleteMany(keys.filter((key) => !key.includes('orphan')));
    },
  });
  const addOrphans = () => Array.from({ length: 2500 }, (_, n) => names.add(`${padVersion('1')}-orphan-${n}`));
  const world = await begin(store.table(undefined, bucket));
  const other = { ...world.id, resource: 'secrets' };
  for (const id of [world.id, other]) await putInBucket(bucket, 'packs', id, blobOf(padVersion('1'), Buffer.from('x')));
  world.truth.write(2, 'a/large', noise(9000));
  await world.deliver(await world.batch(1, 2));
  await snapshot(world);

  addOrphans();
  expect(await expire(world, () => false)).toBe(2);
  expect([names.size, files().length]).toEqual([0, 3]);
  await expectRight(world, 2);

  addOrphans();
  const results: boolean[] = [];
  while (results.at(-1) !== true) results.push(await discardStream(world.services.table, world.id, () => false));
  expect(results).toEqual([false, false, true]);
  // What is left is the other stream's.
  expect([names.size, files().length]).toEqual([0, 1]);
});

test('a list gets many batches at once, and a GET of the last change gets one', async () => {
  const world = await begin();
  for (let version = 2; version <= 60; version++) {
    world.truth.write(version, `a/${version}`, noise(5000));
    await world.deliver(await world.batch(version - 1, version));
  }
  const seen = { gets: 0, open: 0, most: 0 };
  const slow = changed(store.bucket, {
    async get(key) {
      [seen.gets, seen.most] = [seen.gets + 1, Math.max(seen.most, ++seen.open)];
      await sleep(1);
      return store.bucket.get(key).finally(() => seen.open--);
    },
  });
  const view = await viewAt(world, 60, store.table(undefined, slow));
  expect(await view.get('a/60')).toBeDefined();
  expect(seen.gets).toBe(1);
  expect(summary(await entriesOf(view))).toEqual(summary(world.truth.at(60)));
  expect(seen.gets).toBe(59);
  expect(seen.most).toBeGreaterThan(1);
  expect(seen.most).toBeLessThanOrEqual(25);
});

test("a forwarder's baseline cannot point into the bucket", async () => {
  const world = await newWorld(store.table(), 'c');
  const { ref } = makeBlob(padVersion('1'), Buffer.from('[]\n'));
  const page = { first: 'a', last: 'a', count: 1, ref, pack: { ref: { ...ref, version: '../other/1' }, offset: 0 } };
  const index = makeBlob(padVersion('1'), Buffer.from(JSON.stringify([page])));
  const [entry] = await world.baseline(1);
  const Detail = JSON.stringify({
    ...JSON.parse(entry!.Detail),
    ref: index.ref,
    bytes: index.stored.toString('base64'),
  });
  await expect(world.deliver({ ...entry!, Detail })).rejects.toThrow(/pack.*is not for a forwarder to set/);
});
