import { LRUCache } from 'lru-cache';
import { MINUTE, SECOND } from '../common/time.ts';
import type { KubeClient } from '../kube/client.ts';
import { parseJson } from '../kube/json.ts';
import { apiVersionOf, groupVersionPath, type Resource } from '../kube/resource.ts';
import { schemasIn, type Schema } from '../patch/schema.ts';
import { RejectedRequest } from './errors.ts';
import { sendPatiently } from './requests.ts';

interface PublishedSchema {
  kinds: Map<string, Schema>;
  /** With the ETag, asking again costs only a 304. */
  etag: string | undefined;
  checkedAt: number;
  documentBytes: number;
}

const USUAL_AGE = 10 * MINUTE;
/** A CRD can appear or change at any time. */
const SHORT_AGE = SECOND;

/** Entries are sized by their OpenAPI documents, although only a small part of each is kept. */
const cache = new LRUCache<string, PublishedSchema>({
  max: 1000,
  maxSize: 128 * 2 ** 20,
  sizeCalculation: ({ documentBytes }) => documentBytes + 1,
});
const underway = new Map<string, Promise<PublishedSchema>>();

/** Groups such as `apps` change only with the server. Any group with a dot may come from a CRD. */
export function mayBeCustom(resource: Resource): boolean {
  return resource.group.includes('.');
}

/** A kind's schema from the cluster's OpenAPI v3, or undefined if the cluster does not publish one. */
export async function publishedSchema(
  client: KubeClient,
  resource: Resource,
  purpose: 'compare' | 'write',
): Promise<Schema | undefined> {
  const path = `/openapi/v3${groupVersionPath(resource)}`;
  const key = client.server + path;
  const kind = `${apiVersionOf(resource)}/${resource.kind}`;
  const known = cache.get(key);
  const stable = known?.kinds.has(kind) && (purpose === 'compare' || !mayBeCustom(resource));
  if (known && performance.now() - known.checkedAt < (stable ? USUAL_AGE : SHORT_AGE)) return known.kinds.get(kind);

  const pending = underway.get(key) ?? download(client, path, known).finally(() => underway.delete(key));
  underway.set(key, pending);
  const published = await pending;
  cache.set(key, published);
  return published.kinds.get(kind);
}

async function download(
  client: KubeClient,
  path: string,
  known: PublishedSchema | undefined,
): Promise<PublishedSchema> {
  const headers = known?.etag === undefined ? undefined : { 'if-none-match': known.etag };
  const { status, body, headers: replied } = await sendPatiently(client, { path, headers });
  const checkedAt = performance.now();
  if (status === 200) return { kinds: parseSchemas(body), etag: replied.etag, checkedAt, documentBytes: body.length };
  if (status === 403 || status === 404) return { kinds: new Map(), etag: undefined, checkedAt, documentBytes: 0 };
  // This is a 304 or a passing fault. In both cases the last known schema is the best there is.
  if (known) return { ...known, checkedAt };
  throw new RejectedRequest(`the API server answered ${status} when asked for the schema at ${path}`, status);
}

function parseSchemas(document: Buffer): Map<string, Schema> {
  try {
    return schemasIn(parseJson(document));
  } catch {
    // An aggregated API server's broken document is treated as no document.
    return new Map();
  }
}
