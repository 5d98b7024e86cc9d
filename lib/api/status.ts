import { StatusError } from '../common/errors.ts';
import type { JsonObject } from '../kube/json.ts';
import { json, type ApiResponse } from './http.ts';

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

export function statusResponse(error: StatusError): ApiResponse {
  const response = json(statusOf(error), error.code);
  const retryAfter = error instanceof DetailedStatusError ? error.details['retryAfterSeconds'] : undefined;
  if (typeof retryAfter === 'number') response.headers['retry-after'] = String(retryAfter);
  return response;
}
