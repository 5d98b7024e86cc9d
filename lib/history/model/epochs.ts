import { collect, firstOf } from '../../common/streams.ts';
import { queryDocs, readDoc, toItem, writeDoc } from '../../store/documents.ts';
import type { Key, Table } from '../../store/table.ts';
import { padEpoch, type EpochId } from './keys.ts';

export interface Epoch extends EpochId {
  /** Of the `kube-system` namespace: which cluster this is. */
  uid: string;
  startedAt: number;
  reason: string;
  /** Set before its items are deleted. The last epoch of a removed cluster stays so, and no number is used twice. */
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

/** Undefined until a forwarder has connected. */
export async function currentEpoch(table: Table, cluster: string): Promise<Epoch | undefined> {
  const epoch = await newestEpoch(table, cluster);
  return epoch?.expiredAt === undefined ? epoch : undefined;
}

export async function findEpoch(table: Table, id: EpochId): Promise<Epoch | undefined> {
  const epoch = (await readDoc<Epoch>(table, epochKey(id)))?.value;
  return epoch?.expiredAt === undefined ? epoch : undefined;
}

/** Oldest first, expired ones too. */
export async function listEpochs(table: Table, cluster: string): Promise<Epoch[]> {
  return (await collect(queryDocs<Epoch>(table, { pk: partition(cluster) }))).map(({ value }) => value);
}

/** The epoch that was current at `time`, if it is still kept. */
export async function epochAt(table: Table, cluster: string, time: number): Promise<Epoch | undefined> {
  const epoch = (await listEpochs(table, cluster)).findLast(({ startedAt }) => startedAt <= time);
  return epoch?.expiredAt === undefined ? epoch : undefined;
}

/** Opens an epoch only while `after` is the current one, so that two forwarders who see one restore open one epoch. */
export async function openEpoch(table: Table, after: number | undefined, next: Omit<Epoch, 'epoch'>): Promise<void> {
  const newest = await newestEpoch(table, next.cluster);
  if (newest !== undefined && newest.expiredAt === undefined && newest.epoch !== after) return;
  const epoch = { ...next, epoch: (newest?.epoch ?? 0) + 1 };
  await writeDoc<Epoch>(table, epochKey(epoch), epoch, undefined);
}

export async function expireEpoch(table: Table, epoch: Epoch, now: number): Promise<void> {
  if (epoch.expiredAt === undefined) await table.put(toItem(epochKey(epoch), { ...epoch, expiredAt: now }));
}
