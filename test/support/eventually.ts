import { sleep } from '../../lib/common/wait.ts';

const [SHORTEST_PAUSE_MS, LONGEST_PAUSE_MS] = [50, 400];

/**
 * Polls until `check` stops throwing, and gives its result. At the deadline it throws the last failure.
 * Without `everyMs` the pauses grow with the wait, since each poll takes CPU from the work that it waits for.
 */
export async function eventually<T>(
  check: () => T | Promise<T>,
  { timeoutMs = 60_000, everyMs }: { timeoutMs?: number; everyMs?: number } = {},
): Promise<T> {
  const deadline = Date.now() + timeoutMs;
  for (let pauseMs = SHORTEST_PAUSE_MS; ; pauseMs = Math.min(pauseMs * 1.2, LONGEST_PAUSE_MS)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
    await sleep(everyMs ?? pauseMs);
  }
}
