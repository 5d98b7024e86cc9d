import { deployedServices, onFirstUse, type DeployedServices } from '../../lib/aws/deployed.ts';
import type { ClusterServices } from '../../lib/clusters/clusters.ts';

// client-node loads `punycode`, and Lambda would log Node's notice about it as an error at each cold start.
process.noDeprecation ||= true;

/** For the two functions that reach clusters. A period with nothing to write loads no kubeconfig library. */
export function clusterServices(): DeployedServices & ClusterServices {
  const services = deployedServices();
  const connect = onFirstUse(async () => (await import('../../lib/aws/connect.ts')).connector(services.readSecret));
  return { ...services, connect: async (cluster) => (await connect())(cluster) };
}
