// Errors that Tidemark words exactly as the API server does, because clients recognise them by their text or details.
import { DetailedStatusError } from '../api/status.ts';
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
