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
  /** While this returns true, only one invocation runs at a time. Call `deliver` when it may have become false. */
  isThrottled?: () => boolean;
  /** Merges two waiting bodies of one topic, or returns undefined to keep both. By default the later one wins. */
  merge?: (earlier: string, later: string) => string | undefined;
  invoke: (event: SQSEvent) => Promise<SQSBatchResponse>;
  log: Log;
}

interface QueuedMessage {
  id: string;
  body: string;
  /** The FIFO message group. A standard queue has none. */
  group?: string;
  /** The group and the topic, joined. Waiting messages are merged by this key. */
  topic?: string;
  receives: number;
  /** This is on the clock of `performance.now()`, which does not jump when the machine's clock is set. */
  visibleAt: number;
  onDone?: () => void;
}

const MAX_RECEIVES = 5;
const REDELIVER_AFTER = SECOND;
/** Above this, `hasRoom` waits. */
const BUSY_BYTES = 4 * 2 ** 20;
/** Above this, `send` throws. It never waits, because a handler that waited for its own queue would deadlock. */
const MAX_MESSAGES = 50_000;

/**
 * An in-memory stand-in for SQS and its Lambda trigger. It has redelivery and partial batch failures, and messages with
 * a group get FIFO order and five minutes of deduplication. Unlike SQS, it merges waiting messages of one topic.
 * Nothing needs to survive a restart, because the forwarder resumes from stored history and `sync` checks every bundle.
 */
export class LocalQueue {
  readonly #options: QueueOptions;
  readonly #waiting = new Set<QueuedMessage>();
  readonly #inFlight = new Set<QueuedMessage>();
  /** For each topic, this holds the newest message that has not been delivered yet. */
  readonly #byTopic = new Map<string, QueuedMessage>();
  readonly #seen = new LRUCache<string, true>({ max: 20_000, ttl: 5 * MINUTE });
  readonly #events = new EventEmitter().setMaxListeners(0);
  #bytes = 0;
  #invocations = 0;
  #stopped = false;

  constructor(options: QueueOptions) {
    this.#options = options;
  }

  /** The number of messages that are waiting or being handled. */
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

  /** Resolves when the backlog is small enough for a producer to send more. */
  async hasRoom(): Promise<void> {
    while (!this.#stopped && (this.#bytes > BUSY_BYTES || this.size > MAX_MESSAGES / 100))
      await once(this.#events, 'done');
  }

  /** Stops delivering, and waits for the handlers that are running. */
  async stop(): Promise<void> {
    this.#stopped = true;
    this.#events.emit('done');
    while (this.#invocations > 0) await once(this.#events, 'done');
  }

  deliver(): void {
    const { concurrency, isThrottled } = this.#options;
    while (!this.#stopped && this.#invocations < (isThrottled?.() ? 1 : concurrency)) {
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
