import { afterEach, expect, test, vi } from 'vitest';
import { Outbox } from '../../lib/forwarder/outbox.ts';
import { AWS_INTERVALS } from '../../lib/forwarder/settings.ts';
import { StreamSender } from '../../lib/forwarder/stream-sender.ts';

afterEach(() => vi.useRealTimers());

test.each([
  { managed: false, ends: ['2', '12', '21'] },
  { managed: true, ends: ['2', '5', '8', '11', '14', '17', '20', '21'] },
])('the window is short only where a repair may be waiting: %j', async ({ managed, ends }) => {
  vi.useFakeTimers({ toFake: ['Date', 'performance'] });
  const sent: string[] = [];
  const outbox = new Outbox({ send: async ({ Detail }) => void sent.push(JSON.parse(Detail).to) }, 'c', 1);
  const position = { resource: 'pods', apiVersion: 'v1', end: '1', version: '1', time: 0 };
  const capture = (body: Buffer) => ({ key: 'a', version: body.toString(), labels: {}, bare: true, body });
  const sender = new StreamSender(position, true, capture, {
    outbox,
    intervals: AWS_INTERVALS,
    isManaged: () => managed,
  });
  async function* tenASecond() {
    for (let version = 2; version <= 21; version++) {
      vi.advanceTimersByTime(100);
      yield { events: [{ type: 'MODIFIED', object: Buffer.from(`${version}`) }], partial: false };
    }
  }
  await sender.follow(tenASecond());
  expect(sent).toEqual(ends);
});

test('times follow a clock that was ahead back down, and wait out a small step', () => {
  vi.useFakeTimers({ toFake: ['Date'] });
  const outbox = new Outbox({ send: async () => undefined }, 'c', 1);
  const position = { resource: 'pods', apiVersion: 'v1', end: '1', version: '1', time: 9_000_000 };
  const sender = new StreamSender(position, true, () => expect.unreachable(), {
    outbox,
    intervals: AWS_INTERVALS,
    isManaged: () => false,
  });
  const times = [100_000, 7_300_000, 104_000, 103_900, 104_100].map((time) => {
    vi.setSystemTime(time);
    return sender.bookmark()?.time;
  });
  expect(times).toEqual([100_000, 7_300_000, 104_000, 104_000, 104_100]);
});
