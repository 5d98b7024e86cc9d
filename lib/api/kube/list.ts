import { StatusError } from '../../common/errors.ts';
import { viewOf, type VersionMatch } from '../../history/read/read.ts';
import type { View } from '../../history/read/view.ts';
import { printJson, type JsonObject } from '../../kube/json.ts';
import { hasRedactedValues } from '../../kube/sensitive.ts';
import { statusOf } from '../../kube/status-errors.ts';
import { json, type ApiResponse } from '../http.ts';
import { negotiate } from './accept.ts';
import { decodeContinue, encodeContinue, type ContinueToken } from './continue.ts';
import { definitionOf } from './definition.ts';
import { parseListOptions, type ListOptions } from './options.ts';
import { rendererOf, type Renderer } from './render.ts';
import { sourceOf, type ObjectsRequest } from './request.ts';
import { candidatesIn, selectionOf, type ObjectSelection } from './selection.ts';
import { isUnderRedactionRule, replyHeaders, withHelmWarning } from './warning.ts';

interface ListPageRequest {
  view: View;
  selection: ObjectSelection;
  renderer: Renderer;
  after: string | undefined;
  limit: number;
  /** Makes the continue token for the objects after a key. */
  tokenAfter: (key: string) => string;
}

const CHUNK_BYTES = 2 ** 19;
const COMMA = Buffer.from(',');

export async function listObjects(request: ObjectsRequest): Promise<ApiResponse> {
  const options = parseListOptions(request.call.query);
  if (options.continueToken === undefined) return listPage(request, options);

  const position = decodeContinue(options.continueToken, listName(request));
  try {
    return await listPage(request, options, position);
  } catch (error) {
    if (!(error instanceof StatusError) || error.code !== 410) throw error;
    const advice = 'Start a new list, or go on at the latest version, inconsistently, with the token in this reply';
    const status = statusOf(
      new StatusError(`The provided continue parameter is too old: ${error.message}. ${advice}`, 410),
    );
    return json({ ...status, metadata: { continue: encodeContinue({ ...position, at: undefined }) } }, 410);
  }
}

function listName({ cluster, path }: ObjectsRequest): string {
  return [cluster, path.group, path.resource, path.namespace].join('#');
}

async function listPage(request: ObjectsRequest, options: ListOptions, position?: ContinueToken): Promise<ApiResponse> {
  const { call, path } = request;
  const format = negotiate(call.headers['accept'], call.query, true);
  const wanted: VersionMatch = position?.at ? { match: 'exact', version: position.at.version } : options.wanted;
  const source = await sourceOf(request, position?.at?.epoch);
  const view = await viewOf(call, source, wanted);
  const apiResource = await definitionOf(request, source, view.apiResource);
  const at = { epoch: source.stream.id.epoch, version: view.version };
  const chunks = listChunks({
    view,
    selection: selectionOf(path, call.query, apiResource),
    renderer: rendererOf(format, apiResource, source.now),
    after: position?.after,
    limit: options.limit ?? Infinity,
    tokenAfter: (after) => encodeContinue({ list: listName(request), at, after }),
  });
  // The first chunk is read before the status is sent. Only a long list can then fail without an error message.
  const first = await chunks.next();
  async function* body(): AsyncGenerator<Buffer> {
    if (!first.done) yield first.value;
    yield* chunks;
  }
  const hasRedacted =
    !first.done &&
    (hasRedactedValues(first.value) || (first.value.length >= CHUNK_BYTES && isUnderRedactionRule(source.stream)));
  const usual = replyHeaders(source, wanted, format, hasRedacted);
  const headers = format.as === 'objects' ? withHelmWarning(usual, source.stream.id.resource, call.query) : usual;
  return { status: 200, headers, body: body() };
}

/**
 * The list's metadata is written last, because it is known only then. A reply that is cut short is never valid JSON.
 */
async function* listChunks(page: ListPageRequest): AsyncGenerator<Buffer> {
  const { view, selection, renderer, limit } = page;
  let parts: Buffer[] = [Buffer.from(renderer.listStart)];
  let size = 0;
  let count = 0;
  let lastKey = '';
  let hasMore = false;
  scan: for await (const entries of candidatesIn(view, selection, page.after)) {
    for (const entry of entries) {
      // As on the API server, the reply has a continue token if any object follows, even one that does not match.
      hasMore = count === limit;
      if (hasMore) break scan;
      if (!selection.includes(entry)) continue;
      const item = renderer.item(entry);
      if (count++ > 0) parts.push(COMMA);
      parts.push(item);
      size += item.length;
      lastKey = entry.key;
    }
    if (size < CHUNK_BYTES) continue;
    yield Buffer.concat(parts);
    [parts, size] = [[], 0];
  }
  const metadata = { resourceVersion: view.version, ...(hasMore && (await continuation(page, lastKey))) };
  yield Buffer.concat([...parts, Buffer.from(`],"metadata":${printJson(metadata)}}\n`)]);
}

async function continuation({ view, selection, tokenAfter }: ListPageRequest, after: string): Promise<JsonObject> {
  if (selection.hasSelector) return { continue: tokenAfter(after) };
  return { continue: tokenAfter(after), remainingItemCount: await view.count({ prefix: selection.prefix, after }) };
}
