// Deletes stored data that is no longer needed. This is Tidemark's own housekeeping, so it takes no token.
import { expiredAudit } from '../audit/store.ts';
import { findBundle, findRevision, isExpired, revisionsFrom, type Revision } from '../bundles/bundles.ts';
import { contentsOwner, timeKey, timeOfId, UPLOADS, type Upload } from '../bundles/contents.ts';
import { removePausesOf } from '../bundles/pauses.ts';
import type { Cluster } from '../clusters/clusters.ts';
import { NO_DEADLINE, type HasTime } from '../common/deadline.ts';
import { DAY, HOUR } from '../common/time.ts';
import { inventoryPartition } from '../inventory/inventory.ts';
import { lastAppliedOwner } from '../inventory/last-applied.ts';
import { placementsPartition } from '../inventory/placements.ts';
import { recordsPartition } from '../inventory/records.ts';
import { expiredWrites } from '../inventory/writes.ts';
import { toldPartition } from '../notify/told.ts';
import { abandonedRequests } from '../relay/requests.ts';
import { forgetStampRules } from '../stamps/rules.ts';
import { blobPartition, deleteBlob } from '../store/blobs.ts';
import { queryDocs } from '../store/documents.ts';
import type { Services } from '../store/services.ts';
import type { Table } from '../store/table.ts';
import { blobId } from '../wire/blob.ts';
import { expiredJobs } from '../work/jobs.ts';
import { blobsOf, sweepRevisions, type RevisionSweep } from './revision-sweep.ts';

/**
 * A revision may use a blob for this long after its upload. An unused blob is deleted only after `UPLOAD_GRACE`, which
 * is far longer, so that clock skew cannot delete one that is about to be used.
 */
export const UPLOAD_LIFETIME = HOUR;
const UPLOAD_GRACE = DAY;
const UPLOADS_PER_SWEEP = 100;
const REVISIONS_SEARCHED = 300;

/**
 * Deletes expired jobs and relayed requests, write records and audit events that are older than the cluster's
 * retention, expired revisions, and uploads that no revision uses. If time runs out, the next sync continues.
 */
export async function deleteExpired(
  services: Services,
  cluster: Cluster,
  hasTime: HasTime = NO_DEADLINE,
): Promise<void> {
  const { table, now } = services;
  await Promise.all([
    table.clear(hasTime, expiredJobs(cluster.name, now())),
    cluster.access.type === 'relay' && table.clear(hasTime, [abandonedRequests(cluster.name, now())]),
    table.clear(hasTime, [expiredWrites(cluster.name, now() - cluster.retentionMs)]),
    table.clear(hasTime, [expiredAudit(cluster.name, now() - cluster.retentionMs)]),
    sweepUploads(services, hasTime),
  ]);
}

async function sweepUploads(services: Services, hasTime: HasTime): Promise<void> {
  const { table, now } = services;
  const query = { pk: UPLOADS, to: timeKey(now() - UPLOAD_GRACE), pageSize: UPLOADS_PER_SWEEP };
  const known: BlobsInUse = new Map();
  let count = 0;
  for await (const { key, value } of queryDocs<Upload | RevisionSweep>(table, query)) {
    if ('expiredBy' in value) {
      if (!(await sweepRevisions(services, value, hasTime))) return;
    } else if (!(await mayBeUsed(table, value, known))) {
      await deleteBlob(table, contentsOwner(value.bundle), value.ref);
    }
    await table.delete(key);
    if (++count === UPLOADS_PER_SWEEP || !hasTime()) return;
  }
}

/** The ids of the blobs that each revision uses, or undefined if its index is missing. One sweep reads each once. */
type BlobsInUse = Map<string, Set<string> | undefined>;

/**
 * Revisions are searched by number and never by time, since a clock may have been wrong when any of them was made. In
 * doubt the blob stays: that wastes a little space, where deleting it could lose a revision.
 */
async function mayBeUsed(table: Table, upload: Upload, known: BlobsInUse): Promise<boolean> {
  const current = await findBundle(table, upload.bundle);
  if (current === undefined) return false;
  const after = upload.after ?? (await lastRevisionBefore(table, current, timeOfId(upload.ref.version) - DAY));
  for (let number = after + 1; number <= current.number; number++) {
    if (number > after + REVISIONS_SEARCHED) return true;
    const key = `${upload.bundle}#${number}`;
    if (!known.has(key)) known.set(key, await blobIdsOf(table, current, number));
    if (known.get(key)?.has(blobId(upload.ref)) ?? true) return true;
  }
  return false;
}

async function lastRevisionBefore(table: Table, current: Revision, time: number): Promise<number> {
  for await (const { number, createdAt } of revisionsFrom(table, current)) if (createdAt < time) return number;
  return 0;
}

async function blobIdsOf(table: Table, current: Revision, number: number): Promise<Set<string> | undefined> {
  const revision = await findRevision(table, current, number);
  const blobs = revision && (await blobsOf(table, revision));
  // An expired revision that is gone, or partly so, uses nothing. Whatever it passed on is in a later one.
  return blobs === undefined && !isExpired(current, number) ? undefined : new Set(blobs?.map(blobId));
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
    toldPartition(name),
  ];
  return table.clear(hasTime, [
    ...partitions.map((pk) => ({ pk })),
    ...expiredJobs(name),
    expiredWrites(name),
    expiredAudit(name),
    abandonedRequests(name),
  ]);
}
