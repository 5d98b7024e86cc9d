import { SECOND } from '../../lib/common/time.ts';
import { sleep } from '../../lib/common/wait.ts';

/** Longer than Tidemark's longest wait before it tries a failed object again. */
export const RECOVERY = 150 * SECOND;

/** Asks until the answer is yes or the time is up, and at least once. It asks ever less often, since asking is load. */
export async function within(ms: number, isSo: () => Promise<boolean>): Promise<boolean> {
  for (const start = Date.now(); !(await isSo());) {
    const waited = Date.now() - start;
    if (waited > ms) return false;
    await sleep(Math.min(100 + waited / 10, 3 * SECOND));
  }
  return true;
}

/** For what the round cannot go on without. */
export async function insist(otherwise: string, isSo: () => Promise<boolean>): Promise<void> {
  if (!(await within(RECOVERY, isSo))) throw new Error(otherwise);
}
