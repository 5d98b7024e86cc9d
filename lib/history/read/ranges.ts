import { firstOf } from '../../common/streams.ts';
import { isBefore, laterOf, type Version } from '../../kube/version.ts';
import type { Table } from '../../store/table.ts';
import type { Change } from '../../wire/entries.ts';
import { changesIn, walkLog, type Segment } from '../model/log.ts';
import { baselinesAfter } from '../model/snapshots.ts';
import type { Stream } from '../model/streams.ts';

/** `expired` is a 410: lost, or no longer kept. `future` is a 504: not recorded yet. */
export type Refused = { kind: 'expired'; message: string } | { kind: 'future'; watermark: Version };

export function expired(stream: Stream, version: Version): Refused {
  return { kind: 'expired', message: `too old resource version: ${version} (${stream.floor})` };
}

/** Where the record of a stream ends when its log ends at `logEnd`: further, if it has been quiet since. */
export function endVersionOf({ bookmark: quiet }: Stream, logEnd: Version): Version {
  return quiet === undefined || isBefore(logEnd, quiet.end) ? logEnd : laterOf(logEnd, quiet.version);
}

// Nothing lies in the log above its end, and looking there would cost a request for each read of a quiet stream.
function logBound(stream: Stream, upTo: Version): Version {
  const { bookmark: quiet, logEnd } = stream;
  const isQuiet = quiet !== undefined && !isBefore(logEnd, quiet.end) && !isBefore(quiet.version, upTo);
  return isQuiet && isBefore(logEnd, upTo) ? logEnd : upTo;
}

async function shortOf(table: Table, stream: Stream, logEnd: Version, wanted: Version): Promise<Refused | undefined> {
  const reach = endVersionOf(stream, logEnd);
  if (!isBefore(reach, wanted)) return undefined;
  const baseline = await firstOf(baselinesAfter(table, stream.id, reach));
  if (baseline === undefined) return { kind: 'future', watermark: reach };
  const gap = `the changes of ${stream.id.resource} between ${reach} and ${baseline.version} were not recorded`;
  return { kind: 'expired', message: `too old resource version: ${gap}` };
}

/** The batches that hold every change in (after, upTo], or why they do not. */
export async function segmentsBetween(
  table: Table,
  stream: Stream,
  apiVersion: string,
  after: Version,
  upTo: Version,
): Promise<{ kind: 'cover'; links: Segment[] } | Refused> {
  const links: Segment[] = [];
  for await (const link of walkLog(table, stream.id, { apiVersion, after, upTo: logBound(stream, upTo) })) {
    links.push(link);
  }
  return (await shortOf(table, stream, links.at(-1)?.batch.to ?? after, upTo)) ?? { kind: 'cover', links };
}

export type RangeStep = { kind: 'changes'; changes: readonly Change[]; reached: Version } | Refused;

/**
 * The changes in (after, upTo], in order, a batch at a time. The last step has `reached` equal to `upTo`, or else is a
 * refusal: at a gap, the changes before it have been given. Changes that share a version are in one step.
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
  for await (const link of walkLog(table, stream.id, { apiVersion, after, upTo: logBound(stream, upTo) })) {
    logEnd = link.batch.to;
    const changes = await changesIn(table, stream.id, link.batch, link.after, upTo);
    yield { kind: 'changes', changes, reached: isBefore(logEnd, upTo) ? logEnd : upTo };
  }
  if (!isBefore(logEnd, upTo)) return;
  yield (await shortOf(table, stream, logEnd, upTo)) ?? { kind: 'changes', changes: [], reached: upTo };
}
