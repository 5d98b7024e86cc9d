// Finds, for one request, the epoch, the stream and the version to read, or refuses.
import { timeFor } from '../../common/deadline.ts';
import { StatusError } from '../../common/errors.ts';
import { parseRfc3339, rfc3339, SECOND } from '../../common/time.ts';
import { sleep } from '../../common/wait.ts';
import { currentEpoch, epochAt, findEpoch } from '../model/epochs.ts';
import { readForwarderStatus } from '../model/forwarder-status.ts';
import type { EpochId, StreamId } from '../model/keys.ts';
import { problemOf, readStream, type Stream } from '../model/streams.ts';
import { isCurrent } from './health.ts';
import { countsApart } from './own-versions.ts';
import { resolveTime } from './version-at-time.ts';
import { openView, type View } from './view.ts';
import { resourceId } from '../../kube/resource.ts';
import { isBefore, isVersion, type Version } from '../../kube/version.ts';
import type { Table } from '../../store/table.ts';
import type { Call } from '../../api/http.ts';
import { DetailedStatusError } from '../../api/status.ts';
import type { Format } from '../../api/kube/accept.ts';
import type { VersionMatch } from '../../api/kube/options.ts';
import { notFound, type ObjectsPath } from '../../api/kube/paths.ts';
import { redactionWarning, warningHeaders } from '../../api/kube/warning.ts';

/** The WHEN of `/at/WHEN`. Without one, both are absent. */
export interface AsOf {
  version?: Version;
  time?: number;
}

/** A request for objects, by a token that may see them. */
export interface Read {
  call: Call;
  cluster: string;
  asOf: AsOf;
  path: ObjectsPath;
}

export interface ReadSource {
  stream: Stream;
  /** Under `/at/WHEN`, the version past which nothing may be shown. */
  maxVersion?: Version;
  /** The maxVersion was given as a version, and was not found from a time. */
  isByVersion?: boolean;
  /** What ages count up to. */
  now: () => number;
  warning?: string;
}

const FUTURE_WAIT = 3 * SECOND;
const FUTURE_POLL = 100;

export function parseAsOf(when: string): AsOf {
  if (isVersion(when)) return { version: when };
  const time = parseRfc3339(when);
  if (time !== undefined && time >= 0) return { time };
  throw new StatusError(
    'what follows /at/ must be a resourceVersion, or an RFC 3339 time such as 2026-01-02T03:00:00Z',
  );
}

/** A time picks its epoch and a continue token names one. Everything else means the current epoch. */
export async function epochOf(table: Table, cluster: string, { time }: AsOf, named?: number): Promise<EpochId> {
  if (time !== undefined) {
    const epoch = await epochAt(table, cluster, time);
    if (epoch === undefined) throw new StatusError(`the history of "${cluster}" does not hold ${rfc3339(time)}`, 410);
    return { cluster, epoch: epoch.epoch };
  }
  const epoch = await (named === undefined
    ? currentEpoch(table, cluster)
    : findEpoch(table, { cluster, epoch: named }));
  if (epoch !== undefined) return { cluster, epoch: epoch.epoch };
  if (named !== undefined) throw new StatusError('the continue token is of an epoch that is no longer kept', 410);
  throw new StatusError(`nothing of "${cluster}" is recorded yet: no forwarder has connected`, 503);
}

export function wasGone({ goneAt }: Stream, asOf: AsOf): boolean {
  return goneAt !== undefined && asOf.version === undefined && goneAt <= (asOf.time ?? Infinity);
}

async function requireStream(table: Table, id: StreamId): Promise<Stream> {
  const stream = await readStream(table, id);
  if (stream !== undefined) return stream;
  const pulse = await readForwarderStatus(table, id);
  const problem = pulse === undefined ? 'the forwarder has only just connected' : problemOf(pulse, id.resource);
  // Not a 404, which a client would take to mean that the object does not exist.
  if (problem !== undefined) throw new StatusError(`${id.resource} is not recorded: ${problem}`, 503);
  throw notFound(`${id.resource} is not recorded. Either the cluster does not have it, or the forwarder leaves it out`);
}

/** Asks again, with the stream read afresh, while the answer is `future` and for up to three seconds. */
async function awaitRecord<T extends { kind: string }>(
  call: Call,
  first: Stream,
  ask: (stream: Stream) => Promise<T>,
): Promise<{ stream: Stream; answer: T }> {
  const hasTime = timeFor(FUTURE_WAIT);
  for (let stream = first; ; stream = await requireStream(call.services.table, first.id)) {
    const answer = await ask(stream);
    if (answer.kind !== 'future' || !hasTime() || call.signal.aborted) return { stream, answer };
    await sleep(FUTURE_POLL, call.signal);
  }
}

