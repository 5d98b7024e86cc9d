import { deployedServices, onFirstUse, type DeployedServices } from '../../lib/aws/deployed.ts';
import { deployedRelay } from '../../lib/aws/relay.ts';
import type { ClusterServices } from '../../lib/clusters/clusters.ts';
import { relayConnector } from '../../lib/relay/client.ts';

// client-node loads `punycode`, and Lambda would log Node's notice about it as an error at each cold start.
process.noDeprecation ||= true;

/**
 * Builds the services of `reconcile` and `sync`. The kubeconfig library is loaded only when one connects to a cluster.
 */
export function clusterServices(): DeployedServices & ClusterServices {
  const deployed = deployedServices();
  const services = { ...deployed, relay: deployedRelay(deployed.readSecret) };
  const connectRelayed = relayConnector(services);
  const connect = onFirstUse(async () => (await import('../../lib/aws/connect.ts')).connector(services.readSecret));
  return {
    ...services,
    connect: async (cluster) =>
      cluster.access.type === 'relay' ? connectRelayed(cluster) : (await connect())(cluster),
  };
}
