import * as v from 'valibot';
import { Name } from '../common/validate.ts';
import { ClusterName } from '../contract/clusters.ts';
import type { QueueMessage, Services } from '../store/services.ts';

export const NotifyMessageSchema = v.variant('type', [
  /** Look for changes of state among a bundle's objects in one cluster: those with these ids, or else all. */
  v.object({
    type: v.literal('objects'),
    cluster: ClusterName,
    bundle: Name,
    ids: v.optional(v.array(v.string())),
    /** The last id that a worker saw to before it ran out of time. */
    after: v.optional(v.string()),
  }),
  /** Look at the rollout of this bundle, or else of each. */
  v.object({ type: v.literal('rollouts'), bundle: v.optional(Name) }),
  /** Look for clusters that have fallen silent, or are heard again. */
  v.object({ type: v.literal('silence') }),
  /** Fold a receiver's notices, and send what is due. */
  v.object({ type: v.literal('deliver'), name: Name, id: v.string() }),
]);
export type NotifyMessage = v.InferOutput<typeof NotifyMessageSchema>;

const MOST_MERGED_IDS = 200;

/** Each receiver has a group of its own, so a slow one delays no other. */
function messageOf(body: NotifyMessage): QueueMessage {
  const about = body.type === 'objects' ? `${body.cluster}#${body.bundle}` : body.type === 'deliver' ? body.id : '';
  // A survey that resumes is not merged with a new one, which would send it back to the start each time.
  const resumes = body.type === 'objects' && body.after !== undefined;
  const topic = resumes ? 'rest' : (body.type === 'rollouts' && body.bundle) || '*';
  return { group: `notify ${body.type} ${about}`, cause: crypto.randomUUID(), topic, body };
}

export async function queueNotify(services: Services, messages: readonly NotifyMessage[]): Promise<void> {
  if (messages.length > 0) await services.queues.send('notify', messages.map(messageOf));
}

/** Only local mode has timers. On AWS the first tick of the schedule after `time` does the same. */
export function queueNotifyAt({ queues }: Services, message: NotifyMessage, time: number): void {
  queues.sendAt?.('notify', messageOf(message), time);
}

/** Merges two waiting messages of one group and topic. */
export function mergeNotify(earlier: NotifyMessage, later: NotifyMessage): NotifyMessage {
  if (earlier.type !== 'objects' || later.type !== 'objects') return later;
  // The one that has come further goes on, so that the last objects are reached. The next survey sees to those between.
  if (earlier.after !== undefined && later.after !== undefined) return earlier.after > later.after ? earlier : later;
  const ids = earlier.ids && later.ids && [...new Set([...earlier.ids, ...later.ids])];
  return { ...later, ids: ids !== undefined && ids.length <= MOST_MERGED_IDS ? ids : undefined };
}
