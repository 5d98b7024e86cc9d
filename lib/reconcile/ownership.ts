import { findBundle, isActiveIn, listBundles } from '../bundles/bundles.ts';
import { readIndex, type Index } from '../bundles/contents.ts';
import type { Cluster } from '../clusters/clusters.ts';
import type { ObjectRecord } from '../inventory/records.ts';
import { objectId } from '../manifests/manifests.ts';
import type { Services } from '../store/services.ts';
import type { Pass } from './pass.ts';

/** Another bundle keeps an object for as long as its current revision names it. After that any bundle may take it. */
export async function isOwnedElsewhere(pass: Pass, record: ObjectRecord | undefined): Promise<boolean> {
  if (record === undefined || record.bundle === pass.bundle) return false;
  const owner = await findBundle(pass.services.table, record.bundle);
  if (owner === undefined || !isActiveIn(owner, pass.cluster)) return false;
  return (await readIndex(pass.services, owner)).find(objectId(record)) !== undefined;
}

export interface Claimant {
  bundle: string;
  index: Index;
}

/** What each bundle wants in the cluster right now. */
export async function readClaimants({
  services,
  cluster,
}: {
  services: Services;
  cluster: Cluster;
}): Promise<Claimant[]> {
  const active = (await listBundles(services.table)).filter((revision) => isActiveIn(revision, cluster));
  return Promise.all(
    active.map(async (revision) => ({ bundle: revision.bundle, index: await readIndex(services, revision) })),
  );
}
