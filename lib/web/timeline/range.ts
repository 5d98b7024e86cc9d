import { messageOf } from '../../common/errors.ts';
import { DAY, HOUR, MINUTE, rfc3339, SECOND } from '../../common/time.ts';
import { formatLocal, parseTime } from '../../common/when.ts';
import type { PageState } from '../view.ts';

export interface TimeRange {
  from: number;
  to: number;
}

export const DEFAULT_SINCE = '1h';
const SHORTEST = 200;

const CLOCK_ONLY = /^\d\d?:/;

/** Whether the text names a fixed time, unlike "2h ago". */
export function isFixed(text: string): boolean {
  return /[:-]/.test(text);
}

function timeOr(fallback: number, text: string, now: number): number {
  try {
    return parseTime(text, now);
  } catch {
    return fallback;
  }
}

/** Reads the start of a range. A time with no date is the one nearest to the range's end, and never in the future. */
export function parseStart(text: string, until: string, now: number): number {
  return parseTime(text, CLOCK_ONLY.test(text) ? Math.min(timeOr(now, until, now) + DAY / 2, now) : now);
}

/**
 * Reads the end of a range. A time with no date is the first after a fixed start, unless that is far in the future. So at
 * 12:35, from 12:33 to 12:37 ends today. After a start such as "7d ago", it is the latest that is not over an hour away.
 */
export function parseEnd(text: string, since: string, now: number): number {
  if (!CLOCK_ONLY.test(text)) return parseTime(text, now);
  const dayAfter = timeOr(now, since, now) + DAY - MINUTE;
  return parseTime(text, Math.min(isFixed(since) ? dayAfter : Math.max(dayAfter, now + HOUR), now + DAY / 2));
}

/** Returns the time range of the page's state, or an error message if it is invalid. */
export function rangeOf({ since = DEFAULT_SINCE, until = 'now' }: PageState, now: number): TimeRange | string {
  try {
    const [from, to] = [parseTime(since, now), parseEnd(until, since, now)];
    // From 12:23 to 12:23 means that minute.
    if (from === to) return { from, to: to + (to % MINUTE === 0 ? MINUTE : SECOND) };
    return from < to ? { from, to } : 'the start of the range must be before its end';
  } catch (error) {
    return messageOf(error);
  }
}

export function absoluteRange({ from, to }: TimeRange): PageState {
  return { since: rfc3339(from), until: rfc3339(to) };
}

/** Returns a range of length `span` around `centre`, moved back if it would end in the future. */
export function around(centre: number, span: number, now: number): TimeRange {
  const length = Math.round(Math.min(Math.max(span, SHORTEST), 3650 * DAY));
  const to = Math.round(Math.min(centre + length / 2, now));
  return { from: Math.max(0, to - length), to };
}

const STEPS = [
  ...[10, 100].flatMap((unit) => [1, 2, 5].map((count) => count * unit)),
  ...[SECOND, MINUTE].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((count) => count * unit)),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
  ...[1, 2, 7, 14, 30, 90, 365].map((count) => count * DAY),
];

/** Returns up to about `most` ticks, at round local times. */
export function ticksOf({ from, to }: TimeRange, most: number): { time: number; label: string }[] {
  const step = STEPS.find((each) => (to - from) / each <= most) ?? to - from;
  const offsetAt = (time: number): number => new Date(time).getTimezoneOffset() * MINUTE;
  const ticks: { time: number; label: string }[] = [];
  for (let even = Math.ceil((from - offsetAt(from)) / step) * step + offsetAt(from); even <= to; even += step) {
    // Keep long steps on round local hours across a change of daylight saving time.
    const time = step > HOUR ? even + offsetAt(even) - offsetAt(from) : even;
    ticks.push({ time, label: labelOf(time, step) });
  }
  return ticks;
}

function labelOf(time: number, step: number): string {
  const [day = '', clock = ''] = formatLocal(time).split(' ');
  if (step < SECOND)
    return `${clock}.${String(time % SECOND)
      .padStart(3, '0')
      .slice(0, 2)}`;
  if (step < MINUTE) return clock;
  return step >= DAY || clock === '00:00:00' ? day : clock.slice(0, 5);
}

/** Converts between times and pixels. */
export class Scale {
  readonly range: TimeRange;
  readonly width: number;
  readonly markWidth: number;
  readonly #margin: number;
  readonly #perMs: number;

  constructor(range: TimeRange, width: number, markWidth: number) {
    this.range = range;
    this.width = width;
    this.markWidth = markWidth;
    this.#margin = Math.max(14, markWidth / 2);
    this.#perMs = Math.max(1, width - 2 * this.#margin) / (range.to - range.from);
  }

  x(time: number): number {
    return this.#margin + (time - this.range.from) * this.#perMs;
  }

  time(x: number): number {
    return Math.round(this.range.from + (x - this.#margin) / this.#perMs);
  }

  /**
   * Returns the pixels of a period, wide enough to see. Where the period leaves the range, the band runs to the edge.
   */
  band(from: number, to: number): { x: number; width: number } {
    const x = from <= this.range.from ? 0 : this.x(from);
    return { x, width: Math.max(4, (to >= this.range.to ? this.width : this.x(to)) - x) };
  }
}
