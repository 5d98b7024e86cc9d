// lib/inventory holds what Tidemark has done in each cluster: a record for each object, an inventory and a placement for
// each bundle, and a log of writes. lib/reconcile writes them, and status reads them. It imports bundles, apply (for the
// last-applied state), store, and the layers below those.
import { isDeepStrictEqual } from 'node:util';
import pMap from 'p-map';
import { possibleIds, type IndexEntry } from '../bundles/contents.ts';
import { objectOptionsOf } from '../bundles/object-options.ts';
import { chunked } from '../common/streams.ts';
import type { Options } from '../contract/bundles.ts';
import type { Repair, SyncStatus } from '../contract/status.ts';
import { digest } from '../kube/digest.ts';
import { apiVersionOf, splitObjectKey, type Resource } from '../kube/resource.ts';
import type { Version } from '../kube/version.ts';
import { objectId, type Header } from '../manifests/manifests.ts';
import { deleteDoc, toDoc, writeDoc, type Doc } from '../store/documents.ts';
import type { Item, Key, Table } from '../store/table.ts';
import type { HookRun } from './hook-runs.ts';
import { deleteLastApplied, type StoredLastApplied } from './last-applied.ts';

/** What Tidemark knows of one object of a cluster. There is one record, however many bundles name the object. */
export interface ObjectRecord extends Header {
  /** The bundle that owns the object. */
  bundle: string;
  /** Says which manifest and options `status` is about: see `desiredHashOf`. A dropped object has none. */
  desiredHash?: string | undefined;
  status: SyncStatus;
  /** The object that Tidemark created or adopted. Pruning never deletes an object with another uid. */
  uid?: string | undefined;
  /** A write was sent and its result was not stored, so an object with another uid may be ours too. */
  intent?: true | undefined;
  /** The keep mark in a dropped object's last manifest. It is copied here because that revision is not searched for ever. */
  keepMark?: string | undefined;
  /** The first version at which the object was seen to have that manifest, or else Tidemark's last write of it, with the revision that made it. */
  applied?: { desiredHash: string; epoch: number; version: Version; writtenBy?: number | undefined } | undefined;
  /** The revision that first created the object. An object that was adopted has none. */
  createdBy?: number | undefined;
  lastApplied?: StoredLastApplied | undefined;
  lastRepair?: Repair | undefined;
  /** The wave of its last manifest, by which it is pruned. */
  wave?: number | undefined;
  hookRun?: HookRun | undefined;
}

/** The same under the names that the stored format has. */
interface RecordJson extends Omit<ObjectRecord, 'desiredHash' | 'status' | 'lastApplied'> {
  spec?: string | undefined;
  verdict: SyncStatus;
  memory?: StoredLastApplied | undefined;
}

export function toRecord(item: Item): Doc<ObjectRecord> {
  const doc = toDoc<RecordJson>(item);
  const { spec: desiredHash, verdict: status, memory: lastApplied, ...same } = doc.value;
  return { ...doc, value: { ...same, desiredHash, status, lastApplied } };
}

function toJson({ desiredHash: spec, status: verdict, lastApplied: memory, ...same }: ObjectRecord): RecordJson {
  return { ...same, spec, verdict, memory };
}

export type Records = Map<string, Doc<ObjectRecord>>;

/**
 * A hash of what a revision asks of one object. A revision that leaves the object as it was keeps the hash, and so
 * rewrites no record.
 */
export function desiredHashOf(entry: IndexEntry, options: Options): string {
  const { observe, takeOver, ignore } = options;
  const own = objectOptionsOf(entry, options);
  return digest([entry.digest + (entry.valuesDigest ?? ''), observe, takeOver, ignore, ...(own ? [{ ...own }] : [])]);
}

export function recordsPartition(cluster: string): string {
  return `objects#${cluster}`;
}

export function recordKey(cluster: string, id: string): Key {
  return { pk: recordsPartition(cluster), sk: id };
}

export async function readRecords(table: Table, cluster: string, ids: readonly string[]): Promise<Records> {
  const keys = [...new Set(ids)].map((id) => recordKey(cluster, id));
  const batches = await pMap(chunked(keys, 100), (some) => table.getMany(some), { concurrency: 4 });
  return new Map(batches.flat().map((item) => [item.sk, toRecord(item)]));
}

/** Reads the records of a revision's objects, and returns a function that gives each one's. */
export async function readRecordsOf(
  table: Table,
  cluster: string,
  entries: readonly Header[],
): Promise<(entry: Header) => ObjectRecord | undefined> {
  const records = await readRecords(table, cluster, entries.flatMap(possibleIds));
  return (entry) => recordAmong(records, entry);
}

/** A manifest may name a namespace though its kind has none in this cluster, so its record has one of two ids. */
export function recordAmong(records: Records, entry: Header): ObjectRecord | undefined {
  return possibleIds(entry).flatMap((id) => records.get(id)?.value ?? [])[0];
}

/** The id of the object that has this key (`namespace/name`) in a resource. */
export function idAt(resource: Resource, key: string): string {
  return objectId({ apiVersion: apiVersionOf(resource), kind: resource.kind, ...splitObjectKey(key) });
}

/** The bundle that owns each of these objects, by key (`namespace/name`). Those with no owner are left out. */
export async function ownersOf(
  table: Table,
  cluster: string,
  resource: Resource,
  keys: readonly string[],
): Promise<Map<string, string>> {
  const records = await readRecords(
    table,
    cluster,
    keys.map((key) => idAt(resource, key)),
  );
  return new Map(
    keys.flatMap((key) => {
      const owner = records.get(idAt(resource, key))?.value.bundle;
      return owner === undefined ? [] : [[key, owner]];
    }),
  );
}

/** Replaces the record that was `seen`. Gives undefined if another worker has written it since. */
export async function writeRecord(
  table: Table,
  cluster: string,
  record: ObjectRecord,
  seen: Doc<ObjectRecord> | undefined,
): Promise<Doc<ObjectRecord> | undefined> {
  const written = await writeDoc(table, recordKey(cluster, objectId(record)), toJson(record), seen);
  // After a lost race the new blob is not deleted. The SDK resends a write whose reply was lost, so our first attempt
  // may have succeeded, and the winner may have kept that blob in the record.
  if (written === undefined) return undefined;
  const replaced = seen?.value.lastApplied;
  if (!isDeepStrictEqual(replaced, record.lastApplied)) await deleteLastApplied(table, cluster, replaced);
  return { ...written, value: record };
}

/** Gives false if another worker has written the record since it was `seen`. */
export async function deleteRecord(table: Table, cluster: string, seen: Doc<ObjectRecord>): Promise<boolean> {
  if (!(await deleteDoc(table, seen))) return false;
  await deleteLastApplied(table, cluster, seen.value.lastApplied);
  return true;
}
