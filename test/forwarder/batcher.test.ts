import { expect, test } from 'vitest';
import { Batcher } from '../../lib/forwarder/batcher.ts';
import type { Change } from '../../lib/wire/entries.ts';

function change(type: Change['type'], version: number, body = '{}'): Change {
  return { key: 'a', type, version: `${version}`, time: 0, labels: {}, bare: true, body: Buffer.from(body) };
}

function afterSendingAt(time: number, ...changes: Change[]) {
  const batcher = new Batcher(() => 250);
  batcher.sent(0, time);
  for (const one of changes) batcher.add(one);
  return batcher;
}

test('a change waits for the end of the window, which after an idle period has passed', () => {
  expect(afterSendingAt(1000, change('ADDED', 1), change('MODIFIED', 2)).next(1010)).toEqual({ at: 1250, count: 2 });
});

test('a full batch, or a change to what Tidemark wrote, does not wait for it', () => {
  expect(afterSendingAt(1000, change('ADDED', 1, 'x'.repeat(2 ** 20))).next(1010)?.at).toBe(1000);
  expect(afterSendingAt(1000, change('MODIFIED', 1, '{"manager":"tidemark"}')).next(1010)?.at).toBeLessThan(1010);
  expect(afterSendingAt(1000, change('MODIFIED', 1, '{"manager":"tidemark-stamp"}')).next(1010)?.at).toBe(1250);
  expect(afterSendingAt(1000, change('ADDED', 1, '{"manager":"tidemark"}')).next(1010)?.at).toBe(1250);
});

test('deletions at the last version wait for a later version or for silence', () => {
  const batcher = afterSendingAt(0, change('MODIFIED', 7), change('DELETED', 8), change('DELETED', 8));
  expect(batcher.next(5000)).toEqual({ at: 250, count: 1 });
  batcher.sent(1, 0);
  expect(batcher.next(5000)).toEqual({ at: 5100, count: 2 });
  batcher.add(change('ADDED', 9));
  expect(batcher.next(5000)).toEqual({ at: 250, count: 3 });
});
