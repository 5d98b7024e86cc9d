import type { StatusError } from '../common/errors.ts';
import { DetailedStatusError, statusOf } from '../kube/status-errors.ts';
import { json, type ApiResponse } from './http.ts';

export function statusResponse(error: StatusError): ApiResponse {
  const response = json(statusOf(error), error.code);
  const retryAfter = error instanceof DetailedStatusError ? error.details['retryAfterSeconds'] : undefined;
  if (typeof retryAfter === 'number') response.headers['retry-after'] = String(retryAfter);
  return response;
}
