import { sleep } from '../../lib/common/wait.ts';

/** Asks until the answer is yes or the time is up, and at least once. */
export async function within(ms: number, isSo: () => Promise<boolean>): Promise<boolean> {
  for (const deadline = Date.now() + ms; !(await isSo()); await sleep(100)) if (Date.now() > deadline) return false;
  return true;
}
