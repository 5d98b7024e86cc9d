import { EXIT } from './output.ts';

/**
 * Returns a signal that aborts on SIGINT or SIGTERM. A second interrupt ends the process, unless it comes within half a
 * second: under npm, one Ctrl-C arrives twice.
 */
export function untilInterrupted(): AbortSignal {
  const controller = new AbortController();
  let firstAt: number | undefined;
  const stop = (): void => {
    if (Date.now() - (firstAt ??= Date.now()) > 500) process.exit(EXIT.error);
    controller.abort();
  };
  process.on('SIGINT', stop).on('SIGTERM', stop);
  return controller.signal;
}

export async function whenAborted(signal: AbortSignal): Promise<void> {
  if (!signal.aborted) await new Promise((resolve) => signal.addEventListener('abort', resolve, { once: true }));
}
