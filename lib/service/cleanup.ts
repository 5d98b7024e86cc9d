import { findBundle, revisionsFrom } from '../bundles/bundles.ts';
import { chunksOf, contentsOwner, timeKey, timeOfId, UPLOADS, type Upload } from '../bundles/contents.ts';
import { removePausesOf } from '../bundles/pauses.ts';
import type { Cluster } from '../clusters/clusters.ts';
import { NO_DEADLINE, type HasTime } from '../common/deadline.ts';
import { DAY, HOUR } from '../common/time.ts';
import { inventoryPartition } from '../inventory/inventory.ts';
import { lastAppliedOwner } from '../inventory/last-applied.ts';
import { placementsPartition } from '../inventory/placements.ts';
import { recordsPartition } from '../inventory/records.ts';
import { expiredWrites } from '../inventory/writes.ts';
import { forgetStampRules } from '../stamps/rules.ts';
import { blobPartition, deleteBlob } from '../store/blobs.ts';
import { queryDocs } from '../store/documents.ts';
import type { Services } from '../store/services.ts';
import { blobId } from '../wire/blob.ts';
import { expiredJobs } from '../work/jobs.ts';

/** How long after its upload a blob may come into a revision. It is swept far later, whatever the clocks say. */
export const UPLOAD_LIFETIME = HOUR;
const UPLOAD_GRACE = DAY;
const UPLOADS_PER_SWEEP = 100;

/**
 * Deletes expired jobs, notes of writes past the cluster's retention, and uploads that no revision came to use.
 * What there is no time for is left to the next period.
 */
export async function sweepDesired(
  services: Services,
  cluster: Cluster,
  hasTime: HasTime = NO_DEADLINE,
): Promise<void> {
  const { table, now } = services;
  await Promise.all([
    table.clear(hasTime, expiredJobs(cluster.name, now())),
    table.clear(hasTime, [expiredWrites(cluster.name, now() - cluster.retentionMs)]),
    sweepUploads(services, hasTime),
  ]);
}

async function sweepUploads(services: Services, hasTime: HasTime): Promise<void> {
  const { table, now } = services;
  const query = { pk: UPLOADS, to: timeKey(now() - UPLOAD_GRACE), pageSize: UPLOADS_PER_SWEEP };
  let count = 0;
  for await (const { key, value } of queryDocs<Upload>(table, query)) {
    if (!(await isUsed(services, value))) await deleteBlob(table, contentsOwner(value.bundle), value.ref);
    await table.delete(key);
    if (++count === UPLOADS_PER_SWEEP || !hasTime()) return;
  }
}

async function isUsed(services: Services, { bundle, ref }: Upload): Promise<boolean> {
  const current = await findBundle(services.table, bundle);
  if (current === undefined) return false;
  const uploadedAt = timeOfId(ref.version);
  for await (const revision of revisionsFrom(services.table, current)) {
    if (revision.createdAt < uploadedAt - UPLOAD_LIFETIME) break;
    if (revision.index === undefined || revision.createdAt > uploadedAt + 2 * UPLOAD_LIFETIME) continue;
    const blobs = [revision.index, ...(await chunksOf(services.table, bundle, revision.index))];
    if (blobs.some((used) => blobId(used) === blobId(ref))) return true;
  }
  return false;
}

/**
 * Deletes all that bundles and stamps keep about a cluster. The cluster's objects are left as they are.
 * False if the time was up first. Another call goes on.
 */
export async function forgetCluster(
  { table }: Services,
  name: string,
  hasTime: HasTime = NO_DEADLINE,
): Promise<boolean> {
  // These are few, and users see them, so they go first.
  await Promise.all([removePausesOf(table, name), forgetStampRules(table, name)]);
  const partitions = [
    placementsPartition(name),
    recordsPartition(name),
    blobPartition(lastAppliedOwner(name)),
    inventoryPartition(name),
  ];
  return table.clear(hasTime, [...partitions.map((pk) => ({ pk })), ...expiredJobs(name), expiredWrites(name)]);
}
