// Reads the log of a stream between two versions, and detects where it has a gap or ends too early.
import { firstOf } from '../../common/streams.ts';
import { isBefore, laterOf, type Version } from '../../kube/version.ts';
import type { Table } from '../../store/table.ts';
import type { Change } from '../../wire/entries.ts';
import { readSegments } from '../model/log-reader.ts';
import { walkLog, type Segment } from '../model/log.ts';
import { baselinesAfter } from '../model/snapshots.ts';
import type { Stream } from '../model/streams.ts';

/** Why a version cannot be read. `expired` (410) means lost or no longer kept, and `future` (504) not recorded yet. */
export type Unreadable = { kind: 'expired'; message: string } | { kind: 'future'; watermark: Version };

export function expired(stream: Stream, version: Version): Unreadable {
  return { kind: 'expired', message: `too old resource version: ${version} (${stream.floor})` };
}

/**
 * The last version that is known, given a log that ends at `logEnd`. A bookmark can extend it, because it says that
 * nothing changed between `bookmark.end` and `bookmark.version`.
 */
export function endVersionOf({ bookmark }: Stream, logEnd: Version): Version {
  return bookmark === undefined || isBefore(logEnd, bookmark.end) ? logEnd : laterOf(logEnd, bookmark.version);
}

// The version up to which the log must be read. If a bookmark shows that nothing lies between the end of the log and
// `upTo`, the read stops at the end, which saves one request on every read of an idle stream.
function logBound(stream: Stream, upTo: Version): Version {
  const { bookmark, logEnd } = stream;
  const isIdle = bookmark !== undefined && !isBefore(logEnd, bookmark.end) && !isBefore(bookmark.version, upTo);
  return isIdle && isBefore(logEnd, upTo) ? logEnd : upTo;
}

/**
 * Returns undefined if the log reaches `wanted`. Otherwise a later baseline means that the missing changes are lost for
 * good, and without one they may still arrive.
 */
async function checkLogReaches(
  table: Table,
  stream: Stream,
  logEnd: Version,
  wanted: Version,
): Promise<Unreadable | undefined> {
  const end = endVersionOf(stream, logEnd);
  if (!isBefore(end, wanted)) return undefined;
  const baseline = await firstOf(baselinesAfter(table, stream.id, end));
  if (baseline === undefined) return { kind: 'future', watermark: end };
  const gap = `the changes of ${stream.id.resource} between ${end} and ${baseline.version} were not recorded`;
  return { kind: 'expired', message: `too old resource version: ${gap}` };
}

/** The segments of the log that hold every change in (after, upTo], or the reason why some are missing. */
export async function segmentsBetween(
  table: Table,
  stream: Stream,
  apiVersion: string,
  after: Version,
  upTo: Version,
): Promise<{ kind: 'segments'; segments: Segment[] } | Unreadable> {
  const segments: Segment[] = [];
  for await (const segment of walkLog(table, stream.id, { apiVersion, after, upTo: logBound(stream, upTo) })) {
    segments.push(segment);
  }
  return (
    (await checkLogReaches(table, stream, segments.at(-1)?.batch.to ?? after, upTo)) ?? { kind: 'segments', segments }
  );
}

export type RangeStep = { kind: 'changes'; changes: readonly Change[]; reached: Version } | Unreadable;

/**
 * Yields the changes in (after, upTo] in order, a batch at a time. The last step either has `reached` equal to `upTo`,
 * or says why the rest cannot be read. Changes that share a version are always in one step.
 */
export async function* changesBetween(
  table: Table,
  stream: Stream,
  after: Version,
  upTo: Version = stream.watermark,
  apiVersion: string = stream.apiVersion,
): AsyncGenerator<RangeStep> {
  if (isBefore(after, stream.floor)) return yield expired(stream, after);
  let logEnd = after;
  const segments = walkLog(table, stream.id, { apiVersion, after, upTo: logBound(stream, upTo) });
  for await (const { batch, changes } of readSegments(table, stream.id, segments, upTo)) {
    logEnd = batch.to;
    yield { kind: 'changes', changes, reached: isBefore(logEnd, upTo) ? logEnd : upTo };
  }
  if (!isBefore(logEnd, upTo)) return;
  yield (await checkLogReaches(table, stream, logEnd, upTo)) ?? { kind: 'changes', changes: [], reached: upTo };
}
