// Decides which times a reply answers for, and what more must be asked. Times are milliseconds since 1970.
import { CATCH_UP, type Absence, type TimelineItem } from '../../contract/changes.ts';

export interface AskedRange {
  from: number;
  /** If this is absent, the range ends at the server's current time. */
  to?: number;
}

/** Whether the reply to `had`, asked for at `askedAt`, has all of `wanted`. It knows nothing of a later time. */
export function covers(had: AskedRange, askedAt: number, wanted: AskedRange): boolean {
  if (wanted.from < had.from) return false;
  return wanted.to === undefined ? had.to === undefined : wanted.to <= Math.min(had.to ?? Infinity, askedAt);
}

/**
 * The changes of an outage are dated at its end, or while the watch catches up. This is the range that has those which
 * can have happened before `to`. An outage that ended just before the range is not in the reply, so it is always asked:
 *
 *   back at 03:10:00, the range ends at 03:10:01, the change is seen at 03:10:02
 */
export function sequelOf(
  { to }: AskedRange,
  askedAt: number,
  { items, absences }: { items: readonly TimelineItem[]; absences: readonly Absence[] },
): AskedRange | undefined {
  if (to === undefined) return undefined;
  const gapEnds = items.flatMap((item) => (item.type === 'gap' && item.reason === 'watch expired' ? item.until : []));
  const end = Math.max(to, ...gapEnds, ...absences.flatMap((absence) => absence.to ?? []));
  return end > to || to < askedAt ? { from: to + 1, to: end + CATCH_UP } : undefined;
}
