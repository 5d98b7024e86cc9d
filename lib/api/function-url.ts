// Translates to and from a Lambda function URL with response streaming. Its quirks stay in this file.
import { Readable } from 'node:stream';
import type { LambdaFunctionURLEvent } from 'aws-lambda';
import { StatusError } from '../common/errors.ts';
import type { ApiRequest, ApiResponse } from './http.ts';

export interface StreamedResponse {
  statusCode: number;
  headers: Record<string, string>;
  body: Readable;
}

export function toRequest(
  event: LambdaFunctionURLEvent,
  deadline: number,
  signal: AbortSignal,
): ApiRequest | StatusError {
  let segments: string[];
  try {
    segments = event.rawPath.split('/').filter(Boolean).map(decodeURIComponent);
  } catch {
    return new StatusError('the path is not validly percent-encoded');
  }
  return {
    method: event.requestContext.http.method,
    segments,
    // `queryStringParameters` joins repeated keys with commas. Selectors hold commas too, so we parse the raw query.
    query: new URLSearchParams(event.rawQueryString),
    headers: Object.fromEntries(Object.entries(event.headers).map(([name, value]) => [name.toLowerCase(), value])),
    body: Buffer.from(event.body ?? '', event.isBase64Encoded ? 'base64' : 'utf8'),
    deadline,
    signal,
  };
}

export function toLambdaResponse({ status, headers, body }: ApiResponse): StreamedResponse {
  // Lambda sends the status code with the first write, so an empty body is replaced by a newline.
  const chunks = typeof body === 'string' || Buffer.isBuffer(body) ? [body.length > 0 ? body : '\n'] : body;
  return {
    statusCode: status,
    headers: { 'cache-control': 'no-store', 'x-content-type-options': 'nosniff', ...headers },
    body: Readable.from(chunks, { objectMode: false }),
  };
}
