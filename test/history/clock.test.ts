// A forwarder whose clock is wrong. The cluster makes version N at second N, and the bus's clock is right unless said.
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { HOUR, MINUTE, rfc3339 } from '../../lib/common/time.ts';
import { putSnapshot, requireSnapshot } from '../../lib/history/model/snapshots.ts';
import { clusterHealth, isCurrent } from '../../lib/history/read/health.ts';
import { seeded } from '../support/random.ts';
import { startStore, type TestStore } from '../support/store.ts';
import { newWorld, timeOf } from './world.ts';

const WARNED = expect.stringContaining('clock was wrong');

let store: TestStore;
let count = 0;
beforeAll(async () => void (store = await startStore()));
afterAll(() => store.stop());

type Clock = (second: number) => number;
const off = (by: number, from: number, to: number) => (second: number) =>
  timeOf(second) + (from <= second && second < to ? by : 0);
/** The times of the first release's forwarder never go down. */
const rising = (clock: Clock) => (second: number) =>
  Math.max(...Array.from({ length: second + 1 }, (_, earlier) => clock(earlier)));

async function start() {
  const world = await newWorld(store.table(), `clock-${count++}`);
  const { cluster } = world.id;
  world.truth.write(1, 'a/x', '1');
  await world.deliverAt(timeOf(1), await world.baseline(1));
  let end = 1;
  return {
    world,
    write: async (second: number, time: number, sentAt = timeOf(second), data = '') => {
      world.truth.write(second, 'a/x', `${second}${data}`);
      const changes = world.truth.between(end, second).map((change) => ({ ...change, time }));
      await world.deliverAt(sentAt, await world.batch(end, second, changes));
      end = second;
    },
    heartbeat: async (second: number, time = timeOf(second), bookmarkTime = time, sentAt = timeOf(second)) => {
      await world.deliverAt(
        sentAt,
        await world.heartbeatAt(time, { end: `${end}`, version: `${end}`, time: bookmarkTime }),
      );
    },
    /** The version of the object at that second, and the warning. */
    read: async (second: number) => {
      const path = `/clusters/${cluster}/at/${rfc3339(timeOf(second))}/api/v1/namespaces/a/configmaps/x`;
      const { status, body, warning } = await world.call('GET', path);
      return [status === 200 ? Number(body.metadata.resourceVersion) : `${status}`, warning];
    },
    changes: async (from: number, to: number) => {
      const range = `since=${rfc3339(timeOf(from))}&until=${rfc3339(timeOf(to))}`;
      const { items, warnings } = (await world.call('GET', `/v1/clusters/${cluster}/changes?${range}`)).body;
      return [items.map(({ version }) => Number(version)), warnings];
    },
    isAliveAt: async (second: number) => {
      world.services.clock.now = timeOf(second);
      const { alive, streams } = await clusterHealth(world.services, cluster);
      return [alive, isCurrent(streams[0]!, timeOf(second))];
    },
  };
}

/** A heartbeat at each even second up to 20, and a change at 3, 7, 11, 15 and 19. */
async function run(wall: Clock, stamps: Clock = wall, bus: Clock = timeOf) {
  const rig = await start();
  for (let second = 2; second <= 20; second++) {
    if (second % 4 === 3) await rig.write(second, stamps(second), bus(second));
    if (second % 2 === 0) await rig.heartbeat(second, wall(second), stamps(second), bus(second));
  }
  return rig;
}

describe.each([
  ['2 h ahead', 2 * HOUR],
  ['2 h behind', -2 * HOUR],
  ['30 s behind', -MINUTE / 2],
])('a clock that is %s', (_name, by) => {
  test('for 4 s is warned of for that time alone', async () => {
    const { read, changes, isAliveAt, world } = await run(off(by, 6, 10));
    expect(await Promise.all([3, 6, 7, 12, 19].map(read))).toEqual([
      [3, undefined],
      [3, WARNED],
      [7, WARNED],
      [11, undefined],
      [19, undefined],
    ]);
    expect(await changes(2, 20)).toEqual([[3, 7, 11, 15, 19], [WARNED]]);
    expect(await changes(11, 20)).toEqual([[11, 15, 19], []]);
    const history = await world.call('GET', `/v1/clusters/${world.id.cluster}/history?kind=cm&namespace=a&name=x`);
    expect([history.body.items[3].time, history.body.warnings]).toEqual([timeOf(7), [WARNED]]);
    expect([await isAliveAt(21), await isAliveAt(40)].flat()).toEqual([true, true, false, false]);
    expect((await read(25))[0]).toBe('504');
  });

  test('for good is corrected, and warned of throughout', async () => {
    const { read, changes, isAliveAt } = await run(off(by, 6, Infinity));
    expect(await Promise.all([3, 14, 19].map(read))).toEqual([
      [3, undefined],
      [11, WARNED],
      [19, WARNED],
    ]);
    expect(await changes(11, 20)).toEqual([[11, 15, 19], [WARNED]]);
    expect([await isAliveAt(21), await isAliveAt(40)].flat()).toEqual([true, true, false, false]);
  });
});

