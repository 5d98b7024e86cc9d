import * as v from 'valibot';
import { findCluster, type Cluster } from '../clusters/clusters.ts';
import { StatusError } from '../common/errors.ts';
import { parseRfc3339 } from '../common/time.ts';
import { Time, validate } from '../common/validate.ts';
import { ClusterName } from '../contract/clusters.ts';
import { findEpoch } from '../history/model/epochs.ts';
import { readHead, type Head } from '../history/model/head.ts';
import { changesIn } from '../history/model/log.ts';
import { apiResourceOf } from '../history/model/streams.ts';
import { recordHeartbeat } from '../history/write/heartbeat.ts';
import { record, unpacked, type RecordListener } from '../history/write/record.ts';
import { parseJson } from '../kube/json.ts';
import type { Services } from '../store/services.ts';
import { HeartbeatSchema, BusMessageSchema, SOURCE_PREFIX, type BusMessage } from '../wire/messages.ts';
import { queueCompaction } from '../work/compact.ts';
import { queueChanged, queueChecks } from '../work/reconcile.ts';

export interface Delivery {
  cluster: string;
  message: BusMessage;
  /** When the bus took the event, by its own clock. Without it, the forwarder's times are not checked. */
  sentAt?: number;
}

const BusTime = v.pipe(
  v.string(),
  v.transform((text) => parseRfc3339(text) ?? -1),
  v.minValue(0, 'must be an RFC 3339 time'),
  Time,
);
const Envelope = v.object({ source: v.string(), time: v.optional(BusTime), detail: BusMessageSchema });

/** The cluster is taken from the event's source alone, which is all that IAM can pin to a forwarder. */
export function parseDelivery(event: unknown): Delivery {
  const { source, time, detail } = validate(Envelope, event, 'the event');
  if (!source.startsWith(SOURCE_PREFIX))
    throw new StatusError(`the event's source does not start with ${SOURCE_PREFIX}`);
  const cluster = validate(ClusterName, source.slice(SOURCE_PREFIX.length), "the event's cluster");
  return { cluster, message: detail, sentAt: time };
}

/** Stores one message from a forwarder, and queues the work that it calls for. */
export async function ingest(services: Services, { cluster: name, message, sentAt }: Delivery): Promise<void> {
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
  if (message.type !== 'heartbeat')
    return record(table, name, { ...message, sentAt }, head, listenerFor(services, cluster));
  const beat = validate(HeartbeatSchema, parseJson(unpacked(Buffer.from(message.bytes, 'base64'))), 'the heartbeat');
  await recordHeartbeat(table, id, beat, sentAt === undefined ? undefined : { sentAt, now });
}

function listenerFor(services: Services, cluster: Cluster): RecordListener {
  const { table } = services;
  const isManaged = ({ id }: Head): boolean => cluster.managed.includes(id.resource);
  return {
    async onPassed(head, batches) {
      if (isManaged(head)) {
        const shape = await apiResourceOf(table, head);
        const changes = (await Promise.all(batches.map((batch) => changesIn(table, head.id, batch)))).flat();
        if (shape !== undefined) await queueChanged(services, cluster.name, shape, changes);
      }
      if (head.weight >= head.compactAt) await queueCompaction(services, [head], `weight ${head.compactAt}`);
    },
    async onBaseline(head) {
      const { epoch, resource } = head.id;
      // Anything may have changed in the gap before it.
      if (isManaged(head)) await queueChecks(services, cluster, `baseline ${epoch} ${resource}@${head.baseline}`);
    },
  };
}