export async function openSource(
  { call, cluster, asOf, path }: Omit<Read, 'path'> & { path: Pick<ObjectsPath, 'group' | 'resource'> },
  tokenEpoch?: number,
): Promise<ReadSource> {
  const { table, now } = call.services;
  const epoch = await epochOf(table, cluster, asOf, tokenEpoch);
  if (epoch.epoch !== (tokenEpoch ?? epoch.epoch))
    throw new StatusError('invalid continue token: it is of another epoch');
  const first = await requireStream(table, {
    ...epoch,
    resource: resourceId({ group: path.group, name: path.resource }),
  });
  const { time } = asOf;
  if (time === undefined)
    return { stream: first, maxVersion: asOf.version, isByVersion: asOf.version !== undefined, now };
  if (wasGone(first, asOf)) throw gone(first);

  const { stream, answer } = await awaitRecord(call, first, (fresh) => resolveTime(table, fresh, time));
  if (answer.kind === 'version')
    return { stream, maxVersion: answer.version, now: () => time, warning: answer.warning };
  const lost = answer.kind === 'expired' || (await hasEnded(table, stream));
  throw new StatusError(
    `${rfc3339(time)} is ${lost ? 'not in the history' : 'not recorded yet'}: ${answer.message}`,
    lost ? 410 : 504,
  );
}

/** Nothing more will come for a resource that is gone, or in an epoch that is over. */
async function hasEnded(table: Table, { id, goneAt }: Stream): Promise<boolean> {
  return goneAt !== undefined || (await currentEpoch(table, id.cluster))?.epoch !== id.epoch;
}

function gone({ id, watermark }: Stream): StatusError {
  return notFound(
    `the cluster no longer has ${id.resource}. Its history can be read up to resourceVersion ${watermark}`,
  );
}

/** The message and the cause are the server's, by which clients know this error. */
function tooLarge(version: Version, current: Version, retry: boolean): StatusError {
  return new DetailedStatusError(`Timeout: Too large resource version: ${version}, current: ${current}`, 504, {
    causes: [{ reason: 'ResourceVersionTooLarge', message: 'Too large resource version' }],
    ...(retry && { retryAfterSeconds: 1 }),
  });
}

export async function viewOf(
  call: Call,
  { stream: first, maxVersion, isByVersion }: ReadSource,
  wanted: VersionMatch,
): Promise<View> {
  const { table } = call.services;
  const asked = wanted.match === 'latest' ? undefined : wanted.version;
  if (maxVersion !== undefined && asked !== undefined && isBefore(maxVersion, asked))
    throw tooLarge(asked, maxVersion, false);
  const exact = wanted.match === 'exact' ? asked : maxVersion;
  if (exact === undefined && first.goneAt !== undefined) throw gone(first);

  const versionIn = ({ watermark }: Stream): Version =>
    exact ?? (asked && isBefore(watermark, asked) ? asked : watermark);
  const { stream, answer } = await awaitRecord(call, first, (fresh) => openView(table, fresh, versionIn(fresh)));
  if (isByVersion && maxVersion !== undefined && (await countsApart(table, stream, maxVersion))) {
    const why = `resourceVersion ${maxVersion} is another time for ${stream.id.resource} than for the rest of the cluster`;
    throw new StatusError(`${why}, as when they are kept in an etcd of their own: ask by time instead`, 410);
  }
  if (answer.kind === 'view') return answer.view;
  if (answer.kind === 'expired') throw new StatusError(answer.message, 410);
  if (await hasEnded(table, stream)) {
    throw new StatusError(`the history of ${stream.id.resource} ends at resourceVersion ${answer.watermark}`, 410);
  }
  // Told to retry, kubectl tries ten more times before it shows the error. For a asOf, that is worth the wait only if
  // another stream has reached the version, so that this one is merely quiet and will follow.
  const version = versionIn(stream);
  const isNear = stream.forwarder?.streams.some(([, quiet]) => !isBefore(quiet.version, version)) ?? false;
  throw tooLarge(version, answer.watermark, maxVersion === undefined || isNear);
}

/** A warning marks an answer that is right for its version, but may not be what the reader takes it for. */
export function replyHeaders(
  { stream, maxVersion, warning, now }: ReadSource,
  wanted: VersionMatch,
  format: Format,
): Record<string, string> {
  const stale = maxVersion === undefined && wanted.match !== 'exact' && !isCurrent(stream, now());
  const why = stream.problem ?? 'nothing has been heard of it since';
  const text = stale ? `this is ${stream.id.resource} as of ${rfc3339(stream.seenAt)}: ${why}` : warning;
  // A table's cells show no value of a Secret.
  const showsValues = format.as !== 'table' || format.include === 'Object';
  const redacted = showsValues ? redactionWarning([stream.id.resource]) : undefined;
  return { 'content-type': 'application/json', ...warningHeaders(text, redacted) };
}
