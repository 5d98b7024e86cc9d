import { collect } from '../common/streams.ts';
import type { Key, Table } from '../store/table.ts';
import { FORMAT } from '../wire/format.ts';

/**
 * A bundle's inventory lists the ids of its objects in one cluster, which is how it finds the objects that it has
 * dropped.
 *
 * An id is added before the object's record names the bundle, and is removed after the record has stopped naming it. So
 * after a crash the inventory may have an id too many, but never one too few. The record says who owns the object.
 */
export function inventoryPartition(cluster: string): string {
  return `members#${cluster}`;
}

function inventoryKey(cluster: string, bundle: string, id: string): Key {
  return { pk: inventoryPartition(cluster), sk: `${bundle}#${id}` };
}

export async function listInventory(table: Table, cluster: string, bundle: string): Promise<string[]> {
  const items = await collect(table.query({ pk: inventoryPartition(cluster), prefix: `${bundle}#`, only: [] }));
  return items.map(({ sk }) => sk.slice(bundle.length + 1));
}

/** All the cluster's inventories, by bundle. */
export async function listInventories(table: Table, cluster: string): Promise<Map<string, string[]>> {
  const inventories = new Map<string, string[]>();
  for await (const { sk } of table.query({ pk: inventoryPartition(cluster), only: [] })) {
    const bundle = sk.slice(0, sk.indexOf('#'));
    if (!inventories.has(bundle)) inventories.set(bundle, []);
    inventories.get(bundle)?.push(sk.slice(bundle.length + 1));
  }
  return inventories;
}

/** The ids in all the cluster's inventories. */
export async function listAllInventories(table: Table, cluster: string): Promise<string[]> {
  return [...(await listInventories(table, cluster)).values()].flat();
}

export async function addToInventory(
  table: Table,
  cluster: string,
  bundle: string,
  ids: readonly string[],
): Promise<void> {
  await table.putMany([...new Set(ids)].map((id) => ({ ...inventoryKey(cluster, bundle, id), format: FORMAT })));
}

export async function removeFromInventory(
  table: Table,
  cluster: string,
  bundle: string,
  ids: readonly string[],
): Promise<void> {
  await table.deleteMany(ids.map((id) => inventoryKey(cluster, bundle, id)));
}
