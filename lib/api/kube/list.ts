import { StatusError } from '../../common/errors.ts';
import type { View } from '../../history/read/view.ts';
import { printJson, type JsonObject } from '../../kube/json.ts';
import { json, type ApiResponse } from '../http.ts';
import { statusOf } from '../status.ts';
import { negotiate } from './accept.ts';
import { decodeContinue, encodeContinue, type ContinueToken } from './continue.ts';
import { definitionOf } from './definition.ts';
import { parseListOptions, type ListOptions, type VersionMatch } from './options.ts';
import { rendererOf, type Renderer } from './render.ts';
import { candidatesIn, selectionOf, type ObjectSelection } from './selection.ts';
import { openSource, replyHeaders, viewOf, type Read } from '../../history/read/read.ts';
import { withHelmWarning } from './warning.ts';

interface ListPageRequest {
  view: View;
  selection: ObjectSelection;
  renderer: Renderer;
  after: string | undefined;
  limit: number;
  /** The token for what follows a key. */
  tokenAfter: (key: string) => string;
}

const CHUNK_BYTES = 2 ** 19;
const COMMA = Buffer.from(',');

export async function listObjects(read: Read): Promise<ApiResponse> {
  const options = parseListOptions(read.call.query);
  if (options.continueToken === undefined) return listPage(read, options);

  const position = decodeContinue(options.continueToken, listName(read));
  try {
    return await listPage(read, options, position);
  } catch (error) {
    if (!(error instanceof StatusError) || error.code !== 410) throw error;
    const advice = 'Start a new list, or go on at the latest version, inconsistently, with the token in this reply';
    const status = statusOf(
      new StatusError(`The provided continue parameter is too old: ${error.message}. ${advice}`, 410),
    );
    return json({ ...status, metadata: { continue: encodeContinue({ ...position, at: undefined }) } }, 410);
  }
}

function listName({ cluster, path }: Read): string {
  return [cluster, path.group, path.resource, path.namespace].join('#');
}

async function listPage(read: Read, options: ListOptions, position?: ContinueToken): Promise<ApiResponse> {
  const { call, path } = read;
  const format = negotiate(call.headers['accept'], call.query, true);
  const wanted: VersionMatch = position?.at ? { match: 'exact', version: position.at.version } : options.wanted;
  const source = await openSource(read, position?.at?.epoch);
  const view = await viewOf(call, source, wanted);
  const shape = await definitionOf(read, source, view.apiResource);
  const at = { epoch: source.stream.id.epoch, version: view.version };
  const chunks = listChunks({
    view,
    selection: selectionOf(path, call.query, shape),
    renderer: rendererOf(format, shape, source.now),
    after: position?.after,
    limit: options.limit ?? Infinity,
    tokenAfter: (after) => encodeContinue({ list: listName(read), at, after }),
  });
  // Read before the status is sent, so that only a long list can fail without saying why.
  const first = await chunks.next();
  async function* body(): AsyncGenerator<Buffer> {
    if (!first.done) yield first.value;
    yield* chunks;
  }
  const usual = replyHeaders(source, wanted, format);
  const headers = format.as === 'objects' ? withHelmWarning(usual, source.stream.id.resource, call.query) : usual;
  return { status: 200, headers, body: body() };
}

/** The list's metadata comes last. It is known only then, and a reply that is cut short is never valid JSON. */
async function* listChunks(page: ListPageRequest): AsyncGenerator<Buffer> {
  const { view, selection, renderer, limit } = page;
  let parts: Buffer[] = [Buffer.from(renderer.listStart)];
  let size = 0;
  let count = 0;
  let lastKey = '';
  let hasMore = false;
  scan: for await (const entries of candidatesIn(view, selection, page.after)) {
    for (const entry of entries) {
      // As on the server, any further object earns a token, whether or not it matches.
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
