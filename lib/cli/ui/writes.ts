// Which writes the proxy passes on, and from whom.
import type { IncomingMessage } from 'node:http';
import { StatusError } from '../../common/errors.ts';
import { readAll } from '../../common/streams.ts';
import type { KubeRequest } from '../../kube/client.ts';

/** The page's four actions and their dry runs. A name cannot be `..` or hold an escape, so no other route matches. */
const WRITES = [
  /^PUT \/v1\/pauses\??$/,
  /^DELETE \/v1\/pauses\?[\w.%=&-]+$/,
  /^POST \/v1\/pauses\/diffs\??$/,
  /^POST \/v1\/bundles\/\w[\w.-]*\/(promote|rollback|rollback\/plans|rollback\/diffs)\??$/,
];
const MAX_BODY_BYTES = 16 * 2 ** 10;

/**
 * Reads a write that the page itself sent, and refuses any other.
 *
 * Another site cannot set `Authorization` without a preflight, which is refused here like any other method. `Origin` and
 * `Sec-Fetch-Site` are a second barrier: a browser sets them, and no script can. To a browser, another port of
 * 127.0.0.1 is the same site, so only `same-origin` will do.
 */
export async function admitWrite(request: IncomingMessage): Promise<Pick<KubeRequest, 'method' | 'body'>> {
  const { method, url, headers } = request;
  if (!WRITES.some((write) => write.test(`${method} ${url}`))) {
    throw new StatusError('this proxy only reads, pauses, resumes, promotes and rolls back', 405);
  }
  if (headers.origin !== `http://${headers.host}` || (headers['sec-fetch-site'] ?? 'same-origin') !== 'same-origin') {
    throw new StatusError('this proxy takes writes only from its own page', 403);
  }
  if (headers.authorization === undefined) throw new StatusError('sign in with the link of "tidemark ui"', 401);
  if (headers['content-type'] !== 'application/json') throw new StatusError('the body must be application/json', 415);
  if (Number(headers['content-length']) > MAX_BODY_BYTES) {
    throw new StatusError(`the body is larger than ${MAX_BODY_BYTES} bytes`, 413);
  }
  return { method: method as KubeRequest['method'], body: (await readAll(request, MAX_BODY_BYTES)).toString() };
}