test('a forwarder whose times stay ahead after its clock has come back is corrected', async () => {
  const wall = off(2 * HOUR, 6, 10);
  const { read, changes, isAliveAt, world } = await run(wall, rising(wall));
  expect(await Promise.all([14, 19].map(read))).toEqual([
    [11, WARNED],
    [19, WARNED],
  ]);
  expect(await changes(11, 20)).toEqual([[11, 15, 19], [WARNED]]);
  expect(await isAliveAt(40)).toEqual([false, false]);
  // A restart takes its first time from here.
  expect((await world.stream()).seenAt).toBe(timeOf(20));
});

test('a forwarder whose times stand still, and which sends no heartbeat, is corrected', async () => {
  const { write, heartbeat, read } = await start();
  await heartbeat(4);
  await write(30, timeOf(4));
  await write(50, timeOf(4));
  expect(await Promise.all([20, 40].map(read))).toEqual([
    [1, WARNED],
    [30, WARNED],
  ]);
});

test.each([2 * HOUR, -2 * HOUR])('a baseline, a batch in parts and a disconnect that are off by %d ms', async (by) => {
  const { world, write, heartbeat, read } = await start();
  await heartbeat(4);
  await write(7, timeOf(7) + by, timeOf(7), seeded(1).bytes(200_000).toString('base64'));
  await heartbeat(9);
  world.truth.write(15, 'a/x', '15');
  await world.deliverAt(timeOf(20), await world.baseline(20, timeOf(20) + by));
  await world.deliverAt(
    timeOf(30),
    await world.heartbeatAt(timeOf(30), { end: '20', version: '20', time: timeOf(30) }),
  );
  const away = { from: timeOf(30), to: timeOf(40) + by };
  for (const time of [40, 50].map(timeOf)) {
    await world.deliverAt(time, await world.heartbeatAt(time, { end: '20', version: '20', time, away }));
  }
  expect(await Promise.all([2, 6, 7, 15, 25, 35, 45].map(read))).toEqual([
    [1, undefined],
    [1, WARNED],
    [7, WARNED],
    ['410', undefined],
    [15, undefined],
    [15, expect.stringContaining('was away')],
    [15, undefined],
  ]);
});

test('a batch and a baseline that were only held up keep their times', async () => {
  const { world, write, heartbeat, read } = await start();
  await heartbeat(58, timeOf(58), timeOf(5));
  await write(5, timeOf(5), timeOf(60));
  await heartbeat(70);
  await heartbeat(128, timeOf(128), timeOf(70));
  world.truth.write(75, 'a/x', '75');
  await world.deliverAt(timeOf(130), await world.baseline(80));
  const time = timeOf(131);
  await world.deliverAt(time, await world.heartbeatAt(time, { end: '80', version: '80', time }));
  expect(await Promise.all([6, 81].map(read))).toEqual([
    [5, undefined],
    [75, undefined],
  ]);
});

test('old heartbeats that are sent again do not bring a dead forwarder to life', async () => {
  const { heartbeat, isAliveAt } = await start();
  for (const second of [2, 3, 4]) await heartbeat(60, timeOf(second));
  expect(await isAliveAt(60)).toEqual([false, false]);
});

test("where the bus's clock was ahead too, what was stored is put right when it comes back", async () => {
  const clock = off(2 * HOUR, 6, 10);
  const { read, changes } = await run(clock, clock, clock);
  expect(await Promise.all([8, 12, 19].map(read))).toEqual([
    [7, WARNED],
    [11, undefined],
    [19, undefined],
  ]);
  expect(await changes(2, 20)).toEqual([[3, 7, 11, 15, 19], [WARNED]]);
  expect(await changes(11, 20)).toEqual([[11, 15, 19], []]);
});

