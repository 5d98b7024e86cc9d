// The browser talks plain HTTP to this relay, so it meets no self-made certificate, and the user's token stays out of
// its history. It holds a secret instead, which reads only, and only while the relay runs.
import { createHash, randomBytes, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { pipeline } from 'node:stream/promises';
import { statusOf } from '../../api/status.ts';
import { codeOf, messageOf, StatusError } from '../../common/errors.ts';
import { MINUTE } from '../../common/time.ts';
import type { ClientConfig } from '../config.ts';
import { createTidemarkClient } from '../tidemark-client.ts';

export interface Relay {
  link: string;
  /** For a command line, which other users of the machine can read: it leads to `link` once. */
  oneTimeLink: string;
  stop(): Promise<void>;
}

const DEFAULT_PORT = 7444;
const PASSED_BACK =
  /^(content-type|content-security-policy|cache-control|referrer-policy|cross-origin-.*|x-content-.*)$/;

export async function startRelay({ endpoint, token, ca }: ClientConfig, wantedPort?: number): Promise<Relay> {
  const upstream = createTidemarkClient(endpoint, { ca });
  const secret = randomBytes(32).toString('base64url');
  const oneTimePath = `/open/${randomBytes(32).toString('base64url')}`;
  let isOpened = false;
  // Others cannot reach this relay, so "Copy link" names the endpoint, unless that is on this machine too.
  const shareAt = new URL(endpoint).hostname === '127.0.0.1' ? {} : { 'tidemark-endpoint': endpoint };

  async function relay(
    { method, url = '', headers, socket }: IncomingMessage,
    response: ServerResponse,
  ): Promise<void> {
    // A site whose name resolves to 127.0.0.1 would otherwise be of the same origin as the relay.
    const hosts = ['127.0.0.1', 'localhost'].map((name) => new URL(`http://${name}:${socket.localPort}`).host);
    if (!hosts.includes(headers.host ?? ''))
      throw new StatusError(`this relay answers only as ${hosts.join(' or ')}`, 403);
    if (method !== 'GET') throw new StatusError('this relay only reads', 405);
    if (!url.startsWith('/')) throw new StatusError('this relay is not a proxy');
    if (url.startsWith('/open/')) {
      const admits = !isOpened && isSame(url, oneTimePath);
      isOpened ||= admits;
      response.writeHead(303, { location: admits ? `/#token=${secret}` : '/', 'cache-control': 'no-store' }).end();
      return;
    }

    const gone = new AbortController();
    response.once('close', () => gone.abort());
    const { authorization: given } = headers;
    const authorization = isSame(given ?? '', `Bearer ${secret}`) ? `Bearer ${token}` : given;
    const reply = await upstream.open({
      path: url,
      headers: { 'accept-encoding': 'gzip', ...(authorization === undefined ? {} : { authorization }) },
      timeoutMs: 2 * MINUTE,
      signal: gone.signal,
    });
    const kept = Object.entries(reply.headers).filter(([name]) => PASSED_BACK.test(name));
    await pipeline(reply.body, response.writeHead(reply.status, { ...Object.fromEntries(kept), ...shareAt }));
  }

  const server = createServer((request, response) => {
    relay(request, response).catch((error: unknown) => refuse(response, error));
  });
  await listen(server, wantedPort ?? DEFAULT_PORT).catch((error: unknown) => {
    if (wantedPort === undefined) return listen(server, 0);
    const reason = codeOf(error) === 'EADDRINUSE' ? 'it is in use' : messageOf(error);
    throw new StatusError(`cannot listen on port ${wantedPort}: ${reason}. Pass another --port`);
  });
  const origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  async function stop(): Promise<void> {
    const closed = new Promise((resolve) => server.close(resolve));
    server.closeAllConnections();
    upstream.close();
    await closed;
  }
  return { link: `${origin}/#token=${secret}`, oneTimeLink: `${origin}${oneTimePath}`, stop };
}

async function listen(server: Server, port: number): Promise<void> {
  await once(server.listen(port, '127.0.0.1'), 'listening');
}

function isSame(a: string, b: string): boolean {
  const hash = (text: string): Buffer => createHash('sha256').update(text).digest();
  return timingSafeEqual(hash(a), hash(b));
}

function refuse(response: ServerResponse, error: unknown): void {
  if (response.headersSent) return void response.destroy();
  const refusal = error instanceof StatusError ? error : new StatusError(messageOf(error), 503);
  response.writeHead(refusal.code, { 'content-type': 'application/json', 'x-content-type-options': 'nosniff' });
  response.end(JSON.stringify(statusOf(refusal)));
}
