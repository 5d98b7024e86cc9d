import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { MINUTE } from '../../lib/common/time.ts';
import { sleep } from '../../lib/common/wait.ts';

export const ROOT = join(import.meta.dirname, '../..');

/** Tracks what a benchmark has started, and stops it in reverse order when the benchmark ends. */
export class Scope {
  readonly #undo: (() => unknown)[] = [];

  defer(step: () => unknown): void {
    this.#undo.push(step);
  }

  folder(): string {
    const dir = mkdtempSync(join(tmpdir(), 'tidemark-bench-'));
    const remove = (): void => rmSync(dir, { recursive: true, force: true, maxRetries: 3 });
    process.once('exit', remove);
    this.defer(() => (process.off('exit', remove), remove()));
    return dir;
  }

  static async run<T>(task: (scope: Scope) => Promise<T>): Promise<T> {
    const scope = new Scope();
    try {
      return await task(scope);
    } finally {
      for (const step of scope.#undo.toReversed()) await step();
    }
  }
}

export async function until(
  what: string,
  holds: () => boolean | Promise<boolean>,
  everyMs: number = 20,
): Promise<void> {
  const deadline = Date.now() + 10 * MINUTE;
  while (!(await holds())) {
    if (Date.now() > deadline) throw new Error(`gave up waiting until ${what}`);
    await sleep(everyMs);
  }
}

/** Calls `task` at a steady rate, whether or not earlier calls have ended, until the returned function is called. */
export function atRate(perSecond: number, task: () => Promise<unknown>): () => Promise<number> {
  const running = new Set<Promise<unknown>>();
  const start = performance.now();
  let started = 0;
  const timer = setInterval(() => {
    for (; started < ((performance.now() - start) * perSecond) / 1000 && running.size < 50; started++) {
      const call = task().finally(() => running.delete(call));
      running.add(call);
    }
  }, 5);
  return async () => {
    clearInterval(timer);
    const rate = (1000 * started) / (performance.now() - start);
    await Promise.all(running);
    return rate;
  };
}
