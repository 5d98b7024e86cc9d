import { StatusError } from './errors.ts';

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

const UNITS: Record<string, number> = { ms: 1, s: SECOND, m: MINUTE, h: HOUR, d: DAY, w: 7 * DAY };
const DURATION_PART = /(\d{1,9}(?:\.\d{1,3})?)(ms|s|m|h|d|w)/g;
const LONGEST = 3650 * DAY;

/** Parses a duration such as `90s`, `1h30m` or `7d` into milliseconds. */
export function parseDuration(text: string): number {
  const wellFormed = text.length <= 64 && text.replace(DURATION_PART, '') === '';
  const parts = wellFormed ? [...text.matchAll(DURATION_PART)] : [];
  const total = Math.round(parts.reduce((sum, [, count, unit]) => sum + Number(count) * (UNITS[unit ?? ''] ?? 0), 0));
  if (total > 0 && total <= LONGEST) return total;
  throw new StatusError(
    `${JSON.stringify(text.slice(0, 64))} is not a duration up to ten years, such as 30s, 1h30m or 7d`,
  );
}

/** Formats a duration with its two largest units: `1h30m`, `45s`, `120ms`. */
export function formatDuration(ms: number): string {
  if (ms < SECOND) return `${Math.max(0, Math.round(ms))}ms`;
  const counts = [
    [Math.floor(ms / DAY), 'd'],
    [Math.floor((ms % DAY) / HOUR), 'h'],
    [Math.floor((ms % HOUR) / MINUTE), 'm'],
    [Math.floor((ms % MINUTE) / SECOND), 's'],
  ] as const;
  const first = counts.findIndex(([count]) => count > 0);
  return counts
    .slice(first, first + 2)
    .map(([count, unit]) => (count > 0 ? `${count}${unit}` : ''))
    .join('');
}

const RFC_3339 = /^(\d{4}-\d\d-\d\d)[Tt ]([01]\d|2[0-3]):([0-5]\d):([0-5]\d)(\.\d{1,9})?([Zz]|[+-]\d\d:\d\d)$/;

export function parseRfc3339(text: string): number | undefined {
  const day = RFC_3339.exec(text)?.[1];
  if (day === undefined) return undefined;
  const time = Date.parse(text.toUpperCase().replace(' ', 'T'));
  // Date.parse turns February 30 into March 2.
  return Number.isNaN(time) || !rfc3339(Date.parse(day)).startsWith(day) ? undefined : time;
}

export function rfc3339(time: number): string {
  return new Date(time).toISOString();
}
