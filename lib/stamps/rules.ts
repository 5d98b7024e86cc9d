import { collect } from '../common/streams.ts';
import type { StampRule } from '../contract/stamps.ts';
import { queryDocs, type Doc } from '../store/documents.ts';
import type { Key, Table } from '../store/table.ts';

export const MAX_RULES_PER_CLUSTER = 100;

function partition(cluster: string): string {
  return `stamps#${cluster}`;
}

export function stampRuleKey(cluster: string, name: string): Key {
  return { pk: partition(cluster), sk: name };
}

export async function listStampRules(table: Table, cluster: string): Promise<Doc<StampRule>[]> {
  return collect(queryDocs<StampRule>(table, { pk: partition(cluster) }));
}

export async function forgetStampRules(table: Table, cluster: string): Promise<void> {
  await table.deleteAll({ pk: partition(cluster) });
}
