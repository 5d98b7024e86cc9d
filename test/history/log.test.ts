import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { changeCluster, clusterKey } from '../../lib/clusters/clusters.ts';
import { StatusError } from '../../lib/common/errors.ts';
import { collect } from '../../lib/common/streams.ts';
import { DAY, HOUR } from '../../lib/common/time.ts';
import { listEpochs, openEpoch } from '../../lib/history/model/epochs.ts';
import { GRACE } from '../../lib/history/model/head.ts';
import { keyIndexItems } from '../../lib/history/model/key-index.ts';
import { STREAM_PARTITIONS, streamName, streamPartition } from '../../lib/history/model/keys.ts';
import { putBatch } from '../../lib/history/model/log.ts';
import { putSnapshot } from '../../lib/history/model/snapshots.ts';
import { gapsOf } from '../../lib/history/read/gaps.ts';
import { clusterHealth } from '../../lib/history/read/health.ts';
import { resolveTime } from '../../lib/history/read/version-at-time.ts';
import { openView } from '../../lib/history/read/view.ts';
import { noteWrite, writesOn } from '../../lib/inventory/writes.ts';
import { blobPartition } from '../../lib/store/blobs.ts';
import { NO_BASELINE_YET } from '../../lib/wire/messages.ts';
import { makeIndex } from '../../lib/wire/pages.ts';
import type { CompactMessage } from '../../lib/work/compact.ts';
import { compact, queueDueCompactions } from '../../lib/workers/compact.ts';
import { ingest, parseDelivery } from '../../lib/workers/ingest.ts';
import { syncCluster } from '../../lib/workers/sync.ts';
import { seeded } from '../support/random.ts';
import { startStore, type TestStore } from '../support/store.ts';
import { entriesOf, newWorld, API_RESOURCE, streamIn, summary, timeOf, type World } from './world.ts';

let store: TestStore;
let count = 0;
beforeAll(async () => {
  store = await startStore();
});
afterAll(() => store.stop());

async function worldWith(versions: number[], retentionMs?: number) {
  const world = await newWorld(store.table(), `cluster-${count++}`, retentionMs);
  for (const version of versions) world.truth.write(version, `a/${version % 3}`, 'x');
  return world;
}

/** Reads with an empty cache. Returns `right`, or how the read was refused. */
async function read(world: World, version: number) {
  const table = store.table();
  const opened = await openView(table, await world.stream(), `${version}`);
  if (opened.kind !== 'view') return opened.kind;
  expect(summary(await entriesOf(opened.view))).toEqual(summary(world.truth.at(version)));
  return 'right';
}

const reads = (world: World, versions: number[]) => Promise.all(versions.map((version) => read(world, version)));
const at = async (world: World, time: number) => resolveTime(world.services.table, await world.stream(), time);
const gaps = async (world: World) =>
  (await collect(gapsOf(world.services.table, await world.stream()))).map(({ from, to }) => [from.version, to.version]);

async function itemCount({ id, services }: World) {
  const partitions = [...STREAM_PARTITIONS.map((kind) => streamPartition(kind, id)), blobPartition(streamName(id))];
  return (await Promise.all(partitions.map((pk) => collect(services.table.query({ pk }))))).flat().length;
}

