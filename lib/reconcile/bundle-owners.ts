import { findBundle, isActiveIn, listBundles } from '../bundles/bundles.ts';
import { readRevisionIndex, type RevisionIndex } from '../bundles/contents.ts';
import type { Cluster } from '../clusters/clusters.ts';
import type { ObjectRecord } from '../inventory/records.ts';
import { objectId } from '../manifests/manifests.ts';
import type { Services } from '../store/services.ts';
import type { ReconcileContext } from './context.ts';

/**
 * An object belongs to its bundle for as long as that bundle's current revision names it. After that, any bundle may
 * take it.
 */
export async function isOwnedElsewhere(context: ReconcileContext, record: ObjectRecord | undefined): Promise<boolean> {
  if (record === undefined || record.bundle === context.bundle) return false;
  const owner = await findBundle(context.services.table, record.bundle);
  if (owner === undefined || !isActiveIn(owner, context.cluster)) return false;
  return (await readRevisionIndex(context.services, owner)).find(objectId(record)) !== undefined;
}

export interface ActiveBundle {
  bundle: string;
  index: RevisionIndex;
}

/** What each bundle wants in the cluster right now. */
export async function readActiveBundles({
  services,
  cluster,
}: {
  services: Services;
  cluster: Cluster;
}): Promise<ActiveBundle[]> {
  const active = (await listBundles(services.table)).filter((revision) => isActiveIn(revision, cluster));
  return Promise.all(
    active.map(async (revision) => ({ bundle: revision.bundle, index: await readRevisionIndex(services, revision) })),
  );
}
