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

/** A refusal with the `details` that Kubernetes clients act on. */
export class DetailedStatusError extends StatusError {
  readonly details: JsonObject;

  constructor(message: string, code: number, details: JsonObject) {
    super(message, code);
    this.details = details;
  }
}

/** Every error, on every route, is a Kubernetes `Status`. */
export function statusOf(refusal: StatusError): JsonObject {
  return {
    kind: 'Status',
    apiVersion: 'v1',
    metadata: {},
    status: 'Failure',
    message: refusal.message,
    reason: REASONS[refusal.code] ?? 'InternalError',
    ...(refusal instanceof DetailedStatusError ? { details: refusal.details } : {}),
    code: refusal.code,
  };
}

export function statusResponse(refusal: StatusError): ApiResponse {
  const response = json(statusOf(refusal), refusal.code);
  const retryAfter = refusal instanceof DetailedStatusError ? refusal.details['retryAfterSeconds'] : undefined;
  if (typeof retryAfter === 'number') response.headers['retry-after'] = String(retryAfter);
  return response;
}
