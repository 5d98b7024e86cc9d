import type { Context, SQSBatchResponse, SQSEvent } from 'aws-lambda';
import { compactHandler } from '../../functions/compact.ts';
import { ingestHandler } from '../../functions/ingest.ts';
import { notifyHandler } from '../../functions/notify.ts';
import { reconcileHandler } from '../../functions/reconcile.ts';
import { syncHandler } from '../../functions/sync.ts';
import type { ClusterServices } from '../clusters/clusters.ts';
import { DAY, MINUTE } from '../common/time.ts';
import { sleep } from '../common/wait.ts';
import { printReadableJson } from '../kube/json.ts';
import type { QueueMessage, QueueName, Queues } from '../store/services.ts';
import type { Bus } from '../wire/bus.ts';
import { mergeNotify, type NotifyMessage } from '../work/notify.ts';
import { mergeChanged, type ChangedMessage } from '../work/reconcile.ts';
import { LocalBus } from './bus.ts';
import { busEvent, invocation } from './lambda.ts';
import { LocalQueue, type QueueOptions } from './queue.ts';

/** Local mode's stand-in for AWS: the bus, the queues and the functions that consume them. */
export interface Runtime {
  services: ClusterServices;
  bus: Bus;
  queues: Record<QueueName | 'ingest', LocalQueue>;
  /** Fires the schedule once. */
  tick(): Promise<void>;
  /** Skips the tick while `ingest` has a backlog, for up to a minute, because all the functions share one thread. */
  tickUnlessBehind(): Promise<void>;
  stop(): Promise<void>;
}

const TIMEOUT = 5 * MINUTE;
const MAX_TIME_BETWEEN_TICKS = MINUTE;
/** `notify` shares the thread with repairs. It waits this long after each message, so that the group's next ones merge. */
const NOTIFY_PAUSE = 500;

export function startRuntime(base: Omit<ClusterServices, 'queues'>): Runtime {
  const send: Queues['send'] = async (name, messages) => {
    for (const { body, ...fifo } of messages) queues[name].send(printReadableJson(body), fifo);
  };
  const timers = new Map<string, NodeJS.Timeout>();
  const sendAt = (name: QueueName, message: QueueMessage, time: number): void => {
    clearTimeout(timers.get(message.group));
    const fire = (): void => {
      timers.delete(message.group);
      // If the queue is full, the schedule sends the message.
      send(name, [message]).catch(() => undefined);
    };
    timers.set(message.group, setTimeout(fire, Math.min(Math.max(time - base.now(), 0) + 1, DAY)).unref());
  };
  const services = { ...base, queues: { send, sendAt } };
  const queue = (
    name: string,
    handler: (event: SQSEvent, context: Context) => Promise<SQSBatchResponse>,
    concurrency: number,
    options: Pick<QueueOptions, 'isThrottled' | 'merge'> = {},
  ): LocalQueue =>
    new LocalQueue({
      name,
      batchSize: 1,
      concurrency,
      ...options,
      log: base.log,
      invoke: (event) => handler(event, invocation(TIMEOUT)),
    });

  const sync = syncHandler(services);
  const reconcile = reconcileHandler(services);
  const notify = notifyHandler(services);
  const notifyAndRest = (event: SQSEvent, context: Context): Promise<SQSBatchResponse> =>
    notify(event, context).finally(() => sleep(NOTIFY_PAUSE));
  const isThrottled = (): boolean => bus.isBehind;
  const queues = {
    ingest: queue('ingest', ingestHandler(services), 4),
    compact: queue('compact', compactHandler(services), 2, { isThrottled }),
    reconcile: queue('reconcile', reconcile, 32, { isThrottled }),
    repair: queue('repair', reconcile, 32, { isThrottled, merge: mergeRepairs }),
    sync: queue('sync', sync, 16),
    notify: queue('notify', notifyAndRest, 64, { merge: mergeNotifications }),
  };

  const bus: LocalBus = new LocalBus(queues.ingest, () => {
    for (const one of Object.values(queues)) one.deliver();
  });
  let tickedAt = performance.now();
  const tick = async (): Promise<void> => {
    tickedAt = performance.now();
    await sync(busEvent('aws.events', 'Scheduled Event', {}), invocation(TIMEOUT));
  };
  return {
    services,
    bus,
    queues,
    tick,
    async tickUnlessBehind() {
      if (!bus.isBehind || performance.now() - tickedAt >= MAX_TIME_BETWEEN_TICKS) await tick();
    },
    async stop() {
      for (const timer of timers.values()) clearTimeout(timer);
      await Promise.all(Object.values(queues).map((one) => one.stop()));
    },
  };
}

function mergeRepairs(earlier: string, later: string): string | undefined {
  const merged = mergeChanged(JSON.parse(earlier) as ChangedMessage, JSON.parse(later) as ChangedMessage);
  return merged && printReadableJson(merged);
}

function mergeNotifications(earlier: string, later: string): string {
  return printReadableJson(mergeNotify(JSON.parse(earlier) as NotifyMessage, JSON.parse(later) as NotifyMessage));
}
