import type { Log } from '../common/log.ts';
import type { Bus } from '../wire/bus.ts';
import type { Keyring } from './keyring.ts';
import type { RelayServices } from './relay.ts';
import type { Table } from './table.ts';

export interface QueueMessage {
  /** Messages of one group are handled in order, by one worker at a time. Any text is allowed. */
  group: string;
  /**
   * The deduplication id: for five minutes, another message with this group and cause is dropped. Any text is allowed.
   */
  cause: string;
  /** A queue may make one message of those that wait with the same group and topic. SQS does not. */
  topic?: string;
  body: object;
}

export type QueueName = 'compact' | 'notify' | 'reconcile' | 'repair' | 'sync';

/** The FIFO work queues. */
export interface Queues {
  send(queue: QueueName, messages: readonly QueueMessage[]): Promise<void>;
  /** Sends a message at a later time, in place of any that waits for its group. It is lost at a restart. */
  sendAt?(queue: QueueName, message: QueueMessage, time: number): void;
}

/** The dependencies that every function is given, both on AWS and in local mode. */
export interface Services {
  table: Table;
  queues: Queues;
  keyring: Keyring;
  log: Log;
  now: () => number;
  /** The time by which data expires. It stays behind `now` after a jump ahead. Only local mode has it. */
  trustedNow?: () => number;
  /** The resync period: every bundle is checked this often. */
  syncEveryMs: number;
  /** The CloudFormation stack's name. Absent in local mode. */
  stack?: string;
  /** `api` has it for the probes of `doctor`, and locally for other processes' forwarders. On AWS `notify` has it too. */
  bus?: Bus;
  /** `api`, `reconcile` and `sync` have it. */
  relay?: RelayServices;
}

/** Returns the services for work that expires data, which must not go by a clock that has just jumped. */
export function withTrustedClock(services: Services): Services {
  return { ...services, now: services.trustedNow ?? services.now };
}
