import { LRUCache } from 'lru-cache';
import { MINUTE, SECOND } from '../common/time.ts';
import type { KubeClient } from '../kube/client.ts';
import { parseJson } from '../kube/json.ts';
import { apiVersionOf, groupVersionPath, type Resource } from '../kube/resource.ts';
import { schemasIn, type Schema } from '../patch/schema.ts';
import { Rejection } from './errors.ts';
import { sendPatiently } from './requests.ts';

interface Published {
  kinds: Map<string, Schema>;
  /** The document's hash, which makes asking again cheap. */
  etag: string | undefined;
  checkedAt: number;
  documentBytes: number;
}

const USUAL_AGE = 10 * MINUTE;
/** A CRD can appear or change at any time. */
const SHORT_AGE = SECOND;

/** By the size of the documents, of which the shapes are a small part. */
const cache = new LRUCache<string, Published>({
  max: 1000,
  maxSize: 128 * 2 ** 20,
  sizeCalculation: ({ documentBytes }) => documentBytes + 1,
});
const underway = new Map<string, Promise<Published>>();

/** Groups such as `apps` change only with the server. Any group with a dot may come from a CRD. */
export function mayBeCustom(resource: Resource): boolean {
  return resource.group.includes('.');
}

/** A kind's shape from the cluster's OpenAPI v3, or nothing if the cluster does not publish it. */
export async function publishedShape(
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

async function download(client: KubeClient, path: string, known: Published | undefined): Promise<Published> {
  const headers = known?.etag === undefined ? undefined : { 'if-none-match': known.etag };
  const { status, body, headers: replied } = await sendPatiently(client, { path, headers });
  const checkedAt = performance.now();
  if (status === 200) return { kinds: distilled(body), etag: replied.etag, checkedAt, documentBytes: body.length };
  if (status === 403 || status === 404) return { kinds: new Map(), etag: undefined, checkedAt, documentBytes: 0 };
  // Not modified, or a passing fault, through which the last schema is better than none.
  if (known) return { ...known, checkedAt };
  throw new Rejection(`the API server answered ${status} when asked for the schema at ${path}`, status);
}

function distilled(document: Buffer): Map<string, Schema> {
  try {
    return schemasIn(parseJson(document));
  } catch {
    // An extension server's broken document is as good as none.
    return new Map();
  }
}
