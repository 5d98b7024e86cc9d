import { listAssignments, readAssignment, type Assignment } from '../bundles/assignment.ts';
import { isActiveIn, type Revision } from '../bundles/bundles.ts';
import { readRevisionIndex, type RevisionIndex } from '../bundles/contents.ts';
import type { Cluster } from '../clusters/clusters.ts';
import type { ObjectRecord } from '../inventory/records.ts';
import { objectId } from '../manifests/manifests.ts';
import type { Services } from '../store/services.ts';
import type { ReconcileContext } from './context.ts';

/** The revision that a cluster is to have, and the one that it waits for. An object that either names is wanted. */
function wantedIn(cluster: Cluster, { revision, current }: Assignment): Revision[] {
  return [...new Set([revision ?? current, current])].filter((one) => isActiveIn(one, cluster));
}

/** An object belongs to its bundle for as long as that bundle wants it. After that, any bundle may take it. */
export async function isOwnedElsewhere(context: ReconcileContext, record: ObjectRecord | undefined): Promise<boolean> {
  if (record === undefined || record.bundle === context.bundle) return false;
  const { services, cluster } = context;
  const owner = await readAssignment(services.table, record.bundle, cluster);
  for (const revision of owner === undefined ? [] : wantedIn(cluster, owner)) {
    if ((await readRevisionIndex(services, revision)).find(objectId(record)) !== undefined) return true;
  }
  return false;
}

export interface ActiveBundle {
  bundle: string;
  index: RevisionIndex;
}

/** What each bundle wants in the cluster right now. A bundle for whose stage the cluster waits is listed twice. */
export async function readActiveBundles({
  services,
  cluster,
}: {
  services: Services;
  cluster: Cluster;
}): Promise<ActiveBundle[]> {
  const active = (await listAssignments(services.table, cluster)).flatMap((one) => wantedIn(cluster, one));
  return Promise.all(
    active.map(async (revision) => ({ bundle: revision.bundle, index: await readRevisionIndex(services, revision) })),
  );
}
