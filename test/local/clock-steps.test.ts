// Local mode's waits, when the machine's clock is set back in the middle of them.
import { afterEach, expect, test, vi } from 'vitest';
import { HOUR } from '../../lib/common/time.ts';
import { LocalQueue } from '../../lib/local/queue.ts';
import { sharedCluster } from '../support/cluster.ts';
import { proxyCluster } from '../support/fault-proxy.ts';
import { memoryLog, startTidemark } from '../support/tidemark.ts';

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

test('the next stamp is written, and a read of the future is refused', async ({ onTestFinished }) => {
  const cluster = await sharedCluster();
  const namespace = await cluster.namespace();
  const path = `/api/v1/namespaces/${namespace}/configmaps`;
  for (const name of ['a', 'b']) await cluster.ok('POST', path, { metadata: { name } });
  const proxy = await proxyCluster(cluster);
  const tidemark = await startTidemark({ clusters: { c: proxy }, selection: { include: ['cm'] } });
  onTestFinished(() => tidemark.stop().then(() => proxy.stop()));
  proxy.inject(({ method }) => method === 'PATCH', { before: setClockBack }, 1);
  await tidemark.request('PUT', '/v1/clusters/c/stamps/rule', { resource: 'cm', namespace, everyMs: HOUR });
  await waitFor(async () => expect((await cluster.ok('GET', `${path}/b`)).metadata.annotations).toBeDefined());

  // The clock goes back at each look, so a wait that went by it would never end.
  let now = Date.now();
  vi.spyOn(Date, 'now').mockImplementation(() => now--);
  expect((await tidemark.request('GET', `/clusters/c/at/${10 ** 12}${path}`)).status).toBe(504);
});
