// What a cluster adds to a month's AWS bill. docs/performance.md has the method, and bench/cost.ts checks the estimate.
import { DAY, MINUTE, SECOND } from '../../common/time.ts';
import type { Head } from '../../history/model/head.ts';
import { snapshotThreshold } from '../../history/model/log-size.ts';

export const MONTH = 30 * DAY;

export interface Usage {
  /** EventBridge bills each started 64 KB of an event. */
  busUnits: number;
  queueRequests: number;
  invocations: number;
  tableRequests: number;
  readUnits: number;
  writeUnits: number;
  /** Bytes that are written and then kept until retention removes them. */
  keptBytes: number;
}

/** List prices in us-east-1, in dollars. */
const PER_MILLION = { busUnits: 1, queueRequests: 0.4, invocations: 0.2, readUnits: 0.125, writeUnits: 0.625 };
const PER_GB_SECOND = 0.0000133334;
/** The price of storage, plus that of point-in-time recovery. */
const PER_GB_MONTH = 0.25 + 0.2;

/** No function has been timed on AWS. These times are assumptions, for a function with 1 GB of memory. */
const [SECONDS_PER_INVOCATION, SECONDS_PER_TABLE_REQUEST] = [0.01, 0.005];

/** Prices a month's usage, assuming that the table already holds a whole retention period. */
export function dollarsFor(usage: Usage, retentionMs: number): number {
  const names = Object.keys(PER_MILLION) as (keyof typeof PER_MILLION)[];
  const requests = names.reduce((sum, name) => sum + (usage[name] * PER_MILLION[name]) / 1e6, 0);
  // Retention reads and deletes as much as is written, and both are billed by the item's size.
  const expiry = (usage.keptBytes * (PER_MILLION.writeUnits / 1024 + PER_MILLION.readUnits / 4096)) / 1e6;
  const seconds = usage.invocations * SECONDS_PER_INVOCATION + usage.tableRequests * SECONDS_PER_TABLE_REQUEST;
  return (
    requests + expiry + seconds * PER_GB_SECOND + (usage.keptBytes / 2 ** 30) * (retentionMs / MONTH) * PER_GB_MONTH
  );
}

type Churn = Pick<Head, 'since' | 'batches' | 'weight' | 'snapshotBytes'>;

/** Extrapolates from each stream's totals since it began. The cost of users' reads and of bundles is not counted. */
export function estimateMonth(streams: readonly Churn[], retentionMs: number, now: number): number {
  const monthly = (total: (stream: Churn) => number): number =>
    streams.reduce((sum, stream) => sum + (total(stream) * MONTH) / Math.max(MINUTE, now - stream.since), 0);
  const [minutes, heartbeats, batches] = [MONTH / MINUTE, MONTH / (30 * SECOND), monthly((stream) => stream.batches)];
  // `weight` is the size of the log in bytes. This assumes that no snapshot shares a page with the one before it.
  const bytes = monthly(({ weight, snapshotBytes }) => weight * (1 + snapshotBytes / snapshotThreshold(snapshotBytes)));
  const messages = heartbeats + minutes + batches;
  const usage = {
    busUnits: heartbeats + batches,
    queueRequests: 3 * messages,
    invocations: messages + heartbeats,
    tableRequests: 40 * minutes + 6 * batches,
    // Each heartbeat, each answer to the forwarder and each sync reads a row or two for every stream.
    readUnits: (35 + streams.length) * minutes + 4 * batches + bytes / 4096,
    writeUnits: 2 * heartbeats + 1.5 * batches + bytes / 1024,
    keptBytes: bytes,
  };
  return dollarsFor(usage, retentionMs);
}
