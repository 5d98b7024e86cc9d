// What passes between the soak and the product's process.
import { LOCAL_INTERVALS, type Intervals } from '../../lib/forwarder/settings.ts';
import type { LocalIdentity } from '../../lib/local/data-folder.ts';

export const CLUSTER = 'c';

/** Less patient than local mode, so that more recoveries fit in a run. */
export const PACE: Intervals = { ...LOCAL_INTERVALS, ackTimeoutMs: 3000, watchSeconds: 3 };

export const SYNC_EVERY = 10_000;

export interface Setup {
  identity: LocalIdentity;
  /** For compiled code, so that a restart is quick. */
  cacheDir: string;
  cluster: { server: string; ca: string; token: string };
  database: { port: number; accessKeyId: string };
  /** How far the product's clock is ahead of the machine's. */
  clockOffset: number;
}

export type BusFault = { how: 'duplicate' | 'delay' | 'drop' | 'refuse'; type: string; delayMs: number };

/** Each is answered with whether it took place. */
export type Order =
  /** One sync period, to its end. */
  | { sync: true }
  /** For the next event of its type, if one comes soon. */
  | { bus: BusFault }
  | { clockOffset: number }
  /** Reports the memory that the process holds, before it answers. */
  | { measure: true }
  /** Logs all that the table and the forwarder know of each stream, before it answers. */
  | { explain: true }
  | { dropAll: boolean }
  /** Checks and repairs are held back, as by a worker that is stalled, and later let go in their order. */
  | { stall: boolean };

export type Report =
  | { endpoint: string }
  /** How many events wait for `ingest`. */
  | { backlog: number }
  | { heldBytes: number }
  | { answered: number; happened: boolean }
  /** Text that leaves the product by a way that no proxy sees. */
  | { said: 'log lines' | 'bus events' | 'queue messages'; text: string };
