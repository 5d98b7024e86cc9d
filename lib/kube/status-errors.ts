// Errors that Tidemark words exactly as the API server does, because clients recognise them by their text or details.
import { StatusError } from '../common/errors.ts';
import type { JsonObject } from './json.ts';
import type { Version } from './version.ts';

export function notFound(why: string): DetailedStatusError {
  return new DetailedStatusError(`the server could not find the requested resource: ${why}`, 404, {});
}

export function tooLarge(version: Version, current: Version, retry: boolean): DetailedStatusError {
  return new DetailedStatusError(`Timeout: Too large resource version: ${version}, current: ${current}`, 504, {
    causes: [{ reason: 'ResourceVersionTooLarge', message: 'Too large resource version' }],
    ...(retry && { retryAfterSeconds: 1 }),
  });
}

const REASONS: Record<number, string> = {
  400: 'BadRequest',
  401: 'Unauthorized',
  403: 'Forbidden',
  404: 'NotFound',
  405: 'MethodNotAllowed',
  406: 'NotAcceptable',
  409: 'Conflict',
  410: 'Expired',
  413: 'RequestEntityTooLarge',
  422: 'Invalid',
  429: 'TooManyRequests',
  503: 'ServiceUnavailable',
  504: 'Timeout',
};

/** An error with the `details` that Kubernetes clients act on. */
export class DetailedStatusError extends StatusError {
  readonly details: JsonObject;

  constructor(message: string, code: number, details: JsonObject) {
    super(message, code);
    this.details = details;
  }
}

/** Every error, on every route, is a Kubernetes `Status`. */
export function statusOf(error: StatusError): JsonObject {
  return {
    kind: 'Status',
    apiVersion: 'v1',
    metadata: {},
    status: 'Failure',
    message: error.message,
    reason: REASONS[error.code] ?? 'InternalError',
    ...(error instanceof DetailedStatusError ? { details: error.details } : {}),
    code: error.code,
  };
}
