import { afterEach, expect, test, vi } from 'vitest';
import { Outbox } from '../../lib/forwarder/outbox.ts';
import { AWS_INTERVALS } from '../../lib/forwarder/settings.ts';
import { StreamSender } from '../../lib/forwarder/stream-sender.ts';
import { Windows } from '../../lib/forwarder/windows.ts';
import { MAX_HELD_MS } from '../../lib/wire/messages.ts';
import { eventually } from '../support/eventually.ts';

afterEach(() => vi.useRealTimers());

function senderFor({ managed = [] as string[], maxHeldMs = MAX_HELD_MS, time = 0 } = {}) {
  vi.useFakeTimers({ toFake: ['Date', 'performance'] });
  const sent: { to: string; heldMs?: number }[] = [];
  const outbox = new Outbox({ send: async ({ Detail }) => void sent.push(JSON.parse(Detail)) }, 'c', 1);
  const position = { resource: 'pods', apiVersion: 'v1', end: '1', version: '1', time };
  const capture = (body: Buffer) => ({
    key: 'a',
    version: `${parseInt(body.toString())}`,
    labels: {},
    bare: true,
    body,
  });
  const windows = new Windows(AWS_INTERVALS, { managed, maxHeldMs });
  const sender = new StreamSender(position, true, capture, { outbox, intervals: AWS_INTERVALS, windows });
  return { sender, windows, sent, ends: () => sent.map(({ to }) => to) };
}

const event = (version: number | string, type = 'MODIFIED') => ({ type, object: Buffer.from(`${version}`) });
const bookmark = (version: number) =>
  event(JSON.stringify({ metadata: { resourceVersion: `${version}` } }), 'BOOKMARK');
const range = (from: number, to: number) => Array.from({ length: to - from + 1 }, (_, n) => event(from + n));

async function* tenASecond(events: ReturnType<typeof event>[], failure?: Error) {
  for (const one of events) {
    vi.advanceTimersByTime(100);
    yield { events: [one], partial: false };
  }
  if (failure) throw failure;
}

test.each([
  { told: { managed: ['pods'] }, last: 21, ends: ['2', '5', '8', '11', '14', '17', '20', '21'] },
  { told: { maxHeldMs: 0 }, last: 21, ends: ['2', '12', '21'] },
  { told: {}, last: 62, ends: ['2', '32', '62'] },
])(
  'the window is short for a managed resource, and grows only if ingest allows it: %j',
  async ({ told, last, ends }) => {
    const made = senderFor(told);
    await made.sender.follow(tenASecond(range(2, last)));
    expect(made.ends()).toEqual(ends);
  },
);

test('a change to an object that Tidemark has written takes the held changes with it at once', async () => {
  const { sender, ends } = senderFor();
  await sender.follow(tenASecond([...range(2, 4), event('5 "manager":"tidemark"'), event(6)]));
  expect(ends()).toEqual(['2', '5']);
});

test('held changes outlast a bookmark and the end of a watch, and nothing claims to be past them', async () => {
  const { sender, sent, ends } = senderFor();
  const start = Date.now();
  await sender.follow(tenASecond([...range(2, 4), bookmark(9)]));
  expect([ends(), sender.heldUpTo]).toEqual([['2'], '4']);
  expect(sender.bookmark()).toMatchObject({ end: '2', version: '2', time: start + 200 });

  vi.advanceTimersByTime(5000);
  await sender.follow(tenASecond([bookmark(11)]));
  expect(sent.at(-1)).toMatchObject({ from: '2', to: '4', heldMs: 5300 });
  expect(sender.bookmark()).toMatchObject({ end: '4', version: '11', time: Date.now() });
});

test('held changes are sent when the watch fails, but not a deletion that others may share a version with', async () => {
  const { sender, ends } = senderFor();
  const following = sender.follow(tenASecond([...range(2, 4), event(5, 'DELETED')], new Error('cut')));
  await expect(following).rejects.toThrow('cut');
  expect([ends(), sender.heldUpTo, sender.progress.position.version]).toEqual([['2', '4'], undefined, '4']);
});

test('held changes are not sent when an event shows that one is missing among them', async () => {
  const { sender, ends } = senderFor();
  await expect(sender.follow(tenASecond([event(2), event(10), event(20), event(15)]))).rejects.toThrow('went back');
  await sender.release();
  expect(ends()).toEqual(['2']);
});

test('no bookmark vouches for the time of held changes that could not be sent', async () => {
  const { sender } = senderFor();
  await sender.follow(tenASecond(range(2, 4)));
  sender.progress.guard = { check: () => Promise.reject(new Error('down')) } as never;
  await sender.release();
  expect([sender.heldUpTo, sender.bookmark()]).toEqual([undefined, undefined]);
});

test("pods that are held back are sent when a bundle's workload changes, without waiting for another event", async () => {
  const { sender, windows, ends } = senderFor();
  async function* thenSilent() {
    yield* tenASecond(range(2, 20));
    setTimeout(() => windows.managedObjectChanged('batch/jobs', performance.now()), 10);
    await eventually(() => expect(ends()).toEqual(['2', '20']), { everyMs: 20 });
  }
  windows.managedObjectChanged('configmaps', performance.now());
  await sender.follow(thenSilent());
  expect(ends()).toEqual(['2', '20']);
});

test("Tidemark's own create does not wait for a long window", async () => {
  const { sender, ends } = senderFor();
  await sender.follow(tenASecond([...range(2, 4), event('5 "manager":"tidemark"', 'ADDED'), event(6)]));
  expect(ends()).toEqual(['2', '5']);
});

test('a deletion that a watch ended after is released with the rest', async () => {
  const { sender, ends } = senderFor();
  await sender.follow(tenASecond([...range(2, 3), event(4, 'DELETED')]));
  expect(ends()).toEqual(['2']);
  await sender.release();
  expect(ends()).toEqual(['2', '4']);
});

test('the window grows with the busy streams, and shrinks when they fall idle', () => {
  const windows = new Windows(AWS_INTERVALS, { managed: ['apps/deployments'], maxHeldMs: MAX_HELD_MS });
  const after = (resources: string[], now: number) => {
    for (const resource of resources) windows.sent(resource, now);
    return windows.of('pods', now);
  };
  expect(after(['apps/deployments'], 0)).toBe(1000);
  expect(after(['pods', 'pods'], 0)).toBe(3000);
  expect(after('abcdefghijklmn'.split(''), 1000)).toBe(20_000);
  expect(after(['pods'], 21_000)).toBe(20_000);
  expect(after([], 30_000)).toBe(3000);
});

test('times follow a clock that was ahead back down, and wait out a small step', () => {
  const { sender } = senderFor({ time: 9_000_000 });
  const times = [100_000, 7_300_000, 104_000, 103_900, 104_100].map((time) => {
    vi.setSystemTime(time);
    return sender.bookmark()?.time;
  });
  expect(times).toEqual([100_000, 7_300_000, 104_000, 104_000, 104_100]);
});
