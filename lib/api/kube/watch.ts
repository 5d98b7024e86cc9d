import { messageOf, StatusError } from '../../common/errors.ts';
import { MINUTE, SECOND } from '../../common/time.ts';
import { follow } from '../../history/read/follow.ts';
import { viewOf, type ReadSource } from '../../history/read/read.ts';
import type { View } from '../../history/read/view.ts';
import { printJson } from '../../kube/json.ts';
import { apiVersionOf } from '../../kube/resource.ts';
import { statusOf } from '../../kube/status-errors.ts';
import { isBefore, type Version } from '../../kube/version.ts';
import type { ApiResource } from '../../wire/messages.ts';
import type { ApiResponse, Call } from '../http.ts';
import { negotiate } from './accept.ts';
import { definitionOf } from './definition.ts';
import { parseWatchOptions, type WatchOptions } from './options.ts';
import { joinBytes, rendererOf, type Renderer } from './render.ts';
import { sourceOf, type ObjectsRequest } from './request.ts';
import { candidatesIn, selectionOf, type ObjectSelection } from './selection.ts';
import { isUnderRedactionRule, replyHeaders } from './warning.ts';
import { WatchFilter, type FilteredEvent } from './watch-filter.ts';

/** Lambda bills a watch until it ends, even after its client has left. */
const LONGEST_WATCH = 10 * MINUTE;
/** A watch ends this long before the function's deadline, so that the reply can be closed cleanly. */
const CLOSING_TIME = 2 * SECOND;
const BOOKMARK_EVERY = 30 * SECOND;
/** AWS does not say how long a function URL keeps a silent stream open, and proxies end one after a minute. */
const LONGEST_SILENCE = 30 * SECOND;

interface WatchStart {
  version: Version;
  apiResource: ApiResource;
  /** The state to send first. */
  initial?: View;
}

export async function watchObjects(request: ObjectsRequest): Promise<ApiResponse> {
  const { call, path } = request;
  const format = negotiate(call.headers['accept'], call.query, false);
  const options = parseWatchOptions(call.query);
  const source = await sourceOf(request);
  const headers = replyHeaders(source, options.wanted, format, isUnderRedactionRule(source.stream));
  let start: WatchStart;
  try {
    start = await startOf(call, source, options);
  } catch (error) {
    // Like the API server, answer 200 and report a version that cannot be served as an ERROR event.
    if (!(error instanceof StatusError) || ![410, 504].includes(error.code)) throw error;
    return { status: 200, headers, body: errorEvent(error) };
  }
  const apiResource = await definitionOf(request, source, start.apiResource);
  const events = eventsOf(call, source, options, start, selectionOf(path, call.query, apiResource));
  return { status: 200, headers, body: encode(call, events, rendererOf(format, apiResource, source.now)) };
}

async function startOf(call: Call, source: ReadSource, { wanted, initialEvents }: WatchOptions): Promise<WatchStart> {
  const { stream, maxVersion } = source;
  // As on the API server, a watch from a version that is not recorded yet stays silent until it is.
  const isAhead = wanted.match === 'exact' && maxVersion === undefined && isBefore(stream.watermark, wanted.version);
  if (isAhead) return { version: wanted.version, apiResource: stream.apiResource };
  const view = await viewOf(call, source, wanted);
  return { version: view.version, apiResource: view.apiResource, initial: initialEvents ? view : undefined };
}

function endOf({ deadline, token }: Call, { timeoutSeconds = Infinity }: WatchOptions): number {
  const length = Math.min(timeoutSeconds * SECOND, LONGEST_WATCH);
  const limit = Math.min(deadline - CLOSING_TIME, token.expiresAt ?? Infinity);
  return performance.now() + Math.min(length, limit - Date.now());
}

async function* eventsOf(
  call: Call,
  { stream, maxVersion }: ReadSource,
  options: WatchOptions,
  start: WatchStart,
  selection: ObjectSelection,
): AsyncGenerator<FilteredEvent[]> {
  const { table } = call.services;
  const endAt = endOf(call, options);
  for await (const entries of start.initial ? candidatesIn(start.initial, selection) : []) {
    yield entries.filter(selection.includes).map((entry) => ({ type: 'ADDED', entry }));
  }
  if (options.initialBookmark) yield [bookmark(start.version, { 'k8s.io/initial-events-end': 'true' })];

  const filter = new WatchFilter(table, selection);
  const followOptions = {
    stream,
    apiVersion: apiVersionOf(start.apiResource),
    after: start.version,
    maxVersion,
    endAt,
    signal: call.signal,
  };
  let reached = start.version;
  let markedAt = performance.now();
  for await (const step of follow(table, followOptions)) {
    yield await filter.eventsOf(step);
    reached = step.reached;
    if (!options.bookmarks || performance.now() - markedAt < BOOKMARK_EVERY) continue;
    yield [bookmark(reached)];
    markedAt = performance.now();
  }
  if (options.bookmarks) yield [bookmark(reached)];
}

function bookmark(version: Version, annotations?: Record<string, string>): FilteredEvent {
  const body = Buffer.from(printJson({ metadata: { resourceVersion: version, annotations } }));
  return { type: 'BOOKMARK', entry: { key: '', version, labels: {}, bare: true, body } };
}

async function* encode(
  call: Call,
  batches: AsyncIterable<FilteredEvent[]>,
  renderer: Renderer,
): AsyncGenerator<Buffer | string> {
  let wroteAt = -Infinity;
  try {
    for await (const events of batches) {
      const lines = events.map(({ type, entry }) =>
        joinBytes(`{"type":"${type}","object":`, renderer.single(entry), '}\n'),
      );
      if (lines.length === 0 && performance.now() - wroteAt < LONGEST_SILENCE) continue;
      // Lambda sends the status and the headers with the first write, so an idle watch also starts with a newline.
      yield lines.length > 0 ? Buffer.concat(lines) : '\n';
      wroteAt = performance.now();
    }
  } catch (error) {
    if (!(error instanceof StatusError)) call.services.log.error('a watch failed', { reason: messageOf(error) });
    yield errorEvent(
      error instanceof StatusError ? error : new StatusError('the history could not be read: watch again', 500),
    );
  }
}

function errorEvent(error: StatusError): string {
  return `${printJson({ type: 'ERROR', object: statusOf(error) })}\n`;
}
