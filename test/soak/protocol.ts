// What passes between the soak and the product's process.
import { LOCAL_INTERVALS, type Intervals } from '../../lib/forwarder/settings.ts';
import type { BucketKind } from '../../lib/history/model/bucket.ts';
import type { LocalIdentity } from '../../lib/local/data-folder.ts';

export const CLUSTER = 'c';

/** Less patient than local mode, so that more recoveries fit in a run. Its windows grow, as on AWS, and outlast a watch's end. */
export const PACE: Intervals = { ...LOCAL_INTERVALS, ackTimeoutMs: 3000, watchSeconds: 3, maxWindowMs: 1500 };

export const SYNC_EVERY = 10_000;

/** A worker waits this long for a relayed request, and not 30 seconds, so that more lost ones fit in a run. */
export const RELAYED_TIMEOUT = 8000;

export interface Server {
  server: string;
  ca: string;
  token: string;
}

export interface Setup {
  identity: LocalIdentity;
  /** For compiled code, so that a restart is quick. */
  cacheDir: string;
  clusters: Record<string, Server>;
  /** What the forwarders record. */
  resources: string[];
  /** The workers of `reconcile` run under rollouts/workers.ts, which can strike them. */
  strikesWorkers?: true;
  database: { port: number; accessKeyId: string; bucketPath: string };
  /** The workers' requests are marked, and the relay's queue can be struck: see relay/workers.ts. */
  isRelayed?: boolean;
  /** History is stored as by the first release: all in the table, in format 1. */
  isBeforeUpgrade?: boolean;
  /** How far the product's clock is ahead of the machine's. */
  clockOffset: number;
}

export type BusFault = { how: 'duplicate' | 'delay' | 'drop' | 'refuse'; type: string; delayMs: number };

export type IdFault = { how: 'dropped' | 'repeated' | 'late' | 'reordered'; delayMs: number };

export type MessageFault = 'duplicated' | 'late' | 'lost' | 'given to two workers at once';

/** Which writes of a bundle's workers are struck: the `first`, and from there each `every`th. */
export interface KillPlan {
  how: 'killed before' | 'killed after' | 'overtaken at';
  first: number;
  every: number;
  seed: number;
}

/** Each is answered with whether it took place. */
export type Order =
  /** One sync period, to its end. */
  | { sync: true }
  /** For the next event of its type, if one comes soon. */
  | { bus: BusFault }
  /** For the next id on the relay's queue, if one comes soon. */
  | { relayId: IdFault }
  | { clockOffset: number }
  /** Reports the memory that the process holds, before it answers. */
  | { measure: true }
  /** Logs all that the table and the forwarder know of each stream, before it answers. */
  | { explain: true }
  | { dropAll: boolean }
  /** Checks and repairs are held back, as by a worker that is stalled, and later let go in their order. */
  | { stall: boolean }
  /** Replaces the bundle's plan, and counts its writes from 0. */
  | { bundle: string; kills: KillPlan | undefined }
  /** Asks whether history has no backlog, and no worker is busy with this bundle. */
  | { isIdle: string }
  /** For the next message of `reconcile`, if one comes soon. */
  | { message: MessageFault; delayMs: number }
  /** No worker of `reconcile` starts while this holds. It is answered once none is running. */
  | { hold: boolean };

export interface Strike {
  bundle: string;
  how: KillPlan['how'];
  to: 'table' | 'queue' | 'cluster';
  /** What was being written, such as `a hook's record: creating`. */
  step: string;
}

export type Report =
  | { endpoint: string }
  /** How many events wait for `ingest`. */
  | { backlog: number }
  | { heldBytes: number }
  | { struck: Strike }
  | { answered: number; happened: boolean }
  /** Text that leaves the product by a way that no proxy sees. */
  | {
      said: 'log lines' | 'bus events' | 'queue messages' | "the relay's queue" | `${BucketKind} in the bucket`;
      text: string;
    };
