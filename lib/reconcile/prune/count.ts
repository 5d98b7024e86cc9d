import { isActiveIn, type Desired, type Revision } from '../../bundles/bundles.ts';
import { RevisionIndex, possibleIds, readRevisionIndex, type IndexEntry } from '../../bundles/contents.ts';
import type { Cluster, ClusterServices } from '../../clusters/clusters.ts';
import { StatusError } from '../../common/errors.ts';
import { listInventory, readRecords, type ObjectRecord } from '../../inventory/records.ts';
import { identityOf, objectId, type Header, type Identity } from '../../manifests/manifests.ts';
import { MissingBlob } from '../../store/blobs.ts';
import type { Services } from '../../store/services.ts';
import type { BlobRef } from '../../wire/blob.ts';
import { readResult } from '../../work/jobs.ts';
import { readOtherOwners } from '../ownership.ts';
import { openContext } from '../context.ts';
import { pruneActionOf, mayBeOurs } from './dropped.ts';
import { droppedObjects } from './plan.ts';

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

/** Pruning asks an index only which objects it names, so the entries need no manifests. */
function indexOf(headers: readonly DraftHeader[]): RevisionIndex {
  return new RevisionIndex(headers.map((header) => ({ ...header, digest: '', piece: NOT_UPLOADED })));
}

/** Reads only the table, so it also answers for a cluster that is offline. */
export async function pruneCandidates(
  services: Services,
  cluster: Cluster,
  { bundle, desired, headers }: DraftRevision,
  current: Revision,
): Promise<PruneCandidates> {
  const { table } = services;
  const writes = isActiveIn(current, cluster) && !current.options.observe;
  const [members, stored, wanted] = await Promise.all([
    listInventory(table, cluster.name, bundle),
    readOtherOwners({ services, cluster }),
    writes ? readRevisionIndex(services, current) : new RevisionIndex([]),
  ]);
  const records = [...(await readRecords(table, cluster.name, members)).values()].map(({ value }) => value);
  const owned = records.filter((record) => record.bundle === bundle);
  const tried = new Set(owned.filter((record) => mayBeOurs(record) || record.verdict.state === 'Failed').map(objectId));
  const unwritten = wanted.entries
    .filter((entry) => !possibleIds(entry).some((id) => tried.has(id)))
    .map((entry): ObjectRecord => ({ ...entry, bundle, verdict: { state: 'Pending' }, intent: true }));

  const index = indexOf(headers);
  const claimants = [...stored.filter((other) => other.bundle !== bundle), { bundle, index }];
  const context = { cluster, bundle, desired, asked: true };
  const deletable = (some: readonly ObjectRecord[]): Identity[] =>
    some
      .filter((record) => !index.find(objectId(record)) && pruneActionOf(context, record, claimants).kind === 'delete')
      .filter((record) => wanted.find(objectId(record))?.keepMark === undefined)
      .map(identityOf);
  const total = new Set([...owned, ...unwritten].map(objectId)).size;
  return { total, written: deletable(owned), unwritten: deletable(unwritten) };
}

/** The job that asks the cluster. An object that could not be inspected counts as deleted, since it may be later. */
export async function planPrune(
  services: ClusterServices,
  cluster: Cluster,
  { bundle, desired }: Omit<DraftRevision, 'headers'>,
  input: BlobRef | undefined,
  deadline: number,
): Promise<Identity[]> {
  const index = indexOf(await readHeaders(services, cluster.name, input));
  const pass = { ...(await openContext(services, cluster, bundle, desired, { deadline })), index, asked: true };
  const dropped = await droppedObjects(pass, false);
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
