import type { Context, SQSBatchResponse, SQSEvent } from 'aws-lambda';
import { compactHandler } from '../../functions/compact.ts';
import { ingestHandler } from '../../functions/ingest.ts';
import { reconcileHandler } from '../../functions/reconcile.ts';
import { syncHandler } from '../../functions/sync.ts';
import type { Bus } from '../aws/bus.ts';
import type { QueueName, Queues } from '../aws/services.ts';
import { MINUTE } from '../common/time.ts';
import type { ClusterServices } from '../desired/clusters.ts';
import { printReadableJson } from '../kube/json.ts';
import { busEvent, invocation } from './lambda.ts';
import { LocalQueue } from './queue.ts';

/** The bus, the queues and the four functions behind them. */
export interface Runtime {
  services: ClusterServices;
  bus: Bus;
  queues: Record<QueueName | 'ingest', LocalQueue>;
  /** Fires the schedule once. */
  tick(): Promise<void>;
  stop(): Promise<void>;
}

const TIMEOUT = 5 * MINUTE;

export function startRuntime(base: Omit<ClusterServices, 'queues'>): Runtime {
  const send: Queues['send'] = async (name, messages) => {
    for (const { body, group, cause } of messages) queues[name].send(printReadableJson(body), { group, cause });
  };
  const services = { ...base, queues: { send } };
  const queue = (
    name: string,
    handler: (event: SQSEvent, context: Context) => Promise<SQSBatchResponse>,
    concurrency: number,
  ): LocalQueue =>
    new LocalQueue({
      name,
      batchSize: 1,
      concurrency,
      log: base.log,
      invoke: (event) => handler(event, invocation(TIMEOUT)),
    });

  const sync = syncHandler(services);
  const reconcile = reconcileHandler(services);
  const queues = {
    ingest: queue('ingest', ingestHandler(services), 4),
    compact: queue('compact', compactHandler(services), 2),
    reconcile: queue('reconcile', reconcile, 32),
    repair: queue('repair', reconcile, 32),
    sync: queue('sync', sync, 16),
  };

  const bus: Bus = {
    async send({ Source, DetailType, Detail }) {
      if (DetailType !== 'heartbeat') await queues.ingest.hasRoom();
      queues.ingest.send(JSON.stringify(busEvent(Source, DetailType, JSON.parse(Detail))));
    },
  };
  return {
    services,
    bus,
    queues,
    async tick() {
      await sync(busEvent('aws.events', 'Scheduled Event', {}), invocation(TIMEOUT));
    },
    async stop() {
      await Promise.all(Object.values(queues).map((one) => one.stop()));
    },
  };
}
