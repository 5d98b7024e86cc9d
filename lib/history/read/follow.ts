// Polls a stream for new changes, on behalf of a watch.
import { StatusError } from '../../common/errors.ts';
import { SECOND } from '../../common/time.ts';
import { sleep } from '../../common/wait.ts';
import { currentEpoch } from '../model/epochs.ts';
import { readHead, type Head } from '../model/head.ts';
import { readStream, type Stream } from '../model/streams.ts';
import { changesBetween } from './ranges.ts';
import { isBefore, type Version } from '../../kube/version.ts';
import type { Table } from '../../store/table.ts';
import type { Change } from '../../wire/entries.ts';

/** One step of a watch: every change of `stream` in (after, reached]. */
export interface WatchStep {
  stream: Stream;
  after: Version;
  changes: readonly Change[];
  reached: Version;
}

interface FollowOptions {
  stream: Stream;
  apiVersion: string;
  after: Version;
  /** Nothing after this version is read. Once it is recorded, polling stops. */
  maxVersion: Version | undefined;
  /** By the monotonic clock, so that a step of the wall clock does not change how long a watch lasts. */
  endAt: number;
  signal: AbortSignal;
}

const FIRST_POLL = 50;
const SLOWEST_POLL = SECOND;
const REFRESH_EVERY = 3 * SECOND;

/**
 * Yields a stream's changes as they are recorded, until `endAt`. Every poll ends with an empty step, so that the caller
 * can send a bookmark. It throws a 410 if history cannot continue. An idle poll reads only the stream's head, which
 * costs one read unit.
 */
export async function* follow(table: Table, followOptions: FollowOptions): AsyncGenerator<WatchStep> {
  const { apiVersion, maxVersion, endAt, signal } = followOptions;
  const isOver = (): boolean => signal.aborted || performance.now() >= endAt;
  let { stream, after } = followOptions;
  let refreshedAt = performance.now();
  let checkedAt = refreshedAt;
  const checkHead = async (): Promise<Head | undefined> => {
    const head = await readHead(table, stream.id);
    checkedAt = performance.now();
    if (head !== undefined) checkNoPurge(stream, head);
    return head;
  };
  for (let pause = FIRST_POLL; ; pause = Math.min(2 * pause, SLOWEST_POLL)) {
    const upTo = maxVersion !== undefined && isBefore(maxVersion, stream.watermark) ? maxVersion : stream.watermark;
    for await (const step of isBefore(after, upTo) ? changesBetween(table, stream, after, upTo, apiVersion) : []) {
      if (step.kind === 'expired') throw new StatusError(step.message, 410);
      if (step.kind === 'future') break;
      // A client that is far behind, or slow, can keep this loop going for minutes.
      if (performance.now() - checkedAt > SLOWEST_POLL) await checkHead();
      yield { stream, after, changes: step.changes, reached: step.reached };
      after = step.reached;
      if (step.changes.length > 0) pause = FIRST_POLL;
      if (isOver()) return;
    }
    yield { stream, after, changes: [], reached: after };
    if (maxVersion === undefined) checkContinues(stream, apiVersion);

    await sleep(Math.max(0, Math.min(pause, endAt - performance.now())), signal);
    if (isOver()) return;
    if (maxVersion !== undefined && !isBefore(stream.watermark, maxVersion)) continue;
    if (performance.now() - refreshedAt < REFRESH_EVERY && (await checkHead())?.logEnd === stream.logEnd) continue;
    stream = await refresh(table, stream);
    checkedAt = refreshedAt = performance.now();
  }
}

function checkContinues({ id, goneAt, apiVersion }: Stream, watched: string): void {
  if (goneAt !== undefined) throw new StatusError(`the cluster no longer has ${id.resource}`, 410);
  if (apiVersion !== watched) throw new StatusError(`${id.resource} is now recorded as ${apiVersion}`, 410);
}

/** The client and the watch's filter may both hold a purged value. A 410 makes the client list again, and drop it. */
function checkNoPurge(seen: Head, { id }: Head): void {
  if (id.purged !== seen.id.purged) throw new StatusError(`a value was purged from the history of ${id.resource}`, 410);
}

async function refresh(table: Table, seen: Stream): Promise<Stream> {
  const { id } = seen;
  const [stream, epoch] = await Promise.all([readStream(table, id), currentEpoch(table, id.cluster)]);
  if (stream !== undefined) checkNoPurge(seen, stream);
  if (stream !== undefined && epoch?.epoch === id.epoch) return stream;
  throw new StatusError(
    'too old resource version: the cluster was restored or rebuilt, and a new epoch has begun',
    410,
  );
}
