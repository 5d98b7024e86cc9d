import { blobId, blobPartition, deleteBlob } from '../aws/blobs.ts';
import { queryDocs } from '../aws/documents.ts';
import type { Services } from '../aws/services.ts';
import { DAY, HOUR } from '../common/time.ts';
import { findBundle, revisionsFrom } from './bundles.ts';
import type { Cluster } from './clusters.ts';
import { contentsOwner, piecesOf, timeKey, timeOfId, UPLOADS, type Upload } from './contents.ts';
import { sweepJobs } from './jobs.ts';
import { memoriesOwner } from './memories.ts';
import { removePausesOf } from './pauses.ts';
import { placementsPartition } from './placements.ts';
import { membersPartition, recordsPartition } from './records.ts';
import { sweepWrites } from './repairs.ts';

/** How long after its upload a blob may come into a revision. It is swept far later, whatever the clocks say. */
export const UPLOAD_LIFETIME = HOUR;
const UPLOAD_GRACE = DAY;
const UPLOADS_PER_SWEEP = 100;

/** Deletes expired jobs, notes of writes past the cluster's retention, and uploads that no revision came to use. */
export async function sweepDesired(services: Services, cluster: Cluster): Promise<void> {
  const { table, now } = services;
  await Promise.all([
    sweepJobs(table, cluster.name, now()),
    sweepWrites(table, cluster.name, now() - cluster.retentionMs),
    sweepUploads(services),
  ]);
}

async function sweepUploads(services: Services): Promise<void> {
  const { table, now } = services;
  const query = { pk: UPLOADS, to: timeKey(now() - UPLOAD_GRACE), pageSize: UPLOADS_PER_SWEEP };
  let count = 0;
  for await (const { key, value } of queryDocs<Upload>(table, query)) {
    if (!(await isUsed(services, value))) await deleteBlob(table, contentsOwner(value.bundle), value.ref);
    await table.delete(key);
    if (++count === UPLOADS_PER_SWEEP) return;
  }
}

async function isUsed(services: Services, { bundle, ref }: Upload): Promise<boolean> {
  const current = await findBundle(services.table, bundle);
  if (current === undefined) return false;
  const uploadedAt = timeOfId(ref.version);
  for await (const revision of revisionsFrom(services.table, current)) {
    if (revision.createdAt < uploadedAt - UPLOAD_LIFETIME) break;
    if (revision.index === undefined || revision.createdAt > uploadedAt + 2 * UPLOAD_LIFETIME) continue;
    const blobs = [revision.index, ...(await piecesOf(services.table, bundle, revision.index))];
    if (blobs.some((used) => blobId(used) === blobId(ref))) return true;
  }
  return false;
}

/** Deletes all that bundles keep about a cluster. The cluster's objects are left as they are. Safe to repeat. */
export async function forgetCluster({ table }: Services, name: string): Promise<void> {
  const partitions = [
    recordsPartition(name),
    blobPartition(memoriesOwner(name)),
    membersPartition(name),
    placementsPartition(name),
  ];
  for (const pk of partitions) await table.deleteAll({ pk });
  await Promise.all([sweepJobs(table, name), sweepWrites(table, name), removePausesOf(table, name)]);
}
