// A local HTTP proxy for the web page. It spares the browser Tidemark's self-signed certificate, and keeps the user's
// token out of the browser's history. The browser gets a random secret instead, which works only while the proxy runs,
// and allows reads and the few writes of writes.ts.
import { createHash, randomBytes, timingSafeEqual } from 'node:crypto';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { pipeline } from 'node:stream/promises';
import { messageOf, StatusError } from '../../common/errors.ts';
import { closeServer, listenOnLoopback } from '../../common/listen.ts';
import { MINUTE } from '../../common/time.ts';
import { statusOf } from '../../kube/status-errors.ts';
import type { ClientConfig } from '../config.ts';
import { createTidemarkClient } from '../tidemark-client.ts';
import { sendErrorPage } from './error-page.ts';
import { admitWrite } from './writes.ts';

export interface UiProxy {
  link: string;
  /**
   * This redirects to `link` once. It goes on the browser's command line, which other users of the machine can read.
   */
  oneTimeLink: string;
  stop(): Promise<void>;
}

const DEFAULT_PORT = 7444;
/** This tells the secret of an earlier run from a token, which is passed on. */
const SECRET_PREFIX = 'ui.';
const PASSED_BACK =
  /^(content-type|content-security-policy|cache-control|referrer-policy|cross-origin-.*|x-content-.*)$/;

export async function startUiProxy({ endpoint, token, ca }: ClientConfig, wantedPort?: number): Promise<UiProxy> {
  const upstream = createTidemarkClient(endpoint, { ca });
  const secret = SECRET_PREFIX + randomBytes(32).toString('base64url');
  const oneTimePath = `/open/${randomBytes(32).toString('base64url')}`;
  let isOpened = false;
  // Other people cannot reach this proxy, so the page's "Copy link" uses the endpoint, unless that is local too.
  const shareAt = new URL(endpoint).hostname === '127.0.0.1' ? {} : { 'tidemark-endpoint': endpoint };

  async function pass(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { method, url = '', headers, socket } = request;
    response.setHeader('x-frame-options', 'DENY');
    // Checking the Host header prevents DNS rebinding, in which another site's name resolves to 127.0.0.1.
    const hosts = ['127.0.0.1', 'localhost'].map((name) => new URL(`http://${name}:${socket.localPort}`).host);
    if (!hosts.includes(headers.host ?? ''))
      throw new StatusError(`this proxy answers only as ${hosts.join(' or ')}`, 403);
    const write = method === 'GET' ? {} : await admitWrite(request);
    if (!url.startsWith('/')) throw new StatusError('this proxy reaches only Tidemark');
    if (url.startsWith('/open/')) {
      const admits = !isOpened && constantTimeEqual(url, oneTimePath);
      isOpened ||= admits;
      response.writeHead(303, { location: admits ? `/#token=${secret}` : '/', 'cache-control': 'no-store' }).end();
      return;
    }

    const clientGone = new AbortController();
    response.once('close', () => clientGone.abort());
    const { authorization: given } = headers;
    const authorization = constantTimeEqual(given ?? '', `Bearer ${secret}`) ? `Bearer ${token}` : given;
    if (authorization?.startsWith(`Bearer ${SECRET_PREFIX}`)) {
      throw new StatusError(
        '"tidemark ui" was restarted, which ended this sign-in: paste the new link that it printed',
        401,
      );
    }
    const reply = await upstream.open({
      ...write,
      path: url,
      headers: { 'accept-encoding': 'gzip', ...(authorization === undefined ? {} : { authorization }) },
      timeoutMs: 2 * MINUTE,
      signal: clientGone.signal,
    });
    const kept = Object.entries(reply.headers).filter(([name]) => PASSED_BACK.test(name));
    await pipeline(reply.body, response.writeHead(reply.status, { ...Object.fromEntries(kept), ...shareAt }));
  }

  const server = createServer((request, response) => {
    pass(request, response).catch((error: unknown) => sendError(request, response, error));
  });
  const port = await listenOnLoopback(server, {
    number: wantedPort ?? DEFAULT_PORT,
    isRequired: wantedPort !== undefined,
  });
  const origin = `http://127.0.0.1:${port}`;
  async function stop(): Promise<void> {
    const closed = closeServer(server);
    upstream.close();
    await closed;
  }
  return { link: `${origin}/#token=${secret}`, oneTimeLink: `${origin}${oneTimePath}`, stop };
}

function constantTimeEqual(a: string, b: string): boolean {
  const hash = (text: string): Buffer => createHash('sha256').update(text).digest();
  return timingSafeEqual(hash(a), hash(b));
}

function sendError({ headers }: IncomingMessage, response: ServerResponse, error: unknown): void {
  if (response.headersSent) return void response.destroy();
  const failure = error instanceof StatusError ? error : new StatusError(messageOf(error), 503);
  if (failure.code === 503 && headers.accept?.includes('text/html')) return sendErrorPage(response, failure);
  response.writeHead(failure.code, { 'content-type': 'application/json', 'x-content-type-options': 'nosniff' });
  response.end(JSON.stringify(statusOf(failure)));
}
