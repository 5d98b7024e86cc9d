import pMap from 'p-map';
import type { IndexEntry } from '../bundles/contents.ts';
import { chunked, collect } from '../common/streams.ts';
import type { Options } from '../contract/bundles.ts';
import type { Repair, SyncStatus } from '../contract/status.ts';
import { digest } from '../kube/digest.ts';
import { apiVersionOf, splitObjectKey, type Resource } from '../kube/resource.ts';
import { objectId, type Header } from '../manifests/manifests.ts';
import { toDoc, type Doc } from '../store/documents.ts';
import type { Key, Table } from '../store/table.ts';
import type { BlobRef } from '../wire/blob.ts';
import { FORMAT } from '../wire/format.ts';

/** One per object of a cluster, whatever bundles name it. */
export interface ObjectRecord extends Header {
  bundle: string;
  /** The manifest and options that `verdict` is about: see `specOf`. */
  spec?: string | undefined;
  verdict: SyncStatus;
  /** The object that Tidemark created or adopted. Pruning deletes no other. */
  uid?: string | undefined;
  /** A write was sent with no result recorded, so an object with another uid may be ours too. */
  intent?: true | undefined;
  /** The keep mark of a dropped object's last manifest, for when that revision is too old to be looked for. */
  keepMark?: string | undefined;
  memory?: StoredLastApplied | undefined;
  lastRepair?: Repair | undefined;
}

export type StoredLastApplied = { text: string } | { blob: BlobRef };
export type Records = Map<string, Doc<ObjectRecord>>;

/** Stays the same through revisions that ask nothing new of the object, so that they rewrite no record. */
export function desiredHashOf(entry: IndexEntry, { observe, takeOver, ignore }: Options): string {
  return digest([entry.digest, observe, takeOver, ignore]);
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
  return new Map(batches.flat().map((item) => [item.sk, toDoc<ObjectRecord>(item)]));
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

/**
 * Members are how a bundle finds its records. One is added before the record names the bundle and removed after it has
 * stopped to, so there may be a member too many, and never one too few. The record decides.
 */
export function inventoryPartition(cluster: string): string {
  return `members#${cluster}`;
}

function memberKey(cluster: string, bundle: string, id: string): Key {
  return { pk: inventoryPartition(cluster), sk: `${bundle}#${id}` };
}

export async function listInventory(table: Table, cluster: string, bundle: string): Promise<string[]> {
  const items = await collect(table.query({ pk: inventoryPartition(cluster), prefix: `${bundle}#`, only: [] }));
  return items.map(({ sk }) => sk.slice(bundle.length + 1));
}

/** Of every bundle. */
export async function listAllInventories(table: Table, cluster: string): Promise<string[]> {
  const items = await collect(table.query({ pk: inventoryPartition(cluster), only: [] }));
  return items.map(({ sk }) => sk.slice(sk.indexOf('#') + 1));
}

export async function addToInventory(
  table: Table,
  cluster: string,
  bundle: string,
  ids: readonly string[],
): Promise<void> {
  await table.putMany([...new Set(ids)].map((id) => ({ ...memberKey(cluster, bundle, id), format: FORMAT })));
}

export async function removeFromInventory(
  table: Table,
  cluster: string,
  bundle: string,
  ids: readonly string[],
): Promise<void> {
  await table.deleteMany(ids.map((id) => memberKey(cluster, bundle, id)));
}
