import { expect, onTestFinished, test, vi } from 'vitest';
import { startStore } from '../support/store.ts';
import { newWorld } from './world.ts';

test('the latest version stays readable when the log overtakes a baseline that is being stored', async () => {
  const store = await startStore();
  onTestFinished(() => store.stop());
  const [table, reader] = [store.table(), store.table()];
  const world = await newWorld(table, 'race');
  for (const version of [1, 2, 4, 6, 8]) world.truth.write(version, 'a/x', `${version}`);
  const latest = async () => {
    const { body } = await world.call('GET', '/clusters/race/api/v1/namespaces/a/configmaps/x', { table: reader });
    return body.data?.data ?? body.message;
  };
  await world.deliver(await world.baseline(1), await world.batch(1, 2));
  expect(await latest()).toBe('2');

  // One forwarder lists again at 5, while another goes on from 2.
  const put = table.put.bind(table);
  const racing = vi.spyOn(table, 'put').mockImplementation(async (item, condition) => {
    if (item.sk.startsWith('b#')) {
      racing.mockRestore();
      await world.deliver(await world.batch(2, 8));
    }
    return put(item, condition);
  });
  await world.deliver(await world.batch(5, 6), await world.baseline(5));
  expect(await world.stream()).toMatchObject({ baseline: '1', logEnd: '8' });
  expect(await latest()).toBe('8');
});
