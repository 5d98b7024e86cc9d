// Decides whether a read of history is answered exactly, or fails with a 410 or a 504. It never returns an approximate
// answer. `openSource` finds the epoch and the stream and turns a time into a version, and `viewOf` opens that version.
// This folder may import the rest of lib/history, and store, wire, contract, kube and common.
//
// 410: the answer is not in history, and waiting will not help.
//   The time is in no epoch that is still kept.                        epochOf
//   A continue token names an epoch that is no longer kept.            epochOf
//   The time is before the stream's floor, or inside a gap.            resolveTime (version-at-time.ts)
//   The version is below the stream's floor.                           openView (view.ts), changesBetween (ranges.ts)
//   The version is inside a gap.                                       checkLogReaches (ranges.ts)
//   The time or version is past what was recorded of a stream that     hasEnded, called by openSource and viewOf
//     has ended, because its resource was removed or a new epoch began.
//   /at/VERSION is asked of a resource that has its own etcd.          countsApart (own-versions.ts), called by viewOf
//   During a watch, the resource is removed or changes its apiVersion. checkContinues (follow.ts)
//   During a watch, a new epoch begins.                                refresh (follow.ts)
//
// 504: the answer is not recorded yet. For the first two, `awaitRecord` waits up to three seconds before giving up.
//   Nothing after the time has been recorded.                          resolveTime, called by openSource
//   The version is above the watermark, or the log stops short of it.  openView and checkLogReaches, called by viewOf
//   The request's resourceVersion is newer than its /at/.              viewOf
//
// A resource that the cluster no longer had at that time is a 404 (`wasGone`), as it was in the cluster. One that exists
// but is not recorded is a 503 (`requireStream`). A watch sends its 410 as an ERROR event inside a 200, and waits for a
// future version without a 504, as the API server does.
//
// `requireView` gives the same 410 and 504 for a version without waiting. Outside this folder there are two more causes
// of a 410. Retention can delete something that a reader was about to use (history/model/snapshots.ts,
// api/kube/watch-filter.ts, changes/object-history.ts, service/changes), and a past schema may not be in history
// (api/kube/openapi/reply.ts).
import { timeFor } from '../../common/deadline.ts';
import { StatusError } from '../../common/errors.ts';
import { rfc3339, SECOND } from '../../common/time.ts';
import { sleep } from '../../common/wait.ts';
import { notFound, tooLarge } from '../../kube/status-errors.ts';
import { isBefore, type Version } from '../../kube/version.ts';
import type { Services } from '../../store/services.ts';
import type { Table } from '../../store/table.ts';
import { currentEpoch, epochAt, findEpoch } from '../model/epochs.ts';
import { readForwarderStatus } from '../model/forwarder-status.ts';
import type { EpochId, StreamId } from '../model/keys.ts';
import { problemOf, readStream, type Stream } from '../model/streams.ts';
import { countsApart } from './own-versions.ts';
import { startOfHistory } from './start.ts';
import { resolveTime } from './version-at-time.ts';
import { openView, type View } from './view.ts';

export interface ReadContext {
  services: Services;
  /** Ends the wait for a version that is not recorded yet. */
  signal: AbortSignal;
}

/** The WHEN of `/at/WHEN`: a version or a time. For a read of the present, both are absent. */
export interface AsOf {
  version?: Version;
  time?: number;
}

/** Which version a request asks for. The latest is the watermark, so "most recent" and "any" mean the same here. */
export type VersionMatch = { match: 'latest' } | { match: 'exact' | 'notOlderThan'; version: Version };

interface ReadTarget {
  cluster: string;
  /** A resource's id, such as `apps/deployments`. */
  resource: string;
  asOf: AsOf;
  /** The epoch that the read must stay in, such as that of a continue token. */
  epoch?: number;
}

/** The stream that a read uses, with its `asOf` resolved to a version. */
export interface ReadSource {
  stream: Stream;
  /** Under `/at/WHEN`, nothing after this version may be shown. */
  maxVersion?: Version;
  /** Whether the user gave `maxVersion` as a version, as opposed to a time. */
  isByVersion?: boolean;
  /** The time from which ages are counted: that of `/at/TIME`, or else the present. */
  now: () => number;
  /** Why the version that was found for a time may be inexact. */
  warning?: string;
}

const FUTURE_WAIT = 3 * SECOND;
const FUTURE_POLL = 100;

/** A time selects the epoch that was current then. Otherwise a continue token names one, or the newest is used. */
export async function epochOf(table: Table, cluster: string, { time }: AsOf, named?: number): Promise<EpochId> {
  if (time !== undefined) {
    const epoch = await epochAt(table, cluster, time);
    if (epoch !== undefined) return { cluster, epoch: epoch.epoch };
    const start = await startOfHistory(table, cluster);
    const why = start === undefined ? 'no forwarder has connected' : `it starts at ${rfc3339(start)}`;
    throw new StatusError(`the history of "${cluster}" does not hold ${rfc3339(time)}: ${why}`, 410);
  }
  const epoch = await (named === undefined
    ? currentEpoch(table, cluster)
    : findEpoch(table, { cluster, epoch: named }));
  if (epoch !== undefined) return { cluster, epoch: epoch.epoch };
  if (named !== undefined) throw new StatusError('the continue token is of an epoch that is no longer kept', 410);
  throw new StatusError(`nothing of "${cluster}" is recorded yet: no forwarder has connected`, 503);
}

