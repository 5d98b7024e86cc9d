import { StatusError } from './errors.ts';
import { HOUR, parseDuration, parseRfc3339, rfc3339 } from './time.ts';

const LOCAL = /^(?:(\d{4})-(\d\d)-(\d\d)(?:[T ]|$))?(?:(\d\d?):(\d\d)(?::(\d\d)(?:\.(\d{1,3}))?)?)?$/;
const FORMS = 'such as 03:00, "2026-12-25 03:00", "10m ago", 2h or 2026-12-25T03:00:00Z';

/** Parses a time as people type it. With no zone it is local, and with no date it is the most recent such time. */
export function parseTime(input: string, now: number = Date.now()): number {
  const text = input.trim();
  if (text === 'now') return now;
  const exact = parseRfc3339(text.replace(/([T ]\d\d:\d\d)(Z|[+-]\d\d:\d\d)$/i, '$1:00$2'));
  if (exact !== undefined) return exact;
  const local = text === '' ? null : LOCAL.exec(text);
  if (local !== null) return localTime(text, local, now);
  try {
    return now - parseDuration(text.replace(/\sago$/, '').trimEnd());
  } catch {
    throw new StatusError(`${JSON.stringify(text.slice(0, 64))} is not a time ${FORMS}`);
  }
}

function localTime(text: string, match: RegExpExecArray, now: number): number {
  const [, year, month, day, hour = '0', minute = '0', second = '0', fraction = ''] = match;
  const clock = [Number(hour), Number(minute), Number(second), Number(fraction.padEnd(3, '0'))] as const;
  const today = new Date(now);
  const daysAgo = (days: number): Date =>
    new Date(today.getFullYear(), today.getMonth(), today.getDate() - days, ...clock);
  const date =
    year === undefined
      ? daysAgo(daysAgo(0).getTime() > now ? 1 : 0)
      : new Date(Number(year), Number(month) - 1, Number(day), ...clock);

  const shows = (at: Date): boolean =>
    at.getHours() === clock[0] && at.getMinutes() === clock[1] && at.getSeconds() === clock[2];
  const isOnDay = year === undefined || (date.getMonth() + 1 === Number(month) && date.getDate() === Number(day));
  if (!shows(date) || !isOnDay) throw new StatusError(`there is no such time as "${text}" in ${zoneName()}`);
  // When daylight saving time ends, the same local time occurs twice.
  if ([HOUR / 2, HOUR].some((later) => shows(new Date(date.getTime() + later)))) {
    throw new StatusError(
      `"${text}" happened twice in ${zoneName()}: give it with an offset, as in 2026-10-25T02:30:00+02:00`,
    );
  }
  return date.getTime();
}

export function zoneName(): string {
  return Intl.DateTimeFormat().resolvedOptions().timeZone ?? 'local time';
}

/** Formats as `2026-12-25 03:00:00` in the local zone. The caller should show the zone's name nearby. */
export function formatLocal(time: number): string {
  return rfc3339(time - new Date(time).getTimezoneOffset() * 60_000)
    .slice(0, 19)
    .replace('T', ' ');
}
