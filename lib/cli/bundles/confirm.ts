import { openSync, writeSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { isatty, ReadStream } from 'node:tty';
import { oneLine } from '../../common/text.ts';

/**
 * Returns the file descriptor of a terminal at which a person can answer, if there is one. Redirected standard input
 * means that a script is running the command, unless the command reads its manifests from there:
 *
 *   tidemark apply -f app/ </dev/null        →  none
 *   helm template . | tidemark apply -f -    →  the terminal that shows the output
 */
export function findTerminal(readsStdin: boolean): number | undefined {
  const attached = (readsStdin ? [0, 2, 1] : [0]).find((fd) => isatty(fd));
  if (attached === undefined) return undefined;
  try {
    return openSync('/dev/tty', 'r+');
  } catch {
    // /dev/tty fails in a process that has no controlling terminal, even if its streams are attached to one.
    return attached;
  }
}

/** Returns true only for "y" or "yes". The end of the input, or no answer within `timeout`, counts as no. */
export async function confirm(
  terminal: number,
  lines: readonly string[],
  question: string,
  timeout: number,
): Promise<boolean> {
  writeSync(terminal, `${[...lines, question].map(oneLine).join('\n')} [y/N] `);
  const input = new ReadStream(terminal);
  try {
    for await (const answer of createInterface({
      input,
      signal: AbortSignal.timeout(Math.min(timeout, 2 ** 31 - 1)),
    })) {
      return /^y(es)?$/i.test(answer.trim());
    }
    writeSync(terminal, '\n');
    return false;
  } finally {
    input.destroy();
  }
}
