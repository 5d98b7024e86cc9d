import { ApiServerError, type KubeClient, type KubeRequest } from './client.ts';
import { getIn, parseJson, textIn } from './json.ts';
import { elementsOf, membersOf } from './scan.ts';
import { isVersion, type Version } from './version.ts';

/** Headers that ask a LIST for metadata alone. */
export const LIST_METADATA = {
  accept: 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json',
};
/** Headers that ask a GET, a PATCH or a watch for metadata alone. */
export const OBJECT_METADATA = {
  accept: 'application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json',
};

export interface ListPage {
  version: Version;
  /** The objects as unparsed JSON. */
  items: Buffer[];
  next: string | undefined;
  /** The server's `remainingItemCount`, if it sent one. */
  remaining: number | undefined;
}

export async function listPage(client: KubeClient, request: KubeRequest): Promise<ListPage> {
  const reply = await client.send(request);
  if (reply.status !== 200) throw new ApiServerError(reply);
  const members = new Map(membersOf(reply.body));
  const metadata = parseJson(members.get('metadata') ?? '{}');
  const version = textIn(metadata, 'resourceVersion');
  if (!isVersion(version)) throw new Error('its resourceVersions are not integers, so they cannot be ordered');
  const items = members.get('items');
  const remaining = getIn(metadata, 'remainingItemCount');
  return {
    version,
    items: items === undefined || items.toString('utf8', 0, 4) === 'null' ? [] : elementsOf(items),
    next: textIn(metadata, 'continue') || undefined,
    remaining: typeof remaining === 'number' ? remaining : undefined,
  };
}

/** Lists one page of objects, with only their metadata. */
export function listMetadata(
  client: KubeClient,
  path: string,
  query: Record<string, string>,
  signal: AbortSignal,
): Promise<ListPage> {
  return listPage(client, { path, query, headers: LIST_METADATA, signal });
}

const FIRST_PAGE = 50;
const MOST_PER_PAGE = 500;
const PAGE_BYTES = 2 * 2 ** 20;

/** Yields every page of one consistent list. The limit adapts to the objects' size, since 500 Secrets can be 500 MB. */
export async function* listPages(client: KubeClient, request: KubeRequest): AsyncGenerator<ListPage> {
  const { resourceVersion: _version, resourceVersionMatch: _match, ...selectors } = request.query ?? {};
  let query: KubeRequest['query'] = { ...request.query, limit: String(FIRST_PAGE) };
  for (;;) {
    const page: ListPage = await listPage(client, { ...request, query });
    yield page;
    if (page.next === undefined) return;
    const bytes = page.items.reduce((sum, item) => sum + item.length, 1);
    const limit = Math.min(MOST_PER_PAGE, Math.ceil((PAGE_BYTES * Math.max(1, page.items.length)) / bytes));
    query = { ...selectors, continue: page.next, limit: String(limit) };
  }
}
