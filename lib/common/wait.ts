import { setTimeout } from 'node:timers/promises';
import { formatDuration } from './time.ts';

/** Resolves after `ms`, or at once when `signal` aborts. Never rejects. */
export async function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  await setTimeout(ms, undefined, { signal }).catch(() => undefined);
}

/** Returns the delay before retry number `attempt` (from 0). It doubles up to `maxMs`, less up to half as jitter. */
export function backoff(attempt: number, firstMs: number, maxMs: number): number {
  return Math.min(maxMs, firstMs * 2 ** attempt) * (1 - Math.random() / 2);
}

/** `abort()` makes such an error each time, with a stack trace, and a forwarder ends a dozen watches a second. */
export const ABORTED = new DOMException('This operation was aborted', 'AbortError');

/**
 * Runs `task` with a child signal, like Go's context.WithCancel and a deferred cancel: the signal aborts when `parent`
 * does, and also when the task ends.
 */
export async function withSignal<T>(parent: AbortSignal, task: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const own = new AbortController();
  const abort = (): void => own.abort(ABORTED);
  if (parent.aborted) abort();
  parent.addEventListener('abort', abort);
  try {
    return await task(own.signal);
  } finally {
    parent.removeEventListener('abort', abort);
    abort();
  }
}

/** Rejects after `ms`. The work itself is left to end in its own time. */
export async function within<T>(ms: number, work: Promise<T>): Promise<T> {
  return withSignal(new AbortController().signal, (signal) => {
    const late = sleep(ms, signal).then(() => Promise.reject(new Error(`no answer within ${formatDuration(ms)}`)));
    return Promise.race([work, late]);
  });
}
