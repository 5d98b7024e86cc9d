import { putPause } from '../bundles/pauses.ts';
import { findCluster, putCluster, type ClusterSettings } from '../clusters/clusters.ts';
import { identify } from '../forwarder/continuity.ts';
import { currentEpoch } from '../history/model/epochs.ts';
import { listPlacements } from '../inventory/placements.ts';
import type { KubeClient } from '../kube/client.ts';
import { forgetCluster } from '../service/cleanup.ts';
import { listStampRules } from '../stamps/rules.ts';
import type { Services } from '../store/services.ts';

/**
 * Makes a context a cluster. Many clusters share a context name (k3s calls each `default`), so one that is at another
 * address and has another identity is paused: it must not get what was meant for its namesake.
 */
export async function register(
  services: Services,
  name: string,
  client: KubeClient,
  settings: ClusterSettings,
): Promise<void> {
  const { table, log, now } = services;
  const { server } = client;
  const [known, epoch] = await Promise.all([findCluster(table, name), currentEpoch(table, name)]);
  // The removal of a cluster of this name may have run out of time.
  if (known === undefined) await forgetCluster(services, name);
  const was = known?.access.type === 'local' ? known.access.server : server;
  if (was !== server && epoch !== undefined && epoch.uid !== (await identify(client)).uid) {
    const writers = [...(await listPlacements(table, name)), ...(await listStampRules(table, name))];
    if (writers.length > 0) {
      const reason = `"${name}" was another cluster, at ${was}. To write to this one: tidemark resume --cluster ${name}`;
      await putPause(table, { cluster: name, author: 'tidemark up', since: now(), reason });
      log.warn(`paused, because ${reason}`);
    }
  }
  await putCluster(services, name, { ...settings, access: { type: 'local', server } });
}
