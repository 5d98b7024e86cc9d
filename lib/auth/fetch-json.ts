import type * as v from 'valibot';
import { messageOf } from '../common/errors.ts';
import { readAll } from '../common/streams.ts';
import { SECOND } from '../common/time.ts';
import { validate } from '../common/validate.ts';
import { createClient, Unreachable } from '../kube/client.ts';

const TIMEOUT = 5 * SECOND;
const MAX_BYTES = 128 * 2 ** 10;

export function isLoopbackHttp({ protocol, hostname }: URL): boolean {
  return protocol === 'http:' && /^(localhost|\[::1\]|127(\.\d+){3})$/.test(hostname);
}

/**
 * Gets a small JSON document from an OIDC issuer, in bounded time. It follows no redirect. An error never quotes the
 * body or the query, so it can be shown to anyone.
 */
export async function fetchJson<S extends v.GenericSchema>(
  url: URL,
  schema: S,
  headers?: Record<string, string>,
): Promise<v.InferOutput<S>> {
  const client = createClient(url.origin, async () => ({}));
  try {
    const { status, body } = await client.open({ path: url.pathname + url.search, headers, timeoutMs: TIMEOUT });
    if (status !== 200) {
      body.on('error', () => undefined);
      throw new Error(`it answered ${status}${status >= 300 && status < 400 ? ', and no redirect is followed' : ''}`);
    }
    return validate(schema, parse(await readAll(body, MAX_BYTES)), 'its answer');
  } catch (error) {
    const reason = messageOf(error instanceof Unreachable ? error.cause : error);
    throw new Error(`${url.origin}${url.pathname}: ${reason}`, { cause: error });
  } finally {
    client.close();
  }
}

function parse(body: Buffer): unknown {
  try {
    return JSON.parse(body.toString());
  } catch {
    throw new Error('its answer is not JSON');
  }
}
