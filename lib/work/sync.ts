import * as v from 'valibot';
import { ClusterName } from '../contract/clusters.ts';
import type { Services } from '../store/services.ts';

export const SyncMessageSchema = v.object({ cluster: ClusterName, tick: v.string() });
export type SyncMessage = v.InferOutput<typeof SyncMessageSchema>;

/**
 * Each cluster has its own message group, so an offline cluster delays no other. A schedule that fires twice gives the
 * same `tick`, so the queue drops the duplicate.
 */
export async function queueSync({ queues }: Services, clusters: readonly string[], tick: string): Promise<void> {
  await queues.send(
    'sync',
    clusters.map((cluster) => ({ group: cluster, cause: tick, topic: 'sync', body: { cluster, tick } })),
  );
}
