// When to write a snapshot. A read costs a snapshot's pages and the log since, so a longer log makes reads
// dearer and snapshots rarer. At this ratio 10,000 pods and their log still fit a function's cache together.
const LOG_PER_SNAPSHOT = 1.5;

const ITEM_BYTES = 250;
/** However well a batch compresses, it is held uncompressed during a read. */
const BEST_RATIO = 12;
const LEAST = 32 * 2 ** 10;
/** A read holds the log in memory, at up to `BEST_RATIO` times this. */
const MOST = 8 * 2 ** 20;

export function logBytesOf(storedBytes: number, rawBytes: number): number {
  return Math.max(storedBytes + ITEM_BYTES, Math.ceil(rawBytes / BEST_RATIO));
}

/** How much log may follow a snapshot of this size. */
export function snapshotThreshold(snapshotBytes: number): number {
  return Math.min(MOST, Math.max(LEAST, Math.ceil(LOG_PER_SNAPSHOT * snapshotBytes)));
}
