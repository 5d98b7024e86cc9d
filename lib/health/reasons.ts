import { printable } from '../common/text.ts';
import type { Health } from './health.ts';

export const MAX_REASON_LENGTH = 300;

export const healthy = (reason: string): Health => ({ state: 'Healthy', reason });
export const unjudged = (reason: string): Health => ({ state: 'Unjudged', reason });
export const progressing = (reason: string): Health => ({ state: 'Progressing', reason });
export const degraded = (reason: string): Health => ({ state: 'Degraded', reason });

/** Joins the parts that are present, as in `Evicted: the node was low on memory`. */
export function joined(...parts: (string | undefined)[]): string {
  return parts.filter(Boolean).join(': ');
}

/** Controllers write messages of any length, with newlines. A reason is stored and printed, so it is one short line. */
export function boundedLine(text: string): string {
  const line = printable(
    text
      .replace(/\s+/g, ' ')
      .trim()
      .slice(0, MAX_REASON_LENGTH + 1),
  );
  if (line.length <= MAX_REASON_LENGTH) return line;
  // The cut must not leave half of a surrogate pair.
  return `${line.slice(0, MAX_REASON_LENGTH - 1).replace(/[\ud800-\udbff]$/, '')}…`;
}
