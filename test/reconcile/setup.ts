import { afterAll, afterEach, beforeAll, beforeEach } from 'vitest';
import { sharedCluster, type TestCluster } from '../support/cluster.ts';
import { proxyCluster, type ClusterProxy } from '../support/fault-proxy.ts';
import { openRig, type Rig } from './rig.ts';

export let cluster: TestCluster;
export let rig: Rig;
export let namespace: string;

/** Gives each test of the file an empty table and a namespace. They share a proxy, so that schemas are fetched once. */
export function useRig(whichCluster = sharedCluster) {
  let proxy: ClusterProxy;
  beforeAll(async () => {
    cluster = await whichCluster();
    proxy = await proxyCluster(cluster);
  });
  beforeEach(async () => {
    proxy.liftAll();
    proxy.requests.length = 0;
    [rig, namespace] = await Promise.all([openRig(proxy), cluster.namespace()]);
  });
  afterEach(() => rig.stop());
  afterAll(() => proxy.stop());
}

export const configMaps = () => `/api/v1/namespaces/${namespace}/configmaps`;

export async function liveNames(): Promise<string[]> {
  return (await cluster.ok('GET', configMaps())).items.map(
    (item: { metadata: { name: string } }) => item.metadata.name,
  );
}

export const writes = () =>
  rig.proxy.requests.filter(({ method, path }) => method !== 'GET' && !path.includes('dryRun'));
