import { eksClusterOf } from '../audit/eks-names.ts';
import { writesInBatch } from '../audit/events.ts';
import { auditedSince, storeWrites } from '../audit/store.ts';
import { authorize } from '../auth/policy.ts';
import { listTokens, revokeToken } from '../auth/tokens.ts';
import { requireCluster } from '../clusters/clusters.ts';
import type { AuditSource } from '../contract/clusters.ts';
import type { Table } from '../store/table.ts';
import type { Caller } from './caller.ts';

export async function getAuditSource({ services: { table }, token }: Caller, cluster: string): Promise<AuditSource> {
  authorize(token, 'manageCluster', cluster);
  const eks = eksClusterOf(await requireCluster(table, cluster));
  return { cluster, eks, auditedSince: await auditedSince(table, cluster) };
}

/** Takes a batch from the API server's audit webhook. All of it is checked before any of it is stored. */
export async function receiveAuditBatch(
  { services: { table, now }, token }: Caller,
  cluster: string,
  batch: Buffer,
): Promise<{ writes: number }> {
  authorize(token, 'sendAudit', cluster);
  const writes = writesInBatch(batch);
  await requireCluster(table, cluster);
  return { writes: await storeWrites(table, cluster, writes, now()) };
}

/** A removed cluster's API server would otherwise name users in the next cluster that gets its name. */
export async function revokeAuditTokens(table: Table, cluster: string): Promise<void> {
  for (const { id, role, clusters } of await listTokens(table)) {
    if (role === 'audit' && clusters?.includes(cluster)) await revokeToken(table, id);
  }
}
