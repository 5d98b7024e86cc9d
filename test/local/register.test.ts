import { afterAll, beforeAll, expect, test } from 'vitest';
import { pauseOver, readPauses } from '../../lib/bundles/pauses.ts';
import { findCluster, putCluster } from '../../lib/clusters/clusters.ts';
import { identify } from '../../lib/forwarder/continuity.ts';
import { openEpoch } from '../../lib/history/model/epochs.ts';
import { placementKey } from '../../lib/inventory/placements.ts';
import { register } from '../../lib/local/register.ts';
import { toItem } from '../../lib/store/documents.ts';
import { sharedCluster } from '../support/cluster.ts';
import { startStore, testServices, type TestStore } from '../support/store.ts';

let store: TestStore;
beforeAll(async () => {
  store = await startStore();
});
afterAll(() => store.stop());

test.each([
  { name: 'namesake', moved: true, sameUid: false, bundles: true, paused: true },
  { name: 'rebuilt', moved: false, sameUid: false, bundles: true, paused: false },
  { name: 'moved', moved: true, sameUid: true, bundles: true, paused: false },
  { name: 'only-recorded', moved: true, sameUid: false, bundles: false, paused: false },
])('a context that is $name is paused: $paused', async ({ name, moved, sameUid, bundles, paused }) => {
  const { client } = await sharedCluster();
  const services = testServices(store.table());
  await register(services, name, moved ? { ...client, server: 'https://127.0.0.1:1' } : client, {});
  const uid = sameUid ? (await identify(client)).uid : 'another';
  await openEpoch(services.table, undefined, { cluster: name, uid, reason: 'test', startedAt: 0 });
  if (bundles) await services.table.put(toItem(placementKey(name, 'shop'), { bundle: 'shop' }));

  await register(services, name, client, {});
  expect(pauseOver(await readPauses(services), name) !== undefined).toBe(paused);
});

test('a new cluster gets its labels, and a restart keeps what the user made of them', async () => {
  const { client } = await sharedCluster();
  const services = testServices(store.table());
  const start = async () => {
    await register(services, 'canary', client, { labels: { env: 'canary' } });
    return (await findCluster(services.table, 'canary'))!.labels;
  };
  expect(await start()).toEqual({ env: 'canary' });
  await putCluster(services, 'canary', { labels: { tier: 'web' } });
  expect(await start()).toEqual({ tier: 'web' });
});
