import type { EventEmitter } from 'node:events';
import { StatusError } from '../common/errors.ts';
import type { ForwarderCredentials } from '../wire/relay.ts';

/** SQS makes no queue with the name of one that was deleted in the last 60 seconds. */
export class QueueNotReady extends StatusError {
  constructor(cluster: string) {
    super(`the queue of "${cluster}" was deleted a moment ago, and SQS makes it again only after 60 seconds`, 503);
  }
}

/** What the relay needs besides the table: a secret, and a queue for each cluster. See lib/relay/client.ts. */
export interface RelayServices {
  /** Each cluster's key is derived from this. It is not in the keyring, which `sync` must not be able to read. */
  secret(): Promise<Buffer>;
  /** Makes the cluster's queue unless it exists. Returns its URL, which local mode does not have. May throw `QueueNotReady`. */
  createQueue(cluster: string): Promise<string | undefined>;
  /** Does nothing if there is no such queue. */
  deleteQueue(cluster: string): Promise<void>;
  /** Tells the cluster's forwarder the id of a request that waits in the table. It may be lost, late or repeated. */
  announce(cluster: string, id: string): Promise<void>;
  /** Returns credentials that reach only this cluster's event source, and perhaps its queue. Only `api` on AWS has it. */
  credentialsFor?(cluster: string, reach: { withQueue: boolean }): Promise<NonNullable<ForwarderCredentials['aws']>>;
  /** Only local mode has this. There a forwarder reaches the bus and its queue through the API. */
  local?: {
    /** Waits a while for announced ids. */
    receive(cluster: string, signal: AbortSignal): Promise<string[]>;
    /** Emits a request's id when its reply is stored, which saves the worker from polling. */
    replies: EventEmitter;
  };
}

export function relayOf({ relay }: { relay?: RelayServices }): RelayServices {
  if (relay === undefined) throw new Error('this function has no access to the relay');
  return relay;
}
