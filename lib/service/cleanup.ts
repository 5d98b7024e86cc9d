// Deletes stored data that is no longer needed. This is Tidemark's own housekeeping, so it takes no token.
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

/**
 * A revision may use a blob for this long after its upload. An unused blob is deleted only after `UPLOAD_GRACE`, which
 * is far longer, so that clock skew cannot delete one that is about to be used.
 */
export const UPLOAD_LIFETIME = HOUR;
const UPLOAD_GRACE = DAY;
const UPLOADS_PER_SWEEP = 100;

/**
 * Deletes expired jobs, write records that are older than the cluster's retention, and uploads that no revision uses.
 * If time runs out, the next sync continues.
 */
export async function deleteExpired(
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
 * Deletes everything that bundles and stamps have stored about a cluster. It does not touch the cluster's objects.
 * Returns false if time ran out, in which case another call continues.
 */
export async function forgetCluster(
  { table }: Services,
  name: string,
  hasTime: HasTime = NO_DEADLINE,
): Promise<boolean> {
  // Pauses and stamp rules are deleted first, because users see them and there are only a few.
  await Promise.all([removePausesOf(table, name), forgetStampRules(table, name)]);
  const partitions = [
    placementsPartition(name),
    recordsPartition(name),
    blobPartition(lastAppliedOwner(name)),
    inventoryPartition(name),
  ];
  return table.clear(hasTime, [...partitions.map((pk) => ({ pk })), ...expiredJobs(name), expiredWrites(name)]);
}
