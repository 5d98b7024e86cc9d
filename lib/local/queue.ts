import { randomUUID } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import type { SQSBatchResponse, SQSEvent, SQSRecord } from 'aws-lambda';
import { LRUCache } from 'lru-cache';
import type { Log } from '../common/log.ts';
import { MINUTE, SECOND } from '../common/time.ts';
import type { QueueMessage } from '../store/services.ts';

export interface QueueOptions {
  name: string;
  batchSize: number;
  concurrency: number;
  /** While this holds, one invocation runs at a time. Call `deliver` when it no longer does. */
  givesWay?: () => boolean;
  /** One body for two of the same topic, or undefined to keep both. The default keeps the later. */
  merge?: (earlier: string, later: string) => string | undefined;
  invoke: (event: SQSEvent) => Promise<SQSBatchResponse>;
  log: Log;
}

interface QueuedMessage {
  id: string;
  body: string;
  /** Absent on a standard queue. */
  group?: string;
  /** With the group. */
  topic?: string;
  receives: number;
  /** By `performance.now()`, which does not jump when the machine's clock is set. */
  visibleAt: number;
  onDone?: () => void;
}

const MAX_RECEIVES = 5;
const REDELIVER_AFTER = SECOND;
/** Above this, `send` waits. */
const BUSY_BYTES = 4 * 2 ** 20;
/** Above this, `send` fails. A handler that queues work must not wait for a queue that is waiting for it. */
const MAX_MESSAGES = 50_000;

/**
 * SQS and its Lambda trigger, in memory: redelivery, partial failures and, for messages with a group, FIFO order and
 * five minutes of deduplication. Nothing needs to survive a restart: the forwarder resumes, and `sync` checks all.
 * Unlike SQS, it merges waiting messages of one topic.
 */
export class LocalQueue {
  readonly #options: QueueOptions;
  readonly #waiting = new Set<QueuedMessage>();
  readonly #inFlight = new Set<QueuedMessage>();
  /** By topic, the newest message that no handler has had yet. */
  readonly #byTopic = new Map<string, QueuedMessage>();
  readonly #seen = new LRUCache<string, true>({ max: 20_000, ttl: 5 * MINUTE });
  readonly #events = new EventEmitter().setMaxListeners(0);
  #bytes = 0;
  #invocations = 0;
  #stopped = false;

  constructor(options: QueueOptions) {
    this.#options = options;
  }

  /** Messages that are waiting or being handled. */
  get size(): number {
    return this.#waiting.size;
  }

  /** `onDone` is called when the message leaves the queue, unless it was dropped or merged into another. */
  send(body: string, fifo?: Omit<QueueMessage, 'body'>, onDone?: () => void): void {
    if (this.size >= MAX_MESSAGES) throw new Error(`the ${this.#options.name} queue is full`);
    if (fifo !== undefined) {
      const id = `${fifo.group}\n${fifo.cause}`;
      if (this.#seen.has(id)) return;
      this.#seen.set(id, true);
    }
    const topic = fifo?.topic === undefined ? undefined : `${fifo.group}\n${fifo.topic}`;
    const earlier = topic === undefined ? undefined : this.#byTopic.get(topic);
    const { merge = (_, later) => later } = this.#options;
    const merged = earlier && merge(earlier.body, body);
    if (earlier !== undefined && merged !== undefined) {
      this.#bytes += merged.length - earlier.body.length;
      earlier.body = merged;
      return;
    }
    this.#bytes += body.length;
    const message = { id: randomUUID(), body, group: fifo?.group, topic, receives: 0, visibleAt: 0, onDone };
    this.#waiting.add(message);
    if (topic !== undefined) this.#byTopic.set(topic, message);
    queueMicrotask(() => this.deliver());
  }

  /** Resolves when the consumers have caught up enough. */
  async hasRoom(): Promise<void> {
    while (!this.#stopped && (this.#bytes > BUSY_BYTES || this.size > MAX_MESSAGES / 100))
      await once(this.#events, 'done');
  }

  /** Delivers no more, and waits for the handlers that are running. */
  async stop(): Promise<void> {
    this.#stopped = true;
    this.#events.emit('done');
    while (this.#invocations > 0) await once(this.#events, 'done');
  }

  deliver(): void {
    const { concurrency, givesWay } = this.#options;
    while (!this.#stopped && this.#invocations < (givesWay?.() ? 1 : concurrency)) {
      const batch = this.#nextBatch();
      if (batch.length === 0) return;
      this.#invocations++;
      for (const message of batch) {
        this.#inFlight.add(message);
        const { topic } = message;
        if (topic !== undefined && this.#byTopic.get(topic) === message) this.#byTopic.delete(topic);
      }
      void this.#invoke(batch);
    }
  }

  #nextBatch(): QueuedMessage[] {
    const batch: QueuedMessage[] = [];
    const blocked = new Set<string | undefined>();
    const now = performance.now();
    for (const message of this.#waiting) {
      if (this.#inFlight.has(message) || message.visibleAt > now) blocked.add(message.group);
      else if (message.group === undefined || !blocked.has(message.group)) batch.push(message);
      if (batch.length === this.#options.batchSize) break;
    }
    return batch;
  }

  async #invoke(batch: QueuedMessage[]): Promise<void> {
    const { name, invoke, log } = this.#options;
    const failed = await invoke({ Records: batch.map((message) => toRecord(name, message)) }).then(
      ({ batchItemFailures }) => batchItemFailures.map(({ itemIdentifier }) => itemIdentifier),
      () => batch.map(({ id }) => id),
    );
    for (const message of batch) {
      this.#inFlight.delete(message);
      if (failed.includes(message.id) && ++message.receives < MAX_RECEIVES) {
        message.visibleAt = performance.now() + REDELIVER_AFTER;
        setTimeout(() => this.deliver(), REDELIVER_AFTER + 5).unref();
        continue;
      }
      if (failed.includes(message.id)) log.error('gave up on a message', { queue: name, messageId: message.id });
      this.#waiting.delete(message);
      this.#bytes -= message.body.length;
      message.onDone?.();
    }
    this.#invocations--;
    this.#events.emit('done');
    this.deliver();
  }
}

function toRecord(queue: string, { id, body, group, receives }: QueuedMessage): SQSRecord {
  const now = String(Date.now());
  return {
    messageId: id,
    receiptHandle: id,
    body,
    attributes: {
      ApproximateReceiveCount: String(receives + 1),
      SentTimestamp: now,
      SenderId: 'local',
      ApproximateFirstReceiveTimestamp: now,
      MessageGroupId: group,
    },
    messageAttributes: {},
    md5OfBody: '',
    eventSource: 'aws:sqs',
    eventSourceARN: `arn:aws:sqs:local:000000000000:${queue}`,
    awsRegion: 'local',
  };
}
