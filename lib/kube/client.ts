// lib/kube is Tidemark's small client-go: requests, kubeconfigs, discovery, lists, watches, selectors and Kubernetes
// JSON. It may import only lib/common.
import http from 'node:http';
import https from 'node:https';
import type { Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { messageOf } from '../common/errors.ts';
import { HttpsAgent } from '../common/https-agent.ts';
import { readAll } from '../common/streams.ts';
import { SECOND } from '../common/time.ts';
import { parseJson, textIn, type Json } from './json.ts';

export interface KubeRequest {
  method?: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  path: string;
  query?: Record<string, string | undefined>;
  headers?: Record<string, string>;
  body?: string;
  /** This covers the whole request, including reading the body. */
  timeoutMs?: number;
  signal?: AbortSignal;
}

export interface KubeReply<Body = Buffer> {
  status: number;
  headers: http.IncomingHttpHeaders;
  body: Body;
}

/**
 * Every request to a cluster goes through this. Any HTTP status is returned as a reply. If no reply arrives, it throws
 * `Unreachable`.
 */
export interface KubeClient {
  readonly server: string;
  send(request: KubeRequest): Promise<KubeReply>;
  open(request: KubeRequest): Promise<KubeReply<Readable>>;
  close(): void;
}

/** No reply arrived, so the request may or may not have taken effect. */
export class Unreachable extends Error {}

/** The request or its reply went missing in the relay. That says nothing about the API server or the object. */
export class LostRequest extends Unreachable {}

/**
 * The API server answered with an unexpected status. Its message can quote values, so do not throw this for a write to
 * a Secret.
 */
export class ApiServerError extends Error {
  readonly status: number;

  constructor(reply: KubeReply) {
    super(`the API server answered ${reply.status}: ${statusMessage(reply.body)}`);
    this.status = reply.status;
  }
}

/**
 * Returns the message of an error body. Usually that is a `Status`, but a 429 or a proxy's error is plain text, and
 * Lambda names the field `Message`.
 */
export function statusMessage(body: Buffer): string {
  try {
    const parsed = parseJson(body);
    return textIn(parsed, 'message') ?? textIn(parsed, 'Message') ?? '';
  } catch {
    return body.toString('utf8', 0, 200).trim();
  }
}

export async function getJson(client: KubeClient, request: KubeRequest): Promise<Json> {
  const reply = await client.send(request);
  if (reply.status !== 200) throw new ApiServerError(reply);
  return parseJson(reply.body);
}

export const DEFAULT_TIMEOUT = 30 * SECOND;
/**
 * This covers the TCP and TLS handshakes. Without it, a network that drops packets would use up the request's timeout.
 */
const CONNECT_TIMEOUT = 10 * SECOND;
const MAX_REPLY_BYTES = 256 * 2 ** 20;

/** `authorize` returns TLS options and credentials. It is called for each request, because tokens expire. */
export function createClient(server: string, authorize: () => Promise<https.RequestOptions>): KubeClient {
  const base = new URL(server);
  const transport = base.protocol === 'http:' ? http : https;
  const agent = new (transport === https ? HttpsAgent : http.Agent)({ keepAlive: true, timeout: 30 * SECOND });
  const prefix = base.pathname.replace(/\/$/, '');
  const unreachable = (error: unknown): Unreachable =>
    new Unreachable(`cannot reach ${server}: ${messageOf(error)}`, { cause: error });

  async function exchange(request: KubeRequest): Promise<http.IncomingMessage> {
    const options = await authorize();
    const query = Object.entries(request.query ?? {}).filter((pair): pair is [string, string] => pair[1] !== undefined);
    const timeoutMs = request.timeoutMs ?? DEFAULT_TIMEOUT;
    return new Promise((resolve, reject) => {
      let incoming: http.IncomingMessage | undefined;
      const outgoing = transport.request(base, {
        agent,
        ...options,
        method: request.method ?? 'GET',
        path: `${prefix}${request.path}${query.length > 0 ? `?${new URLSearchParams(query).toString()}` : ''}`,
        headers: {
          accept: 'application/json',
          'user-agent': 'tidemark',
          ...(request.body === undefined
            ? {}
            : { 'content-type': 'application/json', 'content-length': Buffer.byteLength(request.body) }),
          ...(options.headers as http.OutgoingHttpHeaders | undefined),
          ...request.headers,
        },
        signal: request.signal,
      });
      const timer = setTimeout(
        () => (incoming ?? outgoing).destroy(new Error(`no complete answer within ${timeoutMs / SECOND}s`)),
        timeoutMs,
      );
      outgoing.once('close', () => clearTimeout(timer));
      outgoing.once('socket', (socket) => {
        if (!socket.connecting) return;
        const giveUp = (): void =>
          void outgoing.destroy(new Error(`no connection within ${CONNECT_TIMEOUT / SECOND}s`));
        const connectTimer = setTimeout(giveUp, CONNECT_TIMEOUT);
        for (const event of [transport === https ? 'secureConnect' : 'connect', 'close']) {
          socket.once(event, () => clearTimeout(connectTimer));
        }
      });
      outgoing.on('error', reject);
      outgoing.once('response', (response) => resolve((incoming = response)));
      outgoing.end(request.body);
    });
  }

  async function open(request: KubeRequest): Promise<KubeReply<Readable>> {
    const response = await exchange(request).catch((error: unknown) => Promise.reject(unreachable(error)));
    const body = response.headers['content-encoding'] === 'gzip' ? gunzipped(response) : response;
    return { status: response.statusCode ?? 0, headers: response.headers, body };
  }

  async function send(request: KubeRequest): Promise<KubeReply> {
    const reply = await open(request);
    const body = await readAll(reply.body, MAX_REPLY_BYTES).catch((error: unknown) =>
      Promise.reject(unreachable(error)),
    );
    return { ...reply, body };
  }

  return { server, send, open, close: () => agent.destroy() };
}

function gunzipped(response: Readable): Readable {
  const gunzip = createGunzip();
  response.on('error', (error) => gunzip.destroy(error));
  return response.pipe(gunzip);
}
