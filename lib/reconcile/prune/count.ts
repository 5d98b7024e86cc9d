import { assignmentOf } from '../../bundles/assignment.ts';
import { isActiveIn, type Desired, type Revision } from '../../bundles/bundles.ts';
import { possibleIds, readRevisionIndex, RevisionIndex, type IndexEntry } from '../../bundles/contents.ts';
import type { Cluster, ClusterServices } from '../../clusters/clusters.ts';
import { StatusError } from '../../common/errors.ts';
import { listInventory } from '../../inventory/inventory.ts';
import { readRecords, type ObjectRecord } from '../../inventory/records.ts';
import { amongObjects, identityOf, objectId, type Header, type Identity } from '../../manifests/manifests.ts';
import { MissingBlob } from '../../store/blobs.ts';
import type { Services } from '../../store/services.ts';
import type { BlobRef } from '../../wire/blob.ts';
import { readResult } from '../../work/jobs.ts';
import { readActiveBundles } from '../bundle-owners.ts';
import { openContext } from '../context.ts';
import { mayBeOurs, pruneActionOf } from './dropped.ts';
import { droppedObjects } from './preview.ts';

export type DraftHeader = Header & Pick<IndexEntry, 'leftOut'>;

/** A revision that is not stored. Only the headers of its objects are known, since nothing may be uploaded yet. */
export interface DraftRevision {
  bundle: string;
  desired: Omit<Desired, 'index'>;
  headers: readonly DraftHeader[];
}

/** The most that a revision could delete in one cluster. */
export interface PruneCandidates {
  /** How many objects the bundle has there, with those that earlier revisions left behind. */
  total: number;
  /** Only the cluster can say which of these are gone already, or are marked to be kept. */
  written: Identity[];
  /** The current revision may still write these at any moment before it is replaced. */
  unwritten: Identity[];
}

const NOT_UPLOADED: BlobRef = { version: 'not-uploaded', hash: '', size: 0 };

/** Pruning only asks an index which objects it names, so these entries need no manifests. */
function indexOf(headers: readonly DraftHeader[]): RevisionIndex {
  return new RevisionIndex(headers.map((header) => ({ ...header, digest: '', piece: NOT_UPLOADED })));
}

/**
 * Counts what a revision could delete, for `--max-prune`. It reads only the table, so it works while the cluster is
 * offline.
 */
export async function pruneCandidates(
  services: Services,
  cluster: Cluster,
  { bundle, desired, headers }: DraftRevision,
  current: Revision,
): Promise<PruneCandidates> {
  const { table } = services;
  // A cluster that waits for its stage may still write its earlier revision, and then the current one.
  const { revision: assigned = current } = await assignmentOf(table, current, cluster);
  const writing = [...new Set([assigned, current])].filter((one) => isActiveIn(one, cluster) && !one.options.observe);
  const [inventory, stored, indexes] = await Promise.all([
    listInventory(table, cluster.name, bundle),
    readActiveBundles({ services, cluster }),
    Promise.all(writing.map((revision) => readRevisionIndex(services, revision))),
  ]);
  const wanted = new RevisionIndex([
    ...new Map(indexes.flatMap(({ all }) => all).map((one) => [objectId(one), one])).values(),
  ]);
  const records = [...(await readRecords(table, cluster.name, inventory)).values()].map(({ value }) => value);
  const owned = records.filter((record) => record.bundle === bundle);
  const tried = new Set(owned.filter((record) => mayBeOurs(record) || record.status.state === 'Failed').map(objectId));
  const unwritten = wanted.entries
    .filter((entry) => !possibleIds(entry).some((id) => tried.has(id)))
    .map((entry): ObjectRecord => ({ ...entry, bundle, status: { state: 'Pending' }, intent: true }));

  const index = indexOf(headers);
  const owners = [...stored.filter((other) => other.bundle !== bundle), { bundle, index }];
  const context = { cluster, bundle, desired, asked: true };
  const deletable = (some: readonly ObjectRecord[]): Identity[] =>
    some
      .filter((record) => !index.find(objectId(record)) && pruneActionOf(context, record, owners).kind === 'delete')
      .filter((record) => wanted.find(objectId(record))?.keepMark === undefined)
      .map(identityOf);
  const total = new Set([...owned, ...unwritten].map(objectId)).size;
  const isNamed = amongObjects([...index.entries, ...index.hooks]);
  return { total, written: deletable(owned), unwritten: deletable(unwritten.filter((one) => !isNamed(one))) };
}

/**
 * The job that asks the cluster what would really be deleted. An object that could not be inspected counts, since it
 * may be deleted later.
 */
export async function planPrune(
  services: ClusterServices,
  cluster: Cluster,
  { bundle, desired }: Omit<DraftRevision, 'headers'>,
  input: BlobRef | undefined,
  deadline: number,
): Promise<Identity[]> {
  const index = indexOf(await readHeaders(services, cluster.name, input));
  const context = { ...(await openContext(services, cluster, bundle, desired, { deadline })), index, asked: true };
  const dropped = await droppedObjects(context, false);
  return dropped.filter(({ action }) => action === 'delete' || action === 'fail').map(({ object }) => object);
}

async function readHeaders({ table }: Services, cluster: string, input: BlobRef | undefined): Promise<DraftHeader[]> {
  try {
    if (input !== undefined) return JSON.parse((await readResult(table, cluster, input)).toString()) as DraftHeader[];
  } catch (error) {
    if (!(error instanceof MissingBlob)) throw error;
  }
  throw new StatusError('the request that started this job has stopped waiting for it');
}
