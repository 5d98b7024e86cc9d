// Reads the changes of many batches in a row. A GET from S3 takes tens of milliseconds, so several run at once.
import type { Version } from '../../kube/version.ts';
import type { Table } from '../../store/table.ts';
import type { Change } from '../../wire/entries.ts';
import type { HeadId } from './head.ts';
import { changesIn, walkLog, type LogRange, type Segment } from './log.ts';

export interface ReadSegment extends Segment {
  /** The changes that the segment adds, up to the version that was asked for. */
  changes: Change[];
}

const MAX_BATCHES_AHEAD = 24;

/** Yields the batches of a range with their changes, as far as the log has no hole. */
export function readLog(table: Table, id: HeadId, range: LogRange): AsyncGenerator<ReadSegment> {
  return readSegments(table, id, walkLog(table, id, range), range.upTo);
}

/**
 * Yields the segments in the order given, each with its changes. The read-ahead grows with the batches that came from
 * the bucket, so a caller that stops at the first one pays for no other.
 */
export async function* readSegments(
  table: Table,
  id: HeadId,
  segments: Iterable<Segment> | AsyncIterable<Segment>,
  upTo: Version | undefined,
): AsyncGenerator<ReadSegment> {
  const ahead: Promise<ReadSegment>[] = [];
  let fromBucket = 0;
  for await (const { batch, after } of segments) {
    const reading = changesIn(table, id, batch, after, upTo).then((changes) => ({ batch, after, changes }));
    // The caller may stop before it gets to this one.
    reading.catch(() => undefined);
    ahead.push(reading);
    const maxAhead = Math.min(MAX_BATCHES_AHEAD, fromBucket >> 1);
    if (batch.body?.inBucket) fromBucket++;
    if (ahead.length > maxAhead) yield* ahead.splice(0, 1);
  }
  yield* ahead;
}
