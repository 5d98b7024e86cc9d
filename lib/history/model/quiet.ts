// A quiet period is one in which a stream had no change, gap, baseline or long disconnect, and had today's scope. The
// head lists the latest few, so that a timeline can leave the stream out without reading it. write/quiet.ts keeps the
// list. A period that is missing from it only costs the reader time.
import { HOUR, MINUTE } from '../../common/time.ts';
import type { Period } from './clock-faults.ts';
import type { Head } from './head.ts';

export const MIN_QUIET = HOUR;
/** Each takes 12 bytes of the head, which has to stay below 1 KB. */
const MAX_PERIODS = 10;
const RADIX = 36;

/** The periods, oldest first. Both ends belong to a period. */
export function quietPeriodsOf({ quiet }: Pick<Head, 'quiet'>): Period[] {
  return (quiet?.split(' ') ?? []).map((text) => {
    const [from = 0, to = 0] = text.split('-').map((minute) => Number.parseInt(minute, RADIX) * MINUTE);
    return { from, to };
  });
}

/** The stored form, in whole minutes. Short periods and all but the latest are left out. */
export function printQuietPeriods(periods: readonly Period[]): string | undefined {
  const texts = periods
    .filter(({ from, to }) => to - from >= MIN_QUIET)
    .slice(-MAX_PERIODS)
    .map(({ from, to }) => [Math.ceil(from / MINUTE), Math.floor(to / MINUTE)].map((n) => n.toString(RADIX)).join('-'));
  return texts.join(' ') || undefined;
}

export function listsAsQuiet(head: Head, asked: Period): boolean {
  return quietPeriodsOf(head).some(({ from, to }) => from <= asked.from && asked.to <= to);
}
