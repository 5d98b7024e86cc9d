import { setImmediate } from 'node:timers/promises';

/** The bytes that this process cannot free, in its heap and in buffers. It needs `--expose-gc`. */
export async function heldBytes(): Promise<number> {
  if (globalThis.gc === undefined) throw new Error('this process was started without --expose-gc');
  // Buffers are freed only after the collection that finds them.
  for (let pass = 0; pass < 3; pass++) {
    globalThis.gc();
    await setImmediate();
  }
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}
