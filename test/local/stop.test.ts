import { expect, test, vi } from 'vitest';
import { sharedCluster } from '../support/cluster.ts';
import { startTidemark } from '../support/tidemark.ts';

test('a request that is cut off by a stop is not logged as a failure', async () => {
  const tidemark = await startTidemark({ clusters: { c: await sharedCluster() }, selection: { include: ['ns'] } });
  const { table } = tidemark.database;
  const query = table.query.bind(table);
  const [arrived, stopped, failed] = [0, 1, 2].map(() => Promise.withResolvers<void>());
  // The request waits here, and goes on once the database is closed.
  vi.spyOn(table, 'query').mockImplementation(async function* (asked) {
    if (asked.pk !== 'tokens') return yield* query(asked);
    arrived!.resolve();
    await stopped!.promise;
    try {
      yield* query(asked);
    } finally {
      setImmediate(() => failed!.resolve());
    }
  });
  const request = tidemark.request('GET', '/v1/tokens').catch(() => 'cut off');
  await arrived!.promise;
  await tidemark.stop();
  stopped!.resolve();
  await failed!.promise;
  expect(await request).toBe('cut off');
  expect(tidemark.log.lines.filter(({ level }) => level === 'error')).toEqual([]);
});
