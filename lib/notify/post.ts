// One HTTP request to a receiver. Its errors are made from codes alone, since a message or a reply may quote the URL.
import { createHmac } from 'node:crypto';
import { lookup } from 'node:dns';
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import type { LookupFunction } from 'node:net';
import { codeOf } from '../common/errors.ts';
import { HttpsAgent } from '../common/https-agent.ts';
import { formatDuration, SECOND } from '../common/time.ts';
import type { DeliveryAttempt } from '../contract/notify.ts';
import { addressFault, urlFault, type AddressRule } from './addresses.ts';
import type { ReceiverEndpoint } from './endpoint.ts';

export const POST_TIMEOUT = 15 * SECOND;

class RefusedAddress extends Error {}

export interface PostResult extends Pick<DeliveryAttempt, 'ok' | 'status' | 'error'> {
  retryAfterMs?: number | undefined;
}

/** Sends the body, signed as Standard Webhooks. It follows no redirect, reads no reply's body, and never throws. */
export async function post(
  endpoint: ReceiverEndpoint,
  { id, body, now }: { id: string; body: string; now: number },
  rule: AddressRule,
): Promise<PostResult> {
  const url = new URL(endpoint.url);
  const fault = urlFault(url, rule);
  if (fault !== undefined) return { ok: false, error: fault };
  const timestamp = Math.floor(now / SECOND);
  const key = Buffer.from(endpoint.secret.slice('whsec_'.length), 'base64');
  const headers = {
    'content-type': 'application/json',
    'user-agent': 'tidemark',
    'webhook-id': id,
    'webhook-timestamp': timestamp,
    'webhook-signature': `v1,${createHmac('sha256', key).update(`${id}.${timestamp}.${body}`).digest('base64')}`,
  };
  const isTls = url.protocol === 'https:';
  // A proxy would resolve the name itself, so none is used where the address must be public.
  const agent = isTls && rule === 'any' ? new HttpsAgent({}) : false;
  const signal = AbortSignal.timeout(POST_TIMEOUT);
  let request: http.ClientRequest | undefined;
  try {
    request = (isTls ? https : http).request(url, { method: 'POST', headers, agent, lookup: checkedLookup(rule) });
    request.on('error', () => undefined).end(body);
    const [reply] = (await once(request, 'response', { signal })) as [http.IncomingMessage];
    return resultOf(reply.statusCode ?? 0, reply.headers['retry-after'], now);
  } catch (error) {
    if (signal.aborted) return { ok: false, error: `no answer within ${formatDuration(POST_TIMEOUT)}` };
    if (error instanceof RefusedAddress) return { ok: false, error: error.message };
    return { ok: false, error: `the request failed (${codeOf(error) ?? 'no connection'})` };
  } finally {
    request?.destroy();
  }
}

/** The socket connects to the very addresses that were checked, so a name cannot pass and then point elsewhere. */
export function checkedLookup(rule: AddressRule): LookupFunction {
  return (host, options, done) =>
    lookup(host, options, (error, found, family) => {
      if (error) return done(error, '');
      const addresses = typeof found === 'string' ? [found] : found.map(({ address }) => address);
      const fault = addresses.map((address) => addressFault(address, rule)).find(Boolean);
      return fault === undefined ? done(null, found, family) : done(new RefusedAddress(fault), '');
    });
}

function resultOf(status: number, retryAfter: string = '', now: number): PostResult {
  if (status >= 200 && status < 300) return { ok: true, status };
  const error = `it answered ${status}${status >= 300 && status < 400 ? ', and no redirect is followed' : ''}`;
  const waitMs = /^\d+$/.test(retryAfter) ? Number(retryAfter) * SECOND : Date.parse(retryAfter) - now;
  return { ok: false, status, error, retryAfterMs: waitMs > 0 ? waitMs : undefined };
}
