import { collect } from '../common/streams.ts';
import { queryDocs, type Doc } from '../store/documents.ts';
import type { Key, Table } from '../store/table.ts';

export const MAX_RULES_PER_CLUSTER = 100;

/** An object must match all that is given. */
export interface StampRule {
  name: string;
  cluster: string;
  /** A resource's id. */
  resource: string;
  namespace?: string;
  selector?: string;
  ownerKind?: string;
  bundle?: string;
  everyMs: number;
  author: string;
  /** The last run that stamped, failed or was held up. */
  lastRun?: StampRun;
}

export interface StampRun {
  time: number;
  stamped: number;
  failed: number;
  /** The first failure, or why nothing could be done. */
  problem?: string;
  /** Where the next run starts, if this one did not reach the end. */
  cursor?: string;
  /** The objects that are failing. Those that were not tried in this run count as `failed` too. */
  retries?: StampRetry[];
}

export interface StampRetry {
  key: string;
  uid: string;
  /** Failures in a row. */
  attempts: number;
  /** It is not tried before this time. */
  at: number;
  problem: string;
}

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