/** Whether the cluster had stopped serving the resource by `asOf`. Only a time can show that, and not a version. */
export function wasGone({ goneAt }: Stream, asOf: AsOf): boolean {
  return goneAt !== undefined && asOf.version === undefined && goneAt <= (asOf.time ?? Infinity);
}

async function requireStream(table: Table, id: StreamId): Promise<Stream> {
  const stream = await readStream(table, id);
  if (stream !== undefined) return stream;
  const forwarder = await readForwarderStatus(table, id);
  const problem = forwarder === undefined ? 'the forwarder has only just connected' : problemOf(forwarder, id.resource);
  // This is not a 404, which a client would take to mean that the object does not exist.
  if (problem !== undefined) throw new StatusError(`${id.resource} is not recorded: ${problem}`, 503);
  throw notFound(`${id.resource} is not recorded. Either the cluster does not have it, or the forwarder leaves it out`);
}

/** Repeats `ask` with a freshly read stream while its answer is `future`, for up to three seconds. */
async function awaitRecord<T extends { kind: string }>(
  { services, signal }: ReadContext,
  first: Stream,
  ask: (stream: Stream) => Promise<T>,
): Promise<{ stream: Stream; answer: T }> {
  const hasTime = timeFor(FUTURE_WAIT);
  for (let stream = first; ; stream = await requireStream(services.table, first.id)) {
    const answer = await ask(stream);
    if (answer.kind !== 'future' || !hasTime() || signal.aborted) return { stream, answer };
    await sleep(FUTURE_POLL, signal);
  }
}

export async function openSource(
  context: ReadContext,
  { cluster, resource, asOf, epoch: required }: ReadTarget,
): Promise<ReadSource> {
  const { table, now } = context.services;
  const epoch = await epochOf(table, cluster, asOf, required);
  if (epoch.epoch !== (required ?? epoch.epoch))
    throw new StatusError('invalid continue token: it is of another epoch');
  const first = await requireStream(table, { ...epoch, resource });
  const { time } = asOf;
  if (time === undefined)
    return { stream: first, maxVersion: asOf.version, isByVersion: asOf.version !== undefined, now };
  if (wasGone(first, asOf)) throw gone(first);

  const { stream, answer } = await awaitRecord(context, first, (fresh) => resolveTime(table, fresh, time));
  if (answer.kind === 'version')
    return { stream, maxVersion: answer.version, now: () => time, warning: answer.warning };
  const lost = answer.kind === 'expired' || (await hasEnded(table, stream));
  throw new StatusError(
    `${rfc3339(time)} is ${lost ? 'not in the history' : 'not recorded yet'}: ${answer.message}`,
    lost ? 410 : 504,
  );
}

/** Whether the stream will never grow again, because its resource is gone or its epoch is over. */
async function hasEnded(table: Table, { id, goneAt }: Stream): Promise<boolean> {
  return goneAt !== undefined || (await currentEpoch(table, id.cluster))?.epoch !== id.epoch;
}

function gone({ id, watermark }: Stream): StatusError {
  return notFound(
    `the cluster no longer has ${id.resource}. Its history can be read up to resourceVersion ${watermark}`,
  );
}

/** Opens the version that the request asks for. Under `/at/WHEN`, "latest" and "not older than" read that version. */
export async function viewOf(
  context: ReadContext,
  { stream: first, maxVersion, isByVersion }: ReadSource,
  wanted: VersionMatch,
): Promise<View> {
  const { table } = context.services;
  const asked = wanted.match === 'latest' ? undefined : wanted.version;
  if (maxVersion !== undefined && asked !== undefined && isBefore(maxVersion, asked))
    throw tooLarge(asked, maxVersion, false);
  const exact = wanted.match === 'exact' ? asked : maxVersion;
  if (exact === undefined && first.goneAt !== undefined) throw gone(first);

  const versionIn = ({ watermark }: Stream): Version =>
    exact ?? (asked && isBefore(watermark, asked) ? asked : watermark);
  const { stream, answer } = await awaitRecord(context, first, (fresh) => openView(table, fresh, versionIn(fresh)));
  if (
    isByVersion &&
    maxVersion !== undefined &&
    (await countsApart(table, stream, maxVersion, context.services.now()))
  ) {
    const why = `resourceVersion ${maxVersion} is another time for ${stream.id.resource} than for the rest of the cluster`;
    throw new StatusError(`${why}, as when they are kept in an etcd of their own: ask by time instead`, 410);
  }
  if (answer.kind === 'view') return answer.view;
  if (answer.kind === 'expired') throw new StatusError(answer.message, 410);
  if (await hasEnded(table, stream)) {
    throw new StatusError(`the history of ${stream.id.resource} ends at resourceVersion ${answer.watermark}`, 410);
  }
  // When told to retry, kubectl tries ten more times before it shows the error. Under /at/, that is worth the wait only
  // if another stream has reached the version, which means that this one is merely idle and will follow.
  const version = versionIn(stream);
  const isNear = stream.forwarder?.streams.some(([, bookmark]) => !isBefore(bookmark.version, version)) ?? false;
  throw tooLarge(version, answer.watermark, maxVersion === undefined || isNear);
}

/** Opens a version that the caller has already seen in history, so it does not wait. */
export async function requireView(table: Table, stream: Stream, version: Version): Promise<View> {
  const opened = await openView(table, stream, version);
  if (opened.kind === 'view') return opened.view;
  if (opened.kind === 'expired') throw new StatusError(opened.message, 410);
  throw new StatusError(`${stream.id.resource} is recorded up to resourceVersion ${opened.watermark}`, 504);
}
