import { authorize } from '../../auth/policy.ts';
import { listAssignments } from '../../bundles/assignment.ts';
import { isActiveIn } from '../../bundles/bundles.ts';
import type { Cluster } from '../../clusters/clusters.ts';
import { StatusError } from '../../common/errors.ts';
import { MAX_VALUES, MAX_VALUES_BYTES, type ClusterUpdate } from '../../contract/clusters.ts';
import type { Token } from '../../contract/tokens.ts';
import type { Services } from '../../store/services.ts';
import { queueBundles } from '../../work/reconcile.ts';

/** Merges a request's values into the stored ones. */
export function nextValues(
  token: Token,
  name: string,
  changes: ClusterUpdate['values'],
  current: Cluster | undefined,
): Cluster['values'] {
  if (changes === undefined) return current?.values;
  authorize(token, 'setClusterValues', name);
  const merged = Object.entries({ ...current?.values, ...changes });
  const pairs = merged.filter((pair): pair is [string, string] => pair[1] !== null);
  if (pairs.length > MAX_VALUES) {
    throw new StatusError(`a cluster may have ${MAX_VALUES} values, and "${name}" would have ${pairs.length}`);
  }
  const bytes = Buffer.byteLength(pairs.flat().join(''));
  if (bytes > MAX_VALUES_BYTES) {
    throw new StatusError(
      `a cluster's values and their keys may take ${MAX_VALUES_BYTES} bytes, and those of "${name}" would take ${bytes}`,
    );
  }
  return Object.fromEntries(pairs);
}

/**
 * Queues a check of each bundle that may use the cluster's labels or values. A sync would not do: while `ingest` is
 * behind, it skips the bundles that have no new revision.
 */
export async function queueSubstituted(services: Services, cluster: Cluster): Promise<void> {
  const checks = (await listAssignments(services.table, cluster))
    .filter(({ revision }) => revision?.options.substitute && isActiveIn(revision, cluster))
    .map(({ current }) => ({ cluster: cluster.name, bundle: current.bundle }));
  await queueBundles(services, checks, `values ${crypto.randomUUID()}`);
}
