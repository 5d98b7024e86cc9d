import * as v from 'valibot';
import { ClusterName } from '../contract/clusters.ts';
import type { Services } from '../store/services.ts';

export const SyncMessageSchema = v.object({ cluster: ClusterName, tick: v.string() });
export type SyncMessage = v.InferOutput<typeof SyncMessageSchema>;

/** A group per cluster, so that one that is offline holds up no other. `tick` is the same if a schedule fires twice. */
export async function queueSync({ queues }: Services, clusters: readonly string[], tick: string): Promise<void> {
  await queues.send(
    'sync',
    clusters.map((cluster) => ({ group: cluster, cause: tick, topic: 'sync', body: { cluster, tick } })),
  );
}
