import { expect, test } from 'vitest';
import { eachMessage } from '../../functions/middleware.ts';
import { StatusError } from '../../lib/common/errors.ts';
import { LocalQueue } from '../../lib/local/queue.ts';
import { eventually } from '../support/eventually.ts';
import { memoryLog } from '../support/tidemark.ts';

function queueOf(handle: (body: unknown) => Promise<void>, getRemainingTimeInMillis = () => 30_000) {
  const log = memoryLog();
  const queue = new LocalQueue({
    name: 'test',
    batchSize: 10,
    concurrency: 4,
    log,
    invoke: (event) => eachMessage(log, event, { getRemainingTimeInMillis }, handle),
  });
  const send = (group: string, cause: string) => queue.send(JSON.stringify(`${group}${cause}`), { group, cause });
  return { send, log, drained: () => eventually(() => expect(queue.size).toBe(0)) };
}

test('a failed message holds up its own group alone, and only it and those after it come again', async () => {
  const seen: unknown[] = [];
  const { send, drained } = queueOf(async (body) => {
    seen.push(body);
    if (body === 'a2' && seen.indexOf('a2') === seen.length - 1) throw new StatusError('once');
  });
  for (const [group, cause] of ['a1', 'a2', 'a3', 'b1']) send(group!, cause!);
  await drained();
  expect(seen.filter((body) => body !== 'b1')).toEqual(['a1', 'a2', 'a2', 'a3']);
  expect(seen.indexOf('b1')).toBeLessThan(seen.lastIndexOf('a2'));
});

const WARNED = 'an attempt failed';
const RETURNED = 'a message failed, and will be tried again';

test.each([
  ['a passing fault is waited out in the invocation', 2, 0, [WARNED, WARNED]],
  ['a lasting fault goes back to the queue', 4, 0, [WARNED, WARNED, WARNED, RETURNED]],
  ['a fault late in the invocation goes back at once', 1, 16_000, [RETURNED]],
])('%s', async (_, faults, takesMs, logged) => {
  let [attempts, left] = [0, 30_000];
  const handle = async () => {
    left -= takesMs;
    if (++attempts <= faults) throw new Error('throttled');
  };
  const { send, drained, log } = queueOf(handle, () => left);
  send('a', '1');
  await drained();
  expect(attempts).toBe(faults + 1);
  expect(log.lines.map(({ message }) => message)).toEqual(logged);
});

test('a repeated cause is dropped', async () => {
  const seen: unknown[] = [];
  const { send, drained } = queueOf(async (body) => void seen.push(body));
  send('a', '1');
  await drained();
  send('a', '1');
  send('b', '1');
  await drained();
  expect(seen).toEqual(['a1', 'b1']);
});

test('a message that always fails is given up, and that is logged', async () => {
  const { send, drained, log } = queueOf(() => Promise.reject(new StatusError('always')));
  send('a', '1');
  await drained();
  expect(log.lines.map(({ message }) => message).at(-1)).toBe('gave up on a message');
});
