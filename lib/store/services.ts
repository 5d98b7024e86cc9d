import type { Log } from '../common/log.ts';
import type { Bus } from '../wire/bus.ts';
import type { Keyring } from './keyring.ts';
import type { Table } from './table.ts';

export interface QueueMessage {
  /** One worker at a time per group, in order. Any text. */
  group: string;
  /** Names the cause: a message with the same group and cause is dropped for five minutes. Any text. */
  cause: string;
  /** A queue may make one message of those that wait with the same group and topic. SQS does not. */
  topic?: string;
  body: object;
}

export type QueueName = 'compact' | 'reconcile' | 'repair' | 'sync';

/** The FIFO work queues. */
export interface Queues {
  send(queue: QueueName, messages: readonly QueueMessage[]): Promise<void>;
}

/** What every function is given, on AWS and locally. */
export interface Services {
  table: Table;
  queues: Queues;
  keyring: Keyring;
  log: Log;
  now: () => number;
  /** How often the schedule has every bundle checked. */
  syncEveryMs: number;
  /** The CloudFormation stack's name. Absent in local mode. */
  stack?: string;
  /** Only `api` has it, for the probes of `doctor`. */
  bus?: Bus;
}
