import { checkCluster, seesCluster } from '../../auth/scope.ts';
import { findCluster, requireCluster } from '../../clusters/clusters.ts';
import type { Call } from '../http.ts';
import { parseAsOf, type AsOf } from '../../history/read/read.ts';

/** What `/clusters/C` or `/clusters/C/at/WHEN` names, and the Kubernetes path that follows. */
export interface ClusterAddress {
  cluster: string;
  asOf: AsOf;
  rest: string[];
}

const FOLLOWS_NAME = ['api', 'apis', 'at', 'openapi', 'version'];
const MAX_LOOKUPS = 4;

/**
 * kubectl turns a `%2F` in its server URL back into `/`, so the name of an EKS context arrives as several segments.
 * The name is the longest run of them that is a cluster, and so the token's scope is checked here, not by the router.
 *
 *   /clusters/arn:aws:eks:…:cluster/prod/api/v1/pods   →   arn:aws:eks:…:cluster/prod
 */
export async function addressOf({ segments: [, ...segments], services, token }: Call): Promise<ClusterAddress> {
  const ends = segments.flatMap((segment, index) => (index > 0 && FOLLOWS_NAME.includes(segment) ? index : []));
  const [shortest = 1, ...longer] = ends.slice(0, MAX_LOOKUPS);
  const nameUpTo = (end: number): string => segments.slice(0, end).join('/');
  for (const end of longer.toReversed()) {
    const name = nameUpTo(end);
    if (seesCluster(token, name) && (await findCluster(services.table, name)))
      return toAddress(name, segments.slice(end));
  }
  checkCluster(token, nameUpTo(shortest));
  const { name } = await requireCluster(services.table, nameUpTo(shortest));
  return toAddress(name, segments.slice(shortest));
}

function toAddress(cluster: string, tail: string[]): ClusterAddress {
  const [first, when = '', ...rest] = tail;
  return first === 'at' ? { cluster, asOf: parseAsOf(when), rest } : { cluster, asOf: {}, rest: tail };
}