describe('reading', () => {
  test('a version is served inside the log, expired before it or in a gap, and future after it', async () => {
    const world = await worldWith([5, 25, 30, 31, 40, 55, 75]);
    await world.deliver(
      await world.baseline(10),
      await world.batch(10, 25),
      await world.batch(25, 31),
      await world.batch(28, 40),
    );
    await world.deliver(await world.baseline(70), await world.batch(70, 75));
    expect(await reads(world, [9, 30, 41, 75, 76])).toEqual(['expired', 'right', 'expired', 'right', 'future']);
    expect(await gaps(world)).toEqual([['40', '70']]);

    await world.deliver(await world.batch(40, 55));
    expect(await reads(world, [55, 56])).toEqual(['right', 'expired']);
    expect(await gaps(world)).toEqual([['55', '70']]);
  });

  test('a baseline is not served until its last part is in', async () => {
    const world = await worldWith([]);
    world.truth.write(5, 'a/big', seeded(1).bytes(300_000).toString('base64'));
    const [firstPart, ...rest] = await world.baseline(10);
    await world.deliver(rest);
    await world.deliver(await world.heartbeat(10, 10));
    const unrecorded = async () => (await clusterHealth(world.services, world.id.cluster)).unrecorded;
    expect([await world.stream(), await unrecorded()]).toEqual([
      undefined,
      [{ resource: 'configmaps', reason: NO_BASELINE_YET }],
    ]);
    await world.deliver(firstPart!);
    expect(await unrecorded()).toEqual([]);
    expect(await read(world, 10)).toBe('right');
  });

  test('a heartbeat counts only once the log has reached its end', async () => {
    const world = await worldWith([20]);
    await world.deliver(await world.baseline(10), await world.heartbeat(20, 50));
    expect(await reads(world, [15, 50])).toEqual(['future', 'future']);
    await world.deliver(await world.batch(10, 20), await world.heartbeat(20, 50));
    expect(await reads(world, [15, 50, 51])).toEqual(['right', 'right', 'future']);
  });

  test('a range that only a bookmark gave stays readable, by version and by time, when a gap follows it', async () => {
    const world = await worldWith([20, 600]);
    await world.deliver(await world.baseline(10), await world.batch(10, 20), await world.heartbeat(20, 500));
    await world.deliver(await world.baseline(900), await world.heartbeat(900, 950));
    expect(await reads(world, [500, 501, 950])).toEqual(['right', 'expired', 'right']);
    expect(await at(world, timeOf(500))).toEqual({ kind: 'version', version: '20' });
    const ends = [timeOf(500) + 500, timeOf(900)].map((time) => new Date(time).toISOString());
    expect(await at(world, timeOf(700))).toEqual({
      kind: 'expired',
      message: expect.stringContaining(ends.join(' to ')),
    });
    expect([(await at(world, timeOf(9))).kind, (await at(world, timeOf(951))).kind]).toEqual(['expired', 'future']);
  });

  test('a baseline of another apiVersion that lies below the watermark leaves the stream readable', async () => {
    const world = await worldWith([110, 120]);
    const asV2 = (entries) =>
      entries.map((entry) => ({ ...entry, Detail: entry.Detail.replace(/ersion":"v1"/, 'ersion":"v2"') }));
    await world.deliver(await world.baseline(10), await world.batch(10, 110));
    await world.deliver(
      asV2(await world.baseline(100)),
      asV2(await world.batch(100, 110)),
      asV2(await world.batch(110, 120)),
    );
    expect([(await world.stream()).watermark, await read(world, 110)]).toEqual(['110', 'right']);
    await world.deliver(asV2(await world.baseline(115)));
    expect([(await world.stream()).apiVersion, await read(world, 120)]).toEqual(['v2', 'right']);
  });

  test('of two snapshots for one version, both writers go on from the first', async () => {
    const { id, services } = await worldWith([]);
    const snapshot = {
      version: '30',
      time: 0,
      parent: '10',
      shape: API_RESOURCE,
      index: makeIndex('30', []).ref,
      bytes: 0,
    };
    await putSnapshot(services.table, id, snapshot);
    expect(await putSnapshot(services.table, id, { ...snapshot, parent: '20' })).toEqual(snapshot);
  });

  test('with no time to spare, a long run of early batches is made readable over several deliveries', async () => {
    const world = await worldWith([11]);
    await world.deliver(await world.baseline(10));
    const empty = { apiVersion: 'v1', time: timeOf(11), count: 0, weight: 0 };
    for (let from = 11; from < 213; from++)
      await putBatch(world.services.table, world.id, { ...empty, from: `${from}`, to: `${from + 1}` });
    const { Source, Detail } = (await world.batch(10, 11))[0]!;
    const deliver = () => ingest(world.services, parseDelivery({ source: Source, detail: JSON.parse(Detail) }), 0);
    await expect(deliver()).rejects.toThrow('time ran out');
    await deliver();
    expect((await world.stream()).logEnd).toBe('213');
  });

  test('a damaged or malformed message is refused, and stores nothing', async () => {
    const world = await worldWith([20, 30]);
    await world.deliver(await world.baseline(10));
    const before = await itemCount(world);
    const [batch] = await world.batch(10, 20);
    const edited = (change: object) => ({
      ...batch!,
      Detail: JSON.stringify({ ...JSON.parse(batch!.Detail), ...change }),
    });
    const bad = [
      edited({ bytes: 'AAAA' }),
      edited({ format: 2 }),
      edited({ from: '20' }),
      edited({ to: '25' }),
      { ...batch!, Source: 'other' },
    ];
    for (const entry of [...bad, ...(await world.batch(10, 20, world.truth.changes))]) {
      await expect(world.deliver(entry)).rejects.toThrow(StatusError);
    }
    expect(await itemCount(world)).toBe(before);
  });
});

describe('Events at a version', () => {
  /** ConfigMaps change at versions 20 and 40. Each Event is a version and the second at which it was seen. */
  async function eventsAt(maxVersion: number, seen: [number, number][], away?: { from: number; to: number }) {
    const world = await worldWith([20, 40]);
    await world.deliver(await world.baseline(10), await world.batch(10, 40), await world.heartbeat(40, 60));
    const events = streamIn(world.services, world.id.cluster, { ...API_RESOURCE, name: 'events', kind: 'Event' });
    for (const [version] of seen) events.truth.write(version, `a/${version}`, '');
    const changes = events.truth.changes.map((change, i) => ({ ...change, time: timeOf(seen[i]![1]) }));
    await events.deliver(await events.baseline(10), await events.batch(10, seen.at(-1)![0], changes, away));
    const { body } = await world.call('GET', `/clusters/${world.id.cluster}/at/${maxVersion}/api/v1/events`);
    return body.items?.map(({ metadata }) => Number(metadata.name)) ?? `${body.code} ${body.message}`;
  }
  const times = (...pairs: string[]) => pairs.map((pair) => pair.split('@').map(Number) as [number, number]);

  test.each([
    ['count slower', 20, times('15@50', '25@60')],
    ['count faster', 40, times('15@11', '45@12')],
    ['have not reached it', 40, times('15@50')],
    ['have reached one that only a bookmark gave', 50, times('35@70', '55@80')],
  ])('are refused where they have their own etcd, and %s', async (_how, maxVersion, seen) => {
    expect(await eventsAt(maxVersion, seen)).toMatch(/^410 .* etcd of their own: ask by time/);
  });

  test('are served where they share it, also when they were seen late after a disconnect', async () => {
    const seen = times('15@15', '30@31', '55@55');
    expect(await Promise.all([20, 30, 40, 50].map((maxVersion) => eventsAt(maxVersion, seen)))).toEqual([
      [15],
      [15, 30],
      [15, 30],
      [15, 30],
    ]);
    expect(await eventsAt(20, times('15@50', '25@50'), { from: timeOf(12), to: timeOf(50) })).toEqual([15]);
  });
});

describe('Pods at a version', () => {
  /** Each stream has a baseline at version 10 and second 10. Each change is a version and the second of it. */
  async function clusterWith(streams: Record<string, string>) {
    const world = await worldWith([]);
    for (const [name, text] of Object.entries(streams)) {
      const seen = text.split(' ').map((pair) => pair.split('@').map(Number) as [number, number]);
      const stream = streamIn(world.services, world.id.cluster, { ...API_RESOURCE, name });
      for (const [version] of seen) stream.truth.write(version, `a/${version}`, '');
      const changes = stream.truth.changes.map((change, i) => ({ ...change, time: timeOf(seen[i]![1]) }));
      await stream.deliver(await stream.baseline(10), await stream.batch(10, seen.at(-1)![0], changes));
    }
    world.services.clock.now = timeOf(5000);
    return (version: number) =>
      Promise.all(
        Object.keys(streams).map(
          async (name) =>
            (await world.call('GET', `/clusters/${world.id.cluster}/at/${version}/api/v1/${name}`)).status,
        ),
      );
  }
  const others = { configmaps: '20@20 900@900', secrets: '40@40 901@901', events: '25@25 902@902' };

  test.each([
    ['slower', '15@500 35@2000'],
    ['faster', '28@11 5000@12'],
  ])('are refused where their own etcd counts %s, and get no other read refused', async (_how, pods) => {
    expect(await (await clusterWith({ pods, ...others }))(30)).toEqual([410, 200, 200, 200]);
  });

  test.each([
    ['was far behind and has caught up', '15@500 950@950'],
    ['is a little behind', '15@15 890@930'],
    ['has a time from a clock that was ahead', '15@9000 35@9001'],
  ])('are served where they share it, and their watch %s', async (_how, pods) => {
    expect((await (await clusterWith({ pods, ...others }))(30)).slice(0, 3)).toEqual([200, 200, 200]);
  });
});

describe('retention', () => {
  /** One sync period at `now`, with the work that it queues. */
  async function syncAt({ services, id }: World, now: number, deadline = Infinity) {
    services.clock.now = now;
    const cluster = JSON.parse((await services.table.get(clusterKey(id.cluster)))!['json'] as string);
    await queueDueCompactions(services, cluster, `${now}`);
    for (const { body } of services.queued.compact.splice(0)) await compact(services, body as CompactMessage, deadline);
  }

  test('raises the floor first, frees the items after the grace, and keeps what never changed', async () => {
    const world = await worldWith([], 30 * DAY);
    for (let n = 0; n < 600; n++) world.truth.write(n + 2, `old/${n}`, 'never changed');
    await world.deliver(await world.baseline(700));
    for (let version = 701; version <= 720; version++) {
      world.truth.write(version, 'young/one', `${version}`);
      await world.deliver(await world.batch(version - 1, version));
    }
    await syncAt(world, timeOf(720) + 2 * DAY);
    expect(await reads(world, [700, 710, 720])).toEqual(['right', 'right', 'right']);
    const full = await itemCount(world);

    const old = timeOf(720) + 31 * DAY;
    await syncAt(world, old);
    expect(await reads(world, [700, 719, 720])).toEqual(['expired', 'expired', 'right']);
    expect(await itemCount(world)).toBe(full);

    await syncAt(world, old + GRACE);
    // One batch, and one snapshot with its pointer, its index and its pages.
    expect(await itemCount(world)).toBeLessThanOrEqual(7);
    expect(await read(world, 720)).toBe('right');

    await world.deliver(await world.batch(704, 705), await world.baseline(700));
    expect(await read(world, 705)).toBe('expired');
  });

  test('deletes an epoch that ended before the retention began', async () => {
    const world = await worldWith([20], DAY);
    const { table } = world.services;
    await world.deliver(await world.baseline(10), await world.batch(10, 20));
    await openEpoch(table, 1, { cluster: world.id.cluster, uid: 'new', reason: 'rebuilt', startedAt: timeOf(30) });
    await syncAt(world, timeOf(30) + DAY / 2);
    expect(await read(world, 20)).toBe('right');
    for (const later of [2 * DAY, 2 * DAY + GRACE]) await syncAt(world, timeOf(30) + later);
    expect(await itemCount(world)).toBe(0);
    expect((await listEpochs(table, world.id.cluster)).map(({ epoch }) => epoch)).toEqual([2]);
  });

  test('expires nothing by a clock that is not trusted yet', async () => {
    const world = await worldWith([20], HOUR);
    const { services, id } = world;
    await world.deliver(await world.baseline(10), await world.batch(10, 20));
    const write = { at: timeOf(20), bundle: 'b', revision: 1, cause: 'repair', action: 'patch' } as const;
    await noteWrite(services.table, id.cluster, 'x', { ...write, writtenVersion: '1' });
    await openEpoch(services.table, 1, { cluster: id.cluster, uid: 'new', reason: 'rebuilt', startedAt: timeOf(30) });
    const ahead = { ...services, now: () => timeOf(40) + 365 * DAY, trustedNow: () => timeOf(40) };
    await compact(ahead, { type: 'stream', ...id }, Infinity);
    await syncCluster(ahead as never, { cluster: id.cluster, tick: 't' }, Infinity);
    expect([
      await read(world, 10),
      (await listEpochs(services.table, id.cluster))[0]!.expiredAt,
      (await collect(writesOn(services.table, id.cluster, write.at, ''))).length,
    ]).toEqual(['right', undefined, 1]);
  });

  test('goes on after it has run by a clock that was a year ahead', async () => {
    const world = await worldWith([20, 30], DAY);
    await world.deliver(await world.baseline(10), await world.batch(10, 20));
    await syncAt(world, timeOf(20) + 365 * DAY);
    await world.deliver(await world.batch(20, 30));
    await syncAt(world, timeOf(40));
    expect((await world.stream()).sweep).toEqual({ to: '20', at: timeOf(40) + GRACE });
    await syncAt(world, timeOf(40) + 2 * DAY);
    expect(await reads(world, [20, 30])).toEqual(['expired', 'right']);
  });

  test('goes on while a snapshot cannot be finished', async () => {
    const world = await worldWith([20, 30], DAY);
    await world.deliver(await world.baseline(10), await world.batch(10, 20));
    await syncAt(world, timeOf(20) + DAY / 2);
    await world.deliver(await world.batch(20, 30));
    const before = await itemCount(world);
    const stuck = vi.spyOn(world.services.table, 'putMany').mockRejectedValue(new Error('timed out'));
    for (const later of [0, GRACE])
      await expect(syncAt(world, timeOf(30) + 2 * DAY + later)).rejects.toThrow('timed out');
    stuck.mockRestore();
    expect(await reads(world, [10, 20, 30])).toEqual(['expired', 'right', 'right']);
    expect(await itemCount(world)).toBeLessThan(before);
  });

  test('deletes a resource that has been gone for the whole retention', async () => {
    const world = await worldWith([5], DAY);
    await world.deliver(await world.baseline(10), await world.heartbeat(10, 20, true));
    await syncAt(world, timeOf(20) + DAY / 2);
    expect(await read(world, 10)).toBe('right');
    await syncAt(world, timeOf(20) + 2 * DAY);
    expect([await itemCount(world), await world.stream()]).toEqual([0, undefined]);
  });

  describe('with no time to spare', () => {
    /** Stores 250 key index items below version 20, mixed with 250 above it. */
    async function crowded(isGone = false) {
      const world = await worldWith([20], DAY);
      await world.deliver(await world.baseline(10), await world.batch(10, 20), await world.heartbeat(20, 20, isGone));
      const indexItems = Array.from({ length: 500 }, (_, n) =>
        keyIndexItems(world.id, `a/${n}`, [n % 2 ? '15' : '25']),
      );
      await world.services.table.putMany(indexItems.flat());
      return world;
    }

    /** Runs up to ten periods, checks that each deletes only a few items, and returns how many are left. */
    async function leftAfterEach(count: () => Promise<number>, period: () => Promise<unknown>) {
      const left = [await count()];
      for (let n = 0; n < 10 && left.at(-1) !== 0; n++) left.push((await period(), await count()));
      const steps = left.slice(1).map((now, i) => left[i]! - now);
      expect(Math.max(...steps)).toBeLessThan(120);
      return left.at(-1);
    }

    test('a sweep stops, and goes on behind the items that stay', async () => {
      const world = await crowded();
      for (const later of [DAY / 2, 2 * DAY]) await syncAt(world, timeOf(20) + later);
      const pk = streamPartition('trails', world.id);
      const indexItems = async () => (await collect(world.services.table.query({ pk }))).length;
      expect(await leftAfterEach(indexItems, () => syncAt(world, timeOf(20) + 2 * DAY + GRACE, 0))).toBe(250);
      expect([(await world.stream()).sweep, await read(world, 20)]).toEqual([undefined, 'right']);
    });

    test('the discard of a resource stops, and goes on when heartbeats no longer name it', async () => {
      const world = await crowded(true);
      const period = async () => {
        await syncAt(world, timeOf(20) + 2 * DAY, 0);
        await world.deliver(await world.heartbeat(20, 30));
      };
      expect(await leftAfterEach(() => itemCount(world), period)).toBe(0);
    });

    async function withWrites(world: World) {
      const { table } = world.services;
      const write = { at: timeOf(20), bundle: 'b', revision: 1, cause: 'repair', action: 'patch' } as const;
      await Promise.all(
        Array.from({ length: 250 }, (_, n) =>
          noteWrite(table, world.id.cluster, `${n}`, { ...write, writtenVersion: '1' }),
        ),
      );
      return async () => (await collect(writesOn(table, world.id.cluster, write.at, ''))).length;
    }

    test('the sweep of old writes stops, and goes on', async () => {
      const world = await worldWith([], DAY);
      const writes = await withWrites(world);
      world.services.clock.now += 3 * DAY;
      const period = () => syncCluster(world.services as never, { cluster: world.id.cluster, tick: 't' }, 0);
      expect(await leftAfterEach(writes, period)).toBe(0);
    });

    test('a removal answers, keeps the name from use, and is finished later', async () => {
      const world = await crowded();
      const writes = await withWrites(world);
      const path = `/v1/clusters/${world.id.cluster}`;
      expect([(await world.call('DELETE', path, { deadline: 0 })).status, await writes()]).toEqual([200, 150]);
      expect((await world.call('PUT', path, { deadline: 0 })).body.message).toContain('is still being deleted');
      const period = () => syncAt(world, timeOf(0) + GRACE, 0);
      expect(await leftAfterEach(async () => (await itemCount(world)) + (await writes()), period)).toBe(0);
      expect(await world.services.table.get(clusterKey(world.id.cluster))).toBeUndefined();
    });
  });

  test('deletes a removed cluster, and never uses its epoch number again', async () => {
    const world = await worldWith([20]);
    const { table } = world.services;
    const { cluster } = world.id;
    const [partOfAnAbandonedBaseline] = await world.baseline(25);
    await world.deliver(partOfAnAbandonedBaseline!);
    await changeCluster(table, cluster, (current) => ({ ...current, removedAt: timeOf(30) }));
    for (const later of [0, GRACE]) await syncAt(world, timeOf(30) + later);
    await world.deliver(await world.batch(10, 20));
    expect([await itemCount(world), await table.get(clusterKey(cluster))]).toEqual([0, undefined]);
    await openEpoch(table, undefined, { cluster, uid: 'uid', reason: 'added again', startedAt: timeOf(40) });
    expect((await listEpochs(table, cluster)).at(-1)?.epoch).toBe(2);
  });
});
