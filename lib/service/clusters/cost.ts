// What a cluster adds to a month's AWS bill. docs/performance.md has the method, and bench/cost.ts checks the estimate.
import { DAY, MINUTE } from '../../common/time.ts';
import type { Head } from '../../history/model/head.ts';
import { snapshotThreshold } from '../../history/model/log-size.ts';
import { S3_MIN_BYTES } from '../../store/bucket.ts';

export const MONTH = 30 * DAY;

export interface Usage {
  /** EventBridge bills each started 64 KB of an event. */
  busUnits: number;
  queueRequests: number;
  invocations: number;
  tableRequests: number;
  readUnits: number;
  writeUnits: number;
  /** The items that are written and then kept until retention removes them: their write units, and their bytes. */
  keptUnits: number;
  keptBytes: number;
  /** S3 bills a LIST as a PUT. */
  bucketPuts: number;
  bucketGets: number;
  bucketBytes: number;
}

export function noUsage(): Usage {
  const table = { tableRequests: 0, readUnits: 0, writeUnits: 0, keptUnits: 0, keptBytes: 0 };
  return { busUnits: 0, queueRequests: 0, invocations: 0, ...table, bucketPuts: 0, bucketGets: 0, bucketBytes: 0 };
}

/** List prices in us-east-1, in dollars. */
const PER_MILLION = {
  busUnits: 1,
  queueRequests: 0.4,
  invocations: 0.2,
  readUnits: 0.125,
  writeUnits: 0.625,
  bucketPuts: 5,
  bucketGets: 0.4,
};
const PER_GB_SECOND = 0.0000133334;
/** For the table, this is the price of storage plus that of point-in-time recovery. */
const PER_GB_MONTH = { table: 0.25 + 0.2, bucket: 0.023 };
/** The bucket keeps a deleted object this long, for a restore. See infra/store.yml. */
const DELETED_KEPT = 35 * DAY;

/**
 * No function has been timed on AWS. These seconds are assumptions, for a function with 1 GB of memory. The last is for
 * unpacking and packing the objects that make one MB in the bucket.
 */
const SECONDS = { invocation: 0.01, tableRequest: 0.005, bucketRequest: 0.03, bucketMegabyte: 1 };

export type Bill = Record<
  keyof typeof PER_MILLION | 'expiry' | 'tableStorage' | 'bucketStorage' | 'lambdaTime',
  number
>;

/** Prices a month's usage, assuming that the table and the bucket already hold a whole retention period. */
export function billFor(usage: Usage, retentionMs: number): Bill {
  const price = (name: keyof typeof PER_MILLION, count: number = usage[name]): number =>
    (count * PER_MILLION[name]) / 1e6;
  const gbMonths = (bytes: number, keptMs: number): number => (bytes / 2 ** 30) * (keptMs / MONTH);
  const seconds =
    usage.invocations * SECONDS.invocation +
    usage.tableRequests * SECONDS.tableRequest +
    (usage.bucketPuts + usage.bucketGets) * SECONDS.bucketRequest +
    (usage.bucketBytes / 2 ** 20) * SECONDS.bucketMegabyte;
  return {
    busUnits: price('busUnits'),
    queueRequests: price('queueRequests'),
    invocations: price('invocations'),
    lambdaTime: seconds * PER_GB_SECOND,
    readUnits: price('readUnits'),
    writeUnits: price('writeUnits'),
    // Retention reads and deletes every item that is written. In S3, deleting is free, and one LIST finds 1,000 objects.
    expiry:
      price('writeUnits', usage.keptUnits) +
      price('readUnits', usage.keptBytes / 4096) +
      price('bucketPuts', usage.bucketPuts / 1000),
    tableStorage: gbMonths(usage.keptBytes, retentionMs) * PER_GB_MONTH.table,
    bucketPuts: price('bucketPuts'),
    bucketGets: price('bucketGets'),
    bucketStorage: gbMonths(usage.bucketBytes, retentionMs + DELETED_KEPT) * PER_GB_MONTH.bucket,
  };
}

export function dollarsFor(usage: Usage, retentionMs: number): number {
  return Object.values(billFor(usage, retentionMs)).reduce((sum, dollars) => sum + dollars);
}

type Churn = Pick<Head, 'since' | 'batches' | 'weight' | 'snapshotBytes'>;

/** Extrapolates from each stream's totals since it began. The cost of users' reads and of bundles is not counted. */
export function estimateMonth(streams: readonly Churn[], retentionMs: number, now: number): number {
  const usages = [idleUsage(streams.length), ...streams.map((stream) => streamUsage(stream, now))];
  return usages.reduce((sum, usage) => sum + dollarsFor(usage, retentionMs), 0);
}

/** Each minute has two heartbeats, two answers to the forwarder, and a sync that reads the head of every stream. */
function idleUsage(streams: number): Usage {
  const minutes = MONTH / MINUTE;
  return {
    ...noUsage(),
    busUnits: 2 * minutes,
    queueRequests: 9 * minutes,
    invocations: 5 * minutes,
    tableRequests: 27 * minutes,
    readUnits: (26 + streams / 8) * minutes,
    writeUnits: 2 * minutes,
  };
}

/** This assumes that no snapshot shares a page with the one before it. */
function streamUsage(stream: Churn, now: number): Usage {
  const scale = MONTH / Math.max(MINUTE, now - stream.since);
  const [batches, logBytes] = [stream.batches * scale, stream.weight * scale];
  if (batches === 0) return noUsage();
  const snapshots = logBytes / snapshotThreshold(stream.snapshotBytes, stream);
  const usage = {
    ...noUsage(),
    busUnits: batches,
    queueRequests: 3 * (batches + snapshots),
    invocations: batches + snapshots,
    tableRequests: 4 * batches + 12 * snapshots,
    readUnits: 4 * batches + 12 * snapshots,
    writeUnits: batches + snapshots,
  };
  const keep = (count: number, bytes: number): void => {
    const isInBucket = bytes >= S3_MIN_BYTES;
    const itemBytes = isInBucket ? 250 : bytes;
    const units = count * Math.ceil(itemBytes / 1024);
    usage.writeUnits += units;
    usage.keptUnits += units;
    usage.keptBytes += count * (itemBytes + 100);
    if (!isInBucket) return;
    usage.bucketPuts += count * Math.ceil(bytes / 2 ** 20);
    usage.bucketGets += count * Math.ceil(bytes / 2 ** 15);
    usage.bucketBytes += count * bytes;
  };
  keep(batches, logBytes / batches);
  keep(snapshots, stream.snapshotBytes);
  // The snapshot's own item, and the one that finds it by time.
  keep(2 * snapshots, 600);
  return usage;
}
