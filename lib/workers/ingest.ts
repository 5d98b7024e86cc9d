// lib/workers holds what each queue's function does with one message. The handlers in functions/ only unwrap the event.
// It may import service, reconcile, stamps and the layers below them, but not api or aws (see docs/architecture.md).
//
// This file is the `ingest` worker. A repair starts here, when a change to a managed object becomes readable:
//
//   1. functions/ingest.ts        takes a forwarder's bus event from the queue
//   2. `ingest`, below            drops it if its cluster or epoch is not kept, or it missed a redaction rule
//   3. history/write/store-message.ts  checks the batch of changes, and stores it in the log
//   4. history/write/log-end.ts   moves the log's end over it, unless an earlier batch is missing, and calls back
//   5. `followUpWorkFor`, below   makes that callback, which reads the changes if a bundle manages that resource
//   6. work/reconcile.ts          `queueChanged` finds each object's bundle, and sends a message to the repair queue
//
// Any change of such an object starts a repair, even to its status. Whether it is drift is decided later, when
// workers/reconcile.ts handles the message. A new baseline may hide changes, so it queues a check of every bundle. Any
// other drift that this flow misses is found by the periodic check (sync.ts).
import * as v from 'valibot';
import { findCluster, type Cluster } from '../clusters/clusters.ts';
import { timeFor, type HasTime } from '../common/deadline.ts';
import { StatusError } from '../common/errors.ts';
import { parseRfc3339 } from '../common/time.ts';
import { Time, validate } from '../common/validate.ts';
import { ClusterName } from '../contract/clusters.ts';
import { findEpoch } from '../history/model/epochs.ts';
import { readHead, type Head } from '../history/model/head.ts';
import { changesIn } from '../history/model/log.ts';
import { apiResourceOf } from '../history/model/streams.ts';
import { recordHeartbeat } from '../history/write/heartbeat.ts';
import { storeMessage, decompressMessage, type FollowUpWork } from '../history/write/store-message.ts';
import { parseJson } from '../kube/json.ts';
import { coversKind } from '../kube/redaction-rules.ts';
import type { Services } from '../store/services.ts';
import { HeartbeatSchema, BusMessageSchema, SOURCE_PREFIX, type BusMessage } from '../wire/messages.ts';
import { ruleSetOf } from '../wire/rule-set.ts';
import { queueCompaction, queueErasing } from '../work/compact.ts';
import { queueChanged, queueChecks } from '../work/reconcile.ts';

export interface Delivery {
  cluster: string;
  message: BusMessage;
  /** When the bus accepted the event, by its own clock. Without it, the forwarder's times are not checked. */
  sentAt?: number;
}

const BusTime = v.pipe(
  v.string(),
  v.transform((text) => parseRfc3339(text) ?? -1),
  v.minValue(0, 'must be an RFC 3339 time'),
  Time,
);
const Envelope = v.object({ source: v.string(), time: v.optional(BusTime), detail: BusMessageSchema });

/** The cluster's name comes only from the event's source, because that is the one field that IAM can restrict. */
export function parseDelivery(event: unknown): Delivery {
  const { source, time, detail } = validate(Envelope, event, 'the event');
  if (!source.startsWith(SOURCE_PREFIX))
    throw new StatusError(`the event's source does not start with ${SOURCE_PREFIX}`);
  const cluster = validate(ClusterName, source.slice(SOURCE_PREFIX.length), "the event's cluster");
  return { cluster, message: detail, sentAt: time };
}

/** Stores one message from a forwarder, and queues the work that it calls for. */
export async function ingest(
  services: Services,
  { cluster: name, message, sentAt }: Delivery,
  deadline: number = Infinity,
): Promise<void> {
  // A third of the time is reserved for finishing the current step.
  const hasTime = timeFor(((deadline - Date.now()) * 2) / 3);
  const { table, log, now } = services;
  const id = { cluster: name, epoch: message.epoch };
  const [cluster, epoch, head] = await Promise.all([
    findCluster(table, name),
    findEpoch(table, id),
    message.type === 'batch' ? readHead(table, { ...id, resource: message.resource }) : undefined,
  ]);
  if (cluster === undefined || epoch === undefined) {
    return log.warn('dropped an event of a cluster or an epoch that is not kept', id);
  }
  if (message.type !== 'heartbeat') {
    if (await missesRedaction(services, cluster, message, head)) {
      return log.info('dropped an event that predates the redaction rules', { ...id, resource: message.resource });
    }
    return storeMessage(table, name, { ...message, sentAt }, head, followUpWorkFor(services, cluster, hasTime));
  }
  const json = parseJson(decompressMessage(Buffer.from(message.bytes, 'base64')));
  const heartbeat = validate(HeartbeatSchema, json, 'the heartbeat');
  await recordHeartbeat(table, id, heartbeat, sentAt === undefined ? undefined : { sentAt, now });
}

/**
 * Whether the message may hold a value that a rule hides, because its forwarder had not heard of the rule. Dropping it
 * loses nothing: the forwarder captures it again, as it does with any message that does not arrive.
 */
async function missesRedaction(
  { table }: Services,
  cluster: Cluster,
  message: Exclude<BusMessage, { type: 'heartbeat' }>,
  known: Head | undefined,
): Promise<boolean> {
  const { id, rules } = ruleSetOf(cluster.redact);
  if (rules.length === 0 || message.rules === id) return false;
  if (message.type === 'baseline') return coversKind(rules, message.shape.kind);
  const head =
    known ?? (await readHead(table, { cluster: cluster.name, epoch: message.epoch, resource: message.resource }));
  const kind = head && (await apiResourceOf(table, head))?.kind;
  return kind === undefined || coversKind(rules, kind);
}

/**
 * Returns the callbacks with which history/write queues repairs, checks and compactions.
 *
 * They are callbacks because the work must be queued straight after each move of the log's end. Before the move, the
 * repair would not find the change in history. If `storeMessage` returned the batches instead, any failure before it returned
 * could lose repairs: one message can move the end over other batches that arrived early, and only that one message is
 * redelivered. And a redelivered part would find its batch's pending item deleted, and report nothing.
 *
 * The same batch can be reported twice, by a redelivery or by a second worker. That is harmless, because the queue
 * drops duplicates and a repair decides from current state.
 */
function followUpWorkFor(services: Services, cluster: Cluster, hasTime: HasTime): FollowUpWork {
  const { table } = services;
  const isManaged = ({ id }: Head): boolean => cluster.managed.includes(id.resource);
  return {
    hasTime,
    async queueRepairsAndCompaction(head, batches) {
      if (isManaged(head)) {
        const shape = await apiResourceOf(table, head);
        const changes = (await Promise.all(batches.map((batch) => changesIn(table, head.id, batch)))).flat();
        if (shape !== undefined) await queueChanged(services, cluster.name, shape, changes);
      }
      if (head.weight >= head.compactAt) await queueCompaction(services, [head], `weight ${head.compactAt}`);
    },
    queueErasing: (head) => queueErasing(services, [head]),
    async queueChecks(head) {
      const { epoch, resource } = head.id;
      // A baseline follows a gap in which any object may have drifted, so every bundle is checked.
      if (isManaged(head)) await queueChecks(services, cluster, `baseline ${epoch} ${resource}@${head.baseline}`);
    },
  };
}
