/**
 * Groups the periods that share a moment, oldest first. In one outage each resource has a gap of its own, with slightly
 * different ends:
 *
 *   pods 03:00-03:10, secrets 02:59-03:11, pods 03:10-03:20   →   the first two, and the third
 */
export function groupOverlapping<T extends { time: number; until: number }>(periods: readonly T[]): [T, ...T[]][] {
  const groups: [T, ...T[]][] = [];
  for (const period of periods.toSorted((a, b) => a.until - b.until || a.time - b.time)) {
    const last = groups.at(-1);
    if (last !== undefined && period.time < last[0].until) last.push(period);
    else groups.push([period]);
  }
  return groups;
}
