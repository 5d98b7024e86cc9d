import { messageOf } from '../common/errors.ts';
import { readAll } from '../common/streams.ts';
import { HOUR, SECOND } from '../common/time.ts';
import { ABORTED } from '../common/wait.ts';
import { ApiServerError, Unreachable, type KubeClient } from './client.ts';
import { getIn, parseJson } from './json.ts';
import { membersOf } from './scan.ts';
import type { Version } from './version.ts';

export interface WatchEvent {
  type: string;
  object: Buffer;
}

/** The events that one read from the socket completed. `partial` is true if more had arrived, such as half an event. */
export interface WatchChunk {
  events: WatchEvent[];
  partial: boolean;
}

/** A dead connection can stay open for ever, so the client gives up this long after the watch should have ended. */
const DEADLINE_SLACK = 5 * SECOND;
const MAX_EVENT_BYTES = 32 * 2 ** 20;
const NEWLINE = 0x0a;

/** Opens one watch request, which lasts until the server ends it. An `ERROR` event is thrown as an `ApiServerError`. */
export async function openWatch(
  client: KubeClient,
  path: string,
  after: Version,
  seconds: number,
  signal: AbortSignal,
  headers?: Record<string, string>,
): Promise<AsyncGenerator<WatchChunk, void>> {
  const query = { watch: 'true', resourceVersion: after, allowWatchBookmarks: 'true', timeoutSeconds: String(seconds) };
  const silent = new AbortController();
  const endsAt = performance.now() + seconds * SECOND;
  // The timer runs only while a read is pending, so that a slow consumer is not mistaken for a silent server.
  const withDeadline = async <T>(pending: Promise<T>): Promise<T> => {
    const timer = setTimeout(() => silent.abort(), Math.max(0, endsAt - performance.now()) + DEADLINE_SLACK);
    try {
      return await pending;
    } catch (error) {
      const reason = silent.signal.aborted ? 'it stayed silent past its end' : messageOf(error);
      throw error instanceof Unreachable ? error : new Unreachable(`the watch was lost: ${reason}`);
    } finally {
      clearTimeout(timer);
    }
  };
  const stop = (): void => silent.abort(ABORTED);
  signal.throwIfAborted();
  signal.addEventListener('abort', stop, { once: true });

  const reply = await withDeadline(
    client.open({ path, query, headers, signal: silent.signal, timeoutMs: seconds * SECOND + HOUR }),
  );
  if (reply.status !== 200)
    throw new ApiServerError({ ...reply, body: await withDeadline(readAll(reply.body, MAX_EVENT_BYTES)) });
  const reads: AsyncIterator<Buffer> = reply.body[Symbol.asyncIterator]();
  return chunksOf({
    [Symbol.asyncIterator]: () => ({ next: () => withDeadline(reads.next()), return: reads.return?.bind(reads) }),
  });
}

async function* chunksOf(body: AsyncIterable<Buffer>): AsyncGenerator<WatchChunk, void> {
  let unfinished: Buffer[] = [];
  for await (const chunk of body) {
    const events: WatchEvent[] = [];
    let start = 0;
    for (let end; (end = chunk.indexOf(NEWLINE, start)) >= 0; start = end + 1) {
      const line =
        unfinished.length === 0
          ? chunk.subarray(start, end)
          : Buffer.concat([...unfinished, chunk.subarray(start, end)]);
      unfinished = [];
      if (line.length === 0) continue;
      const event = toEvent(line);
      if (event.type === 'ERROR') {
        if (events.length > 0) yield { events, partial: true };
        throw new ApiServerError({
          status: Number(getIn(parseJson(event.object), 'code')),
          headers: {},
          body: event.object,
        });
      }
      events.push(event);
    }
    if (start < chunk.length) unfinished.push(chunk.subarray(start));
    if (unfinished.reduce((size, part) => size + part.length, 0) > MAX_EVENT_BYTES) {
      throw new Error(`a watch event is larger than ${MAX_EVENT_BYTES} bytes`);
    }
    yield { events, partial: unfinished.length > 0 };
  }
  if (unfinished.length > 0) throw new Error('the watch ended in the middle of an event');
}

function toEvent(line: Buffer): WatchEvent {
  const members = new Map(membersOf(line));
  const [type, object] = [members.get('type'), members.get('object')];
  if (type === undefined || object === undefined) throw new Error('a watch event lacks its type or its object');
  return { type: type.toString('utf8', 1, type.length - 1), object };
}
