// A purge hides values of one object in its recorded versions. It is stored once, for all epochs, and each head of the
// resource then gets its number. mask.ts applies it to reads, and maintain/erase.ts to the stored bytes.
import { StatusError } from '../../common/errors.ts';
import { collect, firstOf } from '../../common/streams.ts';
import { splitObjectKey } from '../../kube/resource.ts';
import type { Version } from '../../kube/version.ts';
import { queryDocs, writeDoc } from '../../store/documents.ts';
import type { Table } from '../../store/table.ts';
import { headKey, readHead, toHead, type Head } from './head.ts';
import type { StreamId } from './keys.ts';

export interface Purge {
  resource: string;
  /** Counted from 1 for each resource of a cluster. */
  number: number;
  kind: string;
  key: string;
  /** Without a path, every value but the object's identity is hidden. */
  field?: string | undefined;
  by: string;
  at: number;
  /** The purge covers this epoch up to `upTo`, and all of every earlier one. */
  epoch: number;
  upTo: Version;
  /** The objects that had the key. A later epoch may list one of them again. */
  uids: string[];
  /** The object that still had a value to hide. Its deletion will carry that value once more. */
  liveUid?: string | undefined;
  copies?: Copy[] | undefined;
}

/** A place that held a copy of the field's value. It is hidden between the nearest versions that had none there. */
export interface Copy {
  at: (string | number)[];
  after?: Version | undefined;
  before?: Version | undefined;
}

type ResourceOfCluster = Pick<StreamId, 'cluster' | 'resource'>;

/** Every reader of the resource holds them all in memory. */
const MAX_PURGES = 1000;
/** So that one namespace cannot use them up. */
const MAX_IN_NAMESPACE = 250;
const MAX_RACES = 20;

export function purgesPartition(cluster: string): string {
  return `purges#${cluster}`;
}

/** Lists the purges of one resource in order, or those of all. */
export async function listPurges(table: Table, cluster: string, resource?: string): Promise<Purge[]> {
  const query = { pk: purgesPartition(cluster), prefix: resource && `${resource}#` };
  return (await collect(queryDocs<Purge>(table, query))).map(({ value }) => value);
}

export async function lastPurgeNumber(
  table: Table,
  { cluster, resource }: ResourceOfCluster,
): Promise<number | undefined> {
  const query = { pk: purgesPartition(cluster), prefix: `${resource}#`, descending: true, pageSize: 1 };
  return (await firstOf(queryDocs<Purge>(table, query)))?.value.number;
}

/** The last number of each resource. It reads one item for each that has had a purge, however many it has had. */
export async function lastPurgeNumbers(table: Table, cluster: string): Promise<Map<string, number>> {
  const numbers = new Map<string, number>();
  for (let to: string | undefined; ;) {
    const query = { pk: purgesPartition(cluster), to, descending: true, pageSize: 1 };
    const last: Purge | undefined = (await firstOf(queryDocs<Purge>(table, query)))?.value;
    if (last === undefined) return numbers;
    numbers.set(last.resource, last.number);
    to = `${last.resource}#`;
  }
}

/** Throws unless there is room for another purge of the object. `purges` are those of its resource. */
export function checkRoom(purges: readonly Purge[], { resource, key }: Pick<Purge, 'resource' | 'key'>): void {
  const { namespace } = splitObjectKey(key);
  const neighbours = purges.filter((one) => splitObjectKey(one.key).namespace === namespace);
  const full = (count: string): StatusError => new StatusError(`${resource} has had ${count}, which is the most`, 409);
  if (purges.length >= MAX_PURGES) throw full(`${MAX_PURGES} purges`);
  if (namespace !== undefined && neighbours.length >= MAX_IN_NAMESPACE)
    throw full(`${MAX_IN_NAMESPACE} purges in the namespace ${namespace}`);
}

export async function addPurge(table: Table, cluster: string, wanted: Omit<Purge, 'number'>): Promise<Purge> {
  const { resource } = wanted;
  for (let race = 0; race < MAX_RACES; race++) {
    const purges = await listPurges(table, cluster, resource);
    checkRoom(purges, wanted);
    const number = purges.length + 1;
    const key = { pk: purgesPartition(cluster), sk: `${resource}#${String(number).padStart(6, '0')}` };
    const written = await writeDoc<Purge>(table, key, { ...wanted, number }, undefined);
    if (written !== undefined) return written.value;
  }
  throw new StatusError(`too many purges of ${resource} are running at once: try again`, 409);
}

/** Makes every later read of the stream apply the purges up to `number`. Returns the head, if the stream has one. */
export async function markPurged(table: Table, id: StreamId, number: number): Promise<Head | undefined> {
  const item = await table.update(
    headKey(id),
    { set: { purged: number } },
    { all: [{ present: 'pk' }, { any: [{ absent: 'purged' }, { below: ['purged', number] }] }] },
  );
  return item === undefined ? readHead(table, id) : toHead(id, item);
}

export function needsErasing({ id, erased, eraseFrom, erasing }: Head): boolean {
  return (id.purged ?? 0) > erased || eraseFrom !== undefined || erasing !== undefined;
}

/**
 * Asks for another pass over what is stored from the padded version `from` on. Call it after storing something that
 * may hold a purged value, with a head that was read after that.
 */
export async function askToErase(table: Table, seen: Head, from: string): Promise<void> {
  let head: Head | undefined = seen;
  for (let race = 0; race < MAX_RACES; race++, head = await readHead(table, seen.id)) {
    const asked = head?.eraseFrom;
    if (head === undefined || (asked !== undefined && asked <= from)) return;
    const isSet = await table.update(
      headKey(head.id),
      { set: { eraseFrom: from } },
      { all: [{ present: 'pk' }, asked === undefined ? { absent: 'eraseFrom' } : { equals: ['eraseFrom', asked] }] },
    );
    if (isSet !== undefined) return;
  }
  throw new Error(`the head of ${seen.id.resource} changed ${MAX_RACES} times while erasing was being asked for`);
}
