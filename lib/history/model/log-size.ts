// These numbers decide when a snapshot is written. A read loads a snapshot and the log after it, so a longer log means
// fewer snapshots but costlier reads. At this ratio, 10,000 pods and their log still fit in a function's cache.
const LOG_PER_SNAPSHOT = 1.5;

const ITEM_BYTES = 250;
/** A read holds batches uncompressed, so a batch never counts as smaller than its raw size divided by this. */
const BEST_RATIO = 12;
const MIN_THRESHOLD = 32 * 2 ** 10;
/** A read holds the log in memory, at up to `BEST_RATIO` times this. */
const MAX_THRESHOLD = 8 * 2 ** 20;

/** How many bytes a batch counts for, towards the next snapshot. This is stored as `weight`. */
export function logBytesOf(storedBytes: number, rawBytes: number): number {
  return Math.max(storedBytes + ITEM_BYTES, Math.ceil(rawBytes / BEST_RATIO));
}

/** How many log bytes may follow a snapshot of this size before the next one is due. */
export function snapshotThreshold(snapshotBytes: number): number {
  return Math.min(MAX_THRESHOLD, Math.max(MIN_THRESHOLD, Math.ceil(LOG_PER_SNAPSHOT * snapshotBytes)));
}
