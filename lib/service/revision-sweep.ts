// Removes expired revisions from the table, with the blobs that only they use. bundles/history-limit.ts says why no new
// revision can begin to use one of those blobs.
import pMap from 'p-map';
import { findBundle, findRevision, isExpired, revisionKey, revisionsFrom, type Revision } from '../bundles/bundles.ts';
import { chunksOf, contentsOwner, timedId, UPLOADS } from '../bundles/contents.ts';
import { listClusters } from '../clusters/clusters.ts';
import type { HasTime } from '../common/deadline.ts';
import { HOUR } from '../common/time.ts';
import { placementsOf, revisionsNamedBy } from '../inventory/placements.ts';
import { deleteBlob, MissingBlob } from '../store/blobs.ts';
import { toItem } from '../store/documents.ts';
import type { Services } from '../store/services.ts';
import type { Table } from '../store/table.ts';
import { blobId, type BlobRef } from '../wire/blob.ts';

/**
 * Asks for the removal of what a revision lists as expired. It waits among the uploads, and so gets their grace and
 * costs an idle Tidemark no read.
 */
export interface RevisionSweep {
  bundle: string;
  expiredBy: number;
  at: number;
}

/** Call this before the revision is stored, so that a crash cannot lose it. It does no harm if that never happens. */
export async function scheduleRevisionSweep(
  { table, now }: Services,
  bundle: string,
  expiredBy: number,
): Promise<void> {
  const sweep: RevisionSweep = { bundle, expiredBy, at: now() };
  await table.put(toItem({ pk: UPLOADS, sk: timedId(sweep.at) }, sweep));
}

type StoredRevision = Pick<Revision, 'bundle' | 'number' | 'index'>;

/** Returns false if time ran out, in which case another call continues. Each call removes at least one revision. */
export async function sweepRevisions(
  { table, log }: Services,
  { bundle, expiredBy, at }: RevisionSweep,
  hasTime: HasTime,
): Promise<boolean> {
  const current = await findBundle(table, bundle);
  const decided = current && (await findRevision(table, current, expiredBy));
  // If the apply failed, a later one may have taken the number. That has its own sweep, and its own grace.
  if (current === undefined || decided === undefined || decided.createdAt > at + HOUR) return true;

  // A check that was running during the apply may have given a cluster a revision that then expired.
  const clusters = (await listClusters(table)).map(({ name }) => name);
  const inClusters = new Set([...(await placementsOf(table, bundle, clusters)).values()].flatMap(revisionsNamedBy));
  const [going, staying]: [StoredRevision[], StoredRevision[]] = [[], []];
  for await (const { number, index } of revisionsFrom(table, current)) {
    (isExpired(decided, number) && !inClusters.has(number) ? going : staying).push({ bundle, number, index });
  }
  if (going.length === 0) return true;

  const spared = new Set<string>();
  const spare = async (revision: StoredRevision): Promise<boolean> => {
    const blobs = await blobsOf(table, revision);
    for (const ref of blobs ?? []) spared.add(blobId(ref));
    // A later sweep may be removing an expired revision at this moment.
    return blobs !== undefined || isExpired(current, revision.number);
  };
  if ((await pMap(staying, spare, { concurrency: 8 })).includes(false)) {
    log.warn("old revisions are not removed, because another revision's index is missing", { bundle });
    return true;
  }

  for (const [i, revision] of going.reverse().entries()) {
    if (i > 0 && !hasTime()) return false;
    // The index goes after its chunks and the revision last, so that after a crash the rest can still be found.
    for (const ref of (await blobsOf(table, revision)) ?? (revision.index ? [revision.index] : [])) {
      if (spared.has(blobId(ref))) continue;
      await deleteBlob(table, contentsOwner(bundle), ref);
      spared.add(blobId(ref));
    }
    await table.delete(revisionKey(bundle, revision.number));
  }
  log.info('removed old revisions', { bundle, count: going.length });
  return true;
}

/** A revision's chunks and then its index, or undefined if the index is missing. */
export async function blobsOf(table: Table, { bundle, index }: StoredRevision): Promise<BlobRef[] | undefined> {
  if (index === undefined) return [];
  try {
    return [...(await chunksOf(table, bundle, index)), index];
  } catch (error) {
    if (error instanceof MissingBlob) return undefined;
    throw error;
  }
}
