/** An object must match all that is given. */
export interface StampRule {
  name: string;
  cluster: string;
  /** A resource's id. */
  resource: string;
  namespace?: string;
  selector?: string;
  ownerKind?: string;
  bundle?: string;
  everyMs: number;
  author: string;
  /** The last run that stamped, failed or was held up. */
  lastRun?: StampRun;
}

export interface StampRun {
  time: number;
  stamped: number;
  failed: number;
  /** The first failure, or why nothing could be done. */
  problem?: string;
  /** Where the next run starts, if this one did not reach the end. */
  cursor?: string;
  /** The objects that are failing. Those that were not tried in this run count as `failed` too. */
  retries?: StampRetry[];
}

export interface StampRetry {
  key: string;
  uid: string;
  /** Failures in a row. */
  attempts: number;
  /** It is not tried before this time. */
  at: number;
  problem: string;
}
