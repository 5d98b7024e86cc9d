import { afterAll, expect, test } from 'vitest';
import { checkCluster, EpochEnded, identify } from '../../lib/forwarder/continuity.ts';
import { sharedCluster } from '../support/cluster.ts';
import { proxyCluster } from '../support/fault-proxy.ts';

const proxy = await proxyCluster(await sharedCluster());
afterAll(() => proxy.stop());

test('an aggregated API that does not answer cannot fail or hide the check of the cluster', async () => {
  // A cut connection gives the same error as a timeout, without the wait.
  proxy.inject(({ path }) => path.startsWith('/apis/metrics.example.com/'), { cut: true });
  const { uid } = await identify(proxy.client);
  const ahead = { end: '999999999', version: '999999999', time: 0 };
  const aggregated = { ...ahead, resource: 'metrics.example.com/samples', apiVersion: 'metrics.example.com/v1' };
  const builtIn = { ...ahead, resource: 'apps/deployments', apiVersion: 'apps/v1' };
  const { signal } = new AbortController();
  await expect(checkCluster(proxy.client, uid, [aggregated], signal)).resolves.toBeUndefined();
  await expect(checkCluster(proxy.client, uid, [aggregated, builtIn], signal)).rejects.toThrow(EpochEnded);
});
