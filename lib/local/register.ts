import { findCluster, putCluster, type ClusterSettings } from '../clusters/clusters.ts';
import type { ClusterUpdate } from '../contract/clusters.ts';
import { identify } from '../forwarder/continuity.ts';
import { currentEpoch } from '../history/model/epochs.ts';
import type { KubeClient } from '../kube/client.ts';
import { discover } from '../kube/discovery.ts';
import { forgetCluster } from '../service/cleanup.ts';
import { checkedRules, nextRules } from '../service/clusters/redaction.ts';
import { pauseReplacedCluster } from '../service/clusters/replaced.ts';
import type { Services } from '../store/services.ts';

export type ContextSettings = Omit<ClusterSettings, 'redact'> & Pick<ClusterUpdate, 'redact'>;

/**
 * Registers a kubeconfig context as a cluster. Different clusters often share a context name (k3s names them all
 * `default`). If the name now has another address and another UID, the cluster is paused, so that it does not get the
 * bundles and stamps that were meant for the earlier one.
 */
export async function register(
  services: Services,
  name: string,
  client: KubeClient,
  settings: ContextSettings,
): Promise<void> {
  const { table } = services;
  const { server } = client;
  const [known, epoch] = await Promise.all([findCluster(table, name), currentEpoch(table, name)]);
  // An earlier cluster of this name may have been only partly removed, so finish that first.
  if (known === undefined) await forgetCluster(services, name);
  const was = known?.access.type === 'local' ? known.access.server : server;
  if (was !== server && epoch !== undefined && epoch.uid !== (await identify(client)).uid) {
    await pauseReplacedCluster(services, name, 'tidemark up', `was another cluster, at ${was}`);
  }
  // Labels are given only to a new cluster, so that a restart keeps what the user has made of them.
  const labels = known === undefined ? settings.labels : undefined;
  // A user who has changed the cluster over to the relay does not lose that at a restart.
  const access = known?.access.type === 'relay' ? undefined : ({ type: 'local', server } as const);
  const rules = settings.redact && checkedRules(settings.redact, (await discover(client)).resources);
  await putCluster(services, name, { ...settings, labels, access, redact: rules && nextRules(rules, known?.redact) });
}
