// These numbers decide when a snapshot is written. A read loads a snapshot and the log after it, so a longer log means
// fewer snapshots but costlier reads. At this ratio, 10,000 pods and their log still fit in a function's cache.
const LOG_PER_SNAPSHOT = 1.5;

const ITEM_BYTES = 250;
/** A read holds batches uncompressed, so a batch never counts as smaller than its raw size divided by this. */
const BEST_RATIO = 12;
const MIN_THRESHOLD = 32 * 2 ** 10;
/** A read holds the log in memory, at up to `BEST_RATIO` times this. */
const MAX_THRESHOLD = 8 * 2 ** 20;

/** A snapshot costs as much as a few batches however small it is, so a small stream gets one after this many. */
const MIN_BATCHES = 24;
const MAX_THRESHOLD_FOR_BATCHES = 512 * 2 ** 10;

/** How many bytes a batch counts for, towards the next snapshot. This is stored as `weight`. */
export function logBytesOf(storedBytes: number, rawBytes: number): number {
  return Math.max(storedBytes + ITEM_BYTES, Math.ceil(rawBytes / BEST_RATIO));
}

/** How many log bytes may follow a snapshot of this size before the next one is due, given the log's totals so far. */
export function snapshotThreshold(snapshotBytes: number, log: { weight: number; batches: number } | undefined): number {
  const usualBatch = log === undefined || log.batches === 0 ? 0 : log.weight / log.batches;
  const forBatches = Math.min(MIN_BATCHES * usualBatch, MAX_THRESHOLD_FOR_BATCHES);
  return Math.ceil(Math.min(MAX_THRESHOLD, Math.max(MIN_THRESHOLD, forBatches, LOG_PER_SNAPSHOT * snapshotBytes)));
}
