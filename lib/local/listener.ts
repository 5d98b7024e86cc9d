import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer } from 'node:https';
import type { Context, LambdaFunctionURLEvent } from 'aws-lambda';
import { apiHandler } from '../../functions/api.ts';
import { MAX_BODY_BYTES } from '../api/http.ts';
import { codeOf, messageOf, StatusError } from '../common/errors.ts';
import { closeServer, listenOnLoopback } from '../common/listen.ts';
import { readAll } from '../common/streams.ts';
import { MINUTE } from '../common/time.ts';
import { statusOf } from '../kube/status-errors.ts';
import type { Services } from '../store/services.ts';
import { installStreaming, invocation } from './lambda.ts';

export interface Listener {
  port: number;
  stop(): Promise<void>;
}

type StreamingHandler = (event: LambdaFunctionURLEvent, stream: ServerResponse, context: Context) => Promise<void>;

const TIMEOUT = 15 * MINUTE;

/**
 * Serves the api function on loopback, like its function URL. It uses TLS, because kubectl sends tokens only over TLS.
 */
export async function startListener(
  services: Services,
  tls: { key: string; cert: string },
  port: { number: number; isRequired: boolean },
): Promise<Listener> {
  installStreaming();
  const handler = apiHandler(services) as unknown as StreamingHandler;
  // The header limit matches the API server's, because a path or a continue token can hold a very long name.
  const server = createServer({ ...tls, keepAliveTimeout: 2 * MINUTE, maxHeaderSize: 2 ** 20 }, (request, response) => {
    serve(handler, request, response).catch((error: unknown) => {
      if (error instanceof StatusError && !response.headersSent) {
        response.writeHead(error.code, { 'content-type': 'application/json', connection: 'close' });
        response.end(JSON.stringify(statusOf(error)));
        return;
      }
      const clientLeft = ['ERR_STREAM_PREMATURE_CLOSE', 'ERR_STREAM_UNABLE_TO_PIPE', 'ECONNRESET'].includes(
        codeOf(error) ?? '',
      );
      if (!clientLeft) services.log.error('a reply was cut short', { reason: messageOf(error) });
      response.destroy();
    });
  });
  return { port: await listenOnLoopback(server, port), stop: () => closeServer(server) };
}

async function serve(handler: StreamingHandler, request: IncomingMessage, response: ServerResponse): Promise<void> {
  const gone = new AbortController();
  response.once('close', () => gone.abort());
  const body = await readAll(request.iterator({ destroyOnReturn: false }), MAX_BODY_BYTES).catch((error: unknown) => {
    request.resume();
    throw error;
  });
  await handler(toEvent(request, body), response, invocation(TIMEOUT, { clientGone: gone.signal }));
}

function toEvent({ url = '/', method = 'GET', headers }: IncomingMessage, body: Buffer): LambdaFunctionURLEvent {
  const [rawPath = '/', ...query] = url.split('?');
  return {
    version: '2.0',
    routeKey: '$default',
    rawPath,
    rawQueryString: query.join('?'),
    headers: Object.fromEntries(Object.entries(headers).map(([name, value]) => [name, String(value)])),
    requestContext: { http: { method, path: rawPath } } as LambdaFunctionURLEvent['requestContext'],
    body: body.toString('base64'),
    isBase64Encoded: true,
  };
}
