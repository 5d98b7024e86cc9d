// A stream that was quiet in the asked period is not read, and the answer is the one that reading it would give.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { rfc3339 } from '../../lib/common/time.ts';
import { addClockFault } from '../../lib/history/model/clock-faults.ts';
import { quietPeriodsOf } from '../../lib/history/model/quiet.ts';
import { API_RESOURCE, newWorld, streamIn, timeOf, type World } from '../history/world.ts';
import { meter, startStore, type TestStore } from '../support/store.ts';
import { ASKED_HOUR, forgetQuietPeriods, HOUR, mostlyIdle } from './mostly-idle.ts';

let store: TestStore;
beforeAll(async () => void (store = await startStore()));
afterAll(() => store.stop());

function ask(world: World, query: string, table = world.services.table) {
  world.services.clock.now = timeOf(100 * HOUR);
  return world.call('GET', `/v1/clusters/${world.id.cluster}/changes?${query}`, { table });
}

async function counted(world: World, query: string) {
  const client = store.client();
  const usage = meter(client);
  const { body } = await ask(world, query, store.table(client));
  return { requests: usage.requests, items: body.items };
}

test.each(['nothing', 'change', 'relist'] as const)('idle resources cost no request (later: %s)', async (later) => {
  const few = await mostlyIdle(store.table(), `few-${later}`, 5, later);
  const many = await mostlyIdle(store.table(), `many-${later}`, 15, later);
  for (const query of [ASKED_HOUR, `${ASKED_HOUR}&namespace=shop`, `${ASKED_HOUR}&net=true`]) {
    const [alone, among] = [await counted(few, query), await counted(many, query)];
    expect(alone.items).toHaveLength(query.includes('net') ? 5 : 25);
    expect(among.items).toEqual(alone.items);
    // The one more is for the epoch's clock faults.
    expect(among.requests).toBe(alone.requests + (later === 'nothing' ? 0 : 1));
  }
});

test('a head is not believed after a clock fault', async () => {
  const world = await mostlyIdle(store.table(), 'fault', 7, 'change');
  const before = await counted(world, ASKED_HOUR);
  await addClockFault(world.services.table, world.id, { from: timeOf(6 * HOUR), to: timeOf(7 * HOUR) });
  expect((await counted(world, ASKED_HOUR)).requests).toBeGreaterThan(before.requests + 2);
});

test('the answers are the same around disconnects, gaps, late batches and a change of scope', async () => {
  const world = await newWorld(store.table(), 'same');
  const start = async (name: string) => {
    const stream = streamIn(world.services, 'same', { ...API_RESOURCE, name, kind: name });
    stream.truth.write(1, 'shop/a', 'first');
    await stream.deliver(await stream.baseline(10));
    return stream;
  };
  const change = (stream: World, from: number, to: number, away?: { from: number; to: number }) => {
    stream.truth.write(to, 'shop/a', `${to}`);
    return stream.batch(from, to, undefined, away);
  };
  const away = (from: number, to: number) => ({ from: timeOf(from * HOUR), to: timeOf(to * HOUR) });
  const reportAway = (stream: World, end: number) =>
    stream.heartbeatAt(timeOf(5 * HOUR), {
      end: `${end}`,
      version: `${5 * HOUR}`,
      time: timeOf(5 * HOUR),
      away: away(4.2, 4.5),
    });

  const early = await start('early');
  await early.deliver(await reportAway(early, 10), await change(early, 10, 9 * HOUR));
  const late = await start('late');
  await late.deliver(await change(late, 10, 9 * HOUR), await reportAway(late, 10));
  const returned = await start('returned');
  await returned.deliver(await change(returned, 10, 9 * HOUR, away(4.2, 9)));
  const lost = await start('lost');
  lost.truth.write(6 * HOUR, 'shop/a', 'unseen');
  await lost.deliver(await lost.heartbeat(10, 4.5 * HOUR), await lost.baseline(7 * HOUR));
  await lost.deliver(await lost.heartbeat(7 * HOUR, 8 * HOUR), await change(lost, 7 * HOUR, 10 * HOUR));
  // A first forwarder's batch is held up until a second forwarder has listed the resource.
  const overtaken = await start('overtaken');
  const held = await change(overtaken, 10, 4.5 * HOUR);
  await overtaken.deliver(await overtaken.heartbeat(10, 7 * HOUR), await overtaken.baseline(9 * HOUR), held);
  const rescoped = await start('rescoped');
  await rescoped.deliver(await change(rescoped, 10, 7 * HOUR));
  const remade = streamIn(world.services, 'same', { ...API_RESOURCE, name: 'rescoped', namespaced: false });
  await remade.deliver(await remade.baseline(9 * HOUR));

  const streams = [early, late, returned, lost, overtaken, rescoped];
  const periods = await Promise.all(streams.map(async (one) => quietPeriodsOf(await one.stream()).length));
  expect(periods).toEqual([2, 2, 1, 2, 2, 0]);

  const answers = async () => {
    const found: Record<string, unknown> = {};
    for (const { id } of streams) {
      for (const hour of [2, 4, 5, 6.5, 8.5]) {
        const { from, to } = away(hour, hour + 1);
        const query = `kind=${id.resource}&namespace=shop&since=${rfc3339(from)}&until=${rfc3339(to)}`;
        for (const one of [query, `${query}&net=true`]) found[one] = await ask(world, one);
      }
    }
    return found;
  };
  const skipping = await answers();
  for (const text of ['was away', 'watch expired', 'modified']) expect(JSON.stringify(skipping)).toContain(text);
  await forgetQuietPeriods(world);
  expect(skipping).toEqual(await answers());
});
