// What an idle cluster costs must not grow with its number of resources.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Acknowledgements } from '../../lib/forwarder/acknowledgements.ts';
import { Heartbeats } from '../../lib/forwarder/heartbeats.ts';
import { LOCAL_INTERVALS } from '../../lib/forwarder/settings.ts';
import { recordHeartbeat } from '../../lib/history/write/heartbeat.ts';
import { meter, startStore, type TestStore } from '../support/store.ts';
import { API_RESOURCE, newWorld, streamIn, timeOf, type World } from './world.ts';

const NAMES = Array.from({ length: 30 }, (_, n) => `things${n}`);
const EPOCH = { cluster: 'idle', epoch: 1 };

let store: TestStore;
let worlds: World[];
beforeAll(async () => {
  store = await startStore();
  const { services } = await newWorld(store.table(), EPOCH.cluster);
  worlds = NAMES.map((name) => streamIn(services, EPOCH.cluster, { ...API_RESOURCE, name }));
  for (const world of worlds) await world.deliver(await world.baseline(1));
});
afterAll(() => store.stop());

async function bytesRead(task: (table: World['services']['table']) => Promise<unknown>) {
  const client = store.client();
  const usage = meter(client);
  await task(store.table(client));
  return usage.bytesRead;
}

test('a heartbeat reads only the heads of streams that changed, and still waits for their batches', async () => {
  const beat = (at: number, firstEnd = '1') => {
    const streams = NAMES.map((name, n) => [name, { end: n ? '1' : firstEnd, version: `${at}`, time: timeOf(at) }]);
    const heartbeat = { time: timeOf(at), everyMs: 1000, server: {}, streams, problems: [], gone: [] };
    return bytesRead((table) => recordHeartbeat(table, EPOCH, heartbeat as never));
  };
  const watermarks = () => Promise.all(worlds.slice(0, 2).map(async (world) => (await world.stream()).watermark));
  const all = await beat(2);
  expect(await beat(3)).toBeLessThan(all / 10);
  expect(await watermarks()).toEqual(['3', '3']);

  expect(await beat(5, '4')).toBeLessThan(all / 5);
  expect(await watermarks()).toEqual(['3', '5']);
  const [first] = worlds;
  first!.truth.write(4, 'a/x', '');
  await first!.deliver(await first!.batch(1, 4));
  await beat(6, '4');
  expect(await watermarks()).toEqual(['6', '6']);
});

test('a forwarder asks only about what it still waits for, and about everything in one poll of ten', async () => {
  const positions = async (resources?: string[]) => {
    const query = resources === undefined ? '' : `?resources=${resources.join(',')}`;
    return (await worlds[0]!.call('GET', `/v1/clusters/idle/positions${query}`, { role: 'forwarder' })).body;
  };
  const settings = { intervals: LOCAL_INTERVALS } as never;
  const acks = new Acknowledgements(settings, { all: [] } as never, new Heartbeats());
  const { streams } = await positions();
  const poll = async (sent = streams) => {
    const asked = acks.toAskAbout(sent);
    const reply = await positions(asked);
    await acks.compare(sent, reply, 0, asked);
    acks.ready = true;
    return reply.streams.length;
  };
  const counts: number[] = [await poll(), await poll([{ ...streams[0], end: '99' }, ...streams.slice(1)])];
  for (let n = 0; n < 9; n++) counts.push(await poll());
  expect(counts).toEqual([30, 1, 0, 0, 0, 0, 0, 0, 0, 0, 30]);
  expect((await positions(NAMES)).message).toMatch(/"resources"/);
});
