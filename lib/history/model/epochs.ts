import { collect, firstOf } from '../../common/streams.ts';
import { queryDocs, readDoc, toItem, writeDoc } from '../../store/documents.ts';
import type { Key, Table } from '../../store/table.ts';
import { padEpoch, type EpochId } from './keys.ts';

/** A span of a cluster's life in which resourceVersions are comparable. A restore or a rebuild starts a new one. */
export interface Epoch extends EpochId {
  /** The UID of the `kube-system` namespace, which identifies the cluster. */
  uid: string;
  startedAt: number;
  reason: string;
  /**
   * This is set before the epoch's items are deleted. The last epoch of a removed cluster is kept in this state, so
   * that its number is not used again if the cluster is added back.
   */
  expiredAt?: number;
}

function partition(cluster: string): string {
  return `epochs#${cluster}`;
}

export function epochKey(id: EpochId): Key {
  return { pk: partition(id.cluster), sk: padEpoch(id.epoch) };
}

async function newestEpoch(table: Table, cluster: string): Promise<Epoch | undefined> {
  return (await firstOf(queryDocs<Epoch>(table, { pk: partition(cluster), descending: true, pageSize: 1 })))?.value;
}

/** Returns undefined until a forwarder has connected. */
export async function currentEpoch(table: Table, cluster: string): Promise<Epoch | undefined> {
  const epoch = await newestEpoch(table, cluster);
  return epoch?.expiredAt === undefined ? epoch : undefined;
}

export async function findEpoch(table: Table, id: EpochId): Promise<Epoch | undefined> {
  const epoch = (await readDoc<Epoch>(table, epochKey(id)))?.value;
  return epoch?.expiredAt === undefined ? epoch : undefined;
}

/** Lists the epochs oldest first, including the expired ones. */
export async function listEpochs(table: Table, cluster: string): Promise<Epoch[]> {
  return (await collect(queryDocs<Epoch>(table, { pk: partition(cluster) }))).map(({ value }) => value);
}

/** The epoch that was current at `time`, if it is still kept. */
export async function epochAt(table: Table, cluster: string, time: number): Promise<Epoch | undefined> {
  const epoch = (await listEpochs(table, cluster)).findLast(({ startedAt }) => startedAt <= time);
  return epoch?.expiredAt === undefined ? epoch : undefined;
}

/** Does nothing if an epoch other than `after` is current, so two forwarders that see one restore open one epoch. */
export async function openEpoch(table: Table, after: number | undefined, next: Omit<Epoch, 'epoch'>): Promise<void> {
  const newest = await newestEpoch(table, next.cluster);
  if (newest !== undefined && newest.expiredAt === undefined && newest.epoch !== after) return;
  const epoch = { ...next, epoch: (newest?.epoch ?? 0) + 1 };
  await writeDoc<Epoch>(table, epochKey(epoch), epoch, undefined);
}

export async function expireEpoch(table: Table, epoch: Epoch, now: number): Promise<void> {
  if (epoch.expiredAt === undefined) await table.put(toItem(epochKey(epoch), { ...epoch, expiredAt: now }));
}
