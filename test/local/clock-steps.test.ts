// The local queue and the trusted clock, when the machine's clock is set.
import { afterEach, expect, test, vi } from 'vitest';
import { HOUR, MINUTE } from '../../lib/common/time.ts';
import { LocalQueue } from '../../lib/local/queue.ts';
import { trustedClock } from '../../lib/local/trusted-clock.ts';
import { memoryLog } from '../support/tidemark.ts';

afterEach(() => vi.restoreAllMocks());

/** Unlike `eventually`, this does not go by the clock. */
const waitFor = (check: () => unknown) => vi.waitFor(check, { timeout: 30_000 });

function setClockBack() {
  const now = Date.now;
  vi.spyOn(Date, 'now').mockImplementation(() => now() - HOUR);
}

test('a message that failed comes again', async () => {
  let receives = 0;
  const invoke = async () => (++receives === 1 ? Promise.reject(new Error('once')) : { batchItemFailures: [] });
  const queue = new LocalQueue({ name: 'test', batchSize: 1, concurrency: 1, log: memoryLog(), invoke });
  queue.send('{}');
  await waitFor(() => expect(receives).toBe(1));
  setClockBack();
  await waitFor(() => expect(queue.size).toBe(0));
});

/** Each step is the minutes that the process has run, and the machine's time in minutes. Returns the trusted times. */
function trustedTimes(lastRunAt: number | undefined, ...steps: [running: number, time: number][]) {
  const [running, time] = [vi.spyOn(performance, 'now').mockReturnValue(0), vi.spyOn(Date, 'now').mockReturnValue(0)];
  const now = trustedClock(lastRunAt);
  return steps.map((step) => {
    running.mockReturnValue(step[0] * MINUTE);
    time.mockReturnValue(step[1] * MINUTE);
    return now() / MINUTE;
  });
}

test('a jump ahead is trusted only when it has lasted for ten minutes', () => {
  expect(trustedTimes(undefined, [1, 121], [2, 2], [20, 140], [29, 149], [30, 150])).toEqual([1, 2, 20, 29, 150]);
});

test('a second jump neither puts off the first nor is trusted with it', () => {
  expect(trustedTimes(undefined, [1, 101], [9, 209], [11, 211], [21, 221])).toEqual([1, 9, 111, 221]);
});

test('the time since the last run counts as a jump, and a step back is trusted at once', () => {
  expect(trustedTimes(-HOUR, [0, 0], [10, 10], [11, -100])).toEqual([-60, 10, -100]);
});
