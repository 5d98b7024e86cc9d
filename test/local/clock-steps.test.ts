// The local queue, when the machine's clock is set back while a message waits.
import { afterEach, expect, test, vi } from 'vitest';
import { HOUR } from '../../lib/common/time.ts';
import { LocalQueue } from '../../lib/local/queue.ts';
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
