// The records of the objects in a bundle's inventory.
import { collect } from '../common/streams.ts';
import type { Item, Table } from '../store/table.ts';
import { listInventory, listInventories } from './inventory.ts';
import { readRecords, recordsPartition, toRecord, type Records } from './records.ts';

export async function readBundleRecords(table: Table, cluster: string, bundle: string): Promise<Records> {
  return readRecords(table, cluster, await listInventory(table, cluster, bundle));
}

/**
 * The same for every bundle of a cluster. The first call makes two queries, which are billed by their total size, where
 * a read by key costs a unit for each record. A record is parsed only for its bundle, so that damage stays there.
 */
export function recordsByBundle(table: Table, cluster: string): (bundle: string) => Promise<Records> {
  let reading: Promise<[Map<string, string[]>, Map<string, Item>]> | undefined;
  return async (bundle) => {
    reading ??= Promise.all([
      listInventories(table, cluster),
      collect(table.query({ pk: recordsPartition(cluster) })).then((all) => new Map(all.map((one) => [one.sk, one]))),
    ]);
    const [inventories, items] = await reading;
    const found = (inventories.get(bundle) ?? []).flatMap((id) => items.get(id) ?? []);
    return new Map(found.map((item) => [item.sk, toRecord(item)]));
  };
}
