import * as v from 'valibot';
import type { Head } from '../history/model/head.ts';
import { streamName } from '../history/model/keys.ts';
import { ResourceIdSchema } from '../kube/resource.ts';
import type { Services } from '../store/services.ts';

export const CompactMessageSchema = v.variant('type', [
  v.object({ type: v.literal('stream'), cluster: v.string(), epoch: v.number(), resource: ResourceIdSchema }),
  /** Discard the cluster's expired epochs, and the cluster itself if it was removed. `purge` is the stored name. */
  v.object({ type: v.literal('purge'), cluster: v.string() }),
]);
export type CompactMessage = v.InferOutput<typeof CompactMessageSchema>;

export async function queueCompaction({ queues }: Services, heads: readonly Head[], cause: string): Promise<void> {
  const messages = heads.map(({ id }) => ({
    group: streamName(id),
    cause,
    topic: 'stream',
    body: { type: 'stream', cluster: id.cluster, epoch: id.epoch, resource: id.resource },
  }));
  await queues.send('compact', messages);
}

/** Erasing is part of a compaction. An earlier message must not pass for this one, since its pass may have ended. */
export async function queueErasing(services: Services, heads: readonly Head[]): Promise<void> {
  await queueCompaction(services, heads, `erase ${crypto.randomUUID()}`);
}

export async function queueDiscard({ queues }: Services, cluster: string, cause: string): Promise<void> {
  await queues.send('compact', [{ group: cluster, cause, topic: 'discard', body: { type: 'purge', cluster } }]);
}