test.each([2 * HOUR, -2 * HOUR])(
  "where the bus's clock is off too, by %d ms, no read is wrong unwarned",
  async (by) => {
    const clock = off(by, 6, 10);
    const { read, isAliveAt } = await run(clock, clock, clock);
    for (let second = 2; second < 20; second++) {
      const [version, warning] = await read(second);
      if (warning === undefined) expect(version, `at ${second}`).toBe(Math.max(1, second - ((second + 1) % 4)));
    }
    expect([await isAliveAt(21), await isAliveAt(40)].flat()).toEqual([true, true, false, false]);
  },
);

test.each<[string, Clock]>([
  ['one jump only in part', (second) => timeOf(second) + (second < 6 ? 0 : second < 14 ? 2 * HOUR : MINUTE)],
  ['two jumps at once', (second) => off(HOUR, 6, 14)(second) + (10 <= second && second < 14 ? HOUR : 0)],
])('a step back that undoes %s is warned of from the first jump on', async (_name, clock) => {
  const { read } = await run(clock, clock, clock);
  expect(await Promise.all([2, 8, 12].map(read))).toEqual([
    [1, undefined],
    [3, WARNED],
    [3, WARNED],
  ]);
});

test('a change that arrives while times are being put right keeps its own', async () => {
  const { world, write, heartbeat, read } = await start();
  const ahead = (second: number) => timeOf(second) + 2 * HOUR;
  await heartbeat(4);
  await heartbeat(6, ahead(6), ahead(6), ahead(6));
  await write(7, ahead(7), ahead(7));
  // The table is slow: five seconds pass before the log is read for wrong times.
  const { table } = world.services;
  const query = table.query.bind(table);
  const slow = vi.spyOn(table, 'query').mockImplementation(async function* (asked) {
    if (asked.descending && asked.only?.includes('time')) {
      slow.mockRestore();
      await write(13, timeOf(13));
    }
    yield* query(asked);
  });
  await heartbeat(8);
  const during = await read(10);
  await heartbeat(14);
  await heartbeat(16);
  expect([during, await read(10), await read(15)]).toEqual([
    [7, WARNED],
    [7, WARNED],
    [13, undefined],
  ]);
});

test('a gap starts at the last heartbeat that arrived, even if nothing changed for a while after it', async () => {
  const { world, heartbeat, read } = await start();
  await heartbeat(4);
  world.truth.write(9, 'a/x', '9');
  await world.deliverAt(timeOf(10), await world.baseline(10));
  expect((await Promise.all([3, 5].map(read))).map(([version]) => version)).toEqual([1, '410']);
});

test('a snapshot that a clock dated ahead does not hide the baseline after it', async () => {
  const { world, write, read } = await start();
  const { table } = world.services;
  await write(3, timeOf(3));
  const first = await requireSnapshot(table, world.id, '1');
  await putSnapshot(table, world.id, { ...first, version: '3', parent: '1', time: timeOf(3) + 2 * HOUR });
  world.truth.write(10, 'a/x', '10');
  await world.deliverAt(timeOf(10), await world.baseline(10));
  const later = timeOf(3 * 3600);
  await world.deliverAt(later, await world.heartbeatAt(later, { end: '10', version: '10', time: later }));
  expect([(await read(6))[0], (await read(3 * 3600 - 60))[0]]).toEqual(['410', 10]);
});

test.each([
  { heldMs: 19_000, expected: [2, undefined] },
  { heldMs: undefined, expected: [1, WARNED] },
])(
  'a change is 19 seconds late, and the forwarder says that it held it for $heldMs ms',
  async ({ heldMs, expected }) => {
    const { world, heartbeat, read } = await start();
    await heartbeat(1);
    world.truth.write(2, 'a/x', '2');
    const [batch] = await world.batch(1, 2);
    await world.deliverAt(timeOf(21), [
      { ...batch!, Detail: JSON.stringify({ ...JSON.parse(batch!.Detail), heldMs }) },
    ]);
    await world.deliverAt(
      timeOf(30),
      await world.heartbeatAt(timeOf(30), { end: '2', version: '2', time: timeOf(30) }),
    );
    expect(await read(5)).toEqual(expected);
  },
);
