// A clock fault is a period of an epoch in which a clock was wrong, so the times in its history are unreliable.
import { rfc3339, SECOND } from '../../common/time.ts';
import { changeDoc, readDoc } from '../../store/documents.ts';
import type { Table } from '../../store/table.ts';
import { clockKey, type EpochId } from './keys.ts';

export interface Period {
  from: number;
  to: number;
}

export interface ClockFaults {
  /** The periods are sorted oldest first, and do not overlap. */
  periods: Period[];
  /** The time in the last heartbeat that reached the bus late, and how late it was. */
  late?: { time: number; by: number };
}

const MAX_PERIODS = 200;
/** EventBridge gives whole seconds, and no two clocks agree exactly. */
const MAX_AHEAD = 2 * SECOND;

export async function readClockFaults(table: Table, id: EpochId): Promise<ClockFaults> {
  return (await readDoc<ClockFaults>(table, clockKey(id)))?.value ?? { periods: [] };
}

/** Adds a period. Its end is rounded up to a second, so a busy cluster with a wrong clock costs one write a second. */
export async function addClockFault(table: Table, id: EpochId, { from, to }: Period): Promise<void> {
  await changeDoc<ClockFaults>(table, clockKey(id), (faults = { periods: [] }) => {
    if (faults.periods.some((known) => known.from <= from && to <= known.to)) return faults;
    return { ...faults, periods: withPeriod(faults.periods, { from, to: (Math.floor(to / SECOND) + 1) * SECOND }) };
  });
}

/** Cuts every period off at the present. Call it once the stored times that were in the future have been corrected. */
export async function endClockFaults(table: Table, id: EpochId, clock: () => number): Promise<void> {
  await changeDoc<ClockFaults>(table, clockKey(id), (faults = { periods: [] }) => {
    const now = clock();
    const begun = faults.periods.filter(({ from }) => from <= now);
    return { ...faults, periods: begun.map(({ from, to }) => ({ from, to: Math.min(to, now) })) };
  });
}

/** Stores a late heartbeat, and returns the previous one. */
export async function swapLateHeartbeat(
  table: Table,
  id: EpochId,
  late: ClockFaults['late'],
): Promise<ClockFaults['late']> {
  let previous: ClockFaults['late'];
  await changeDoc<ClockFaults>(table, clockKey(id), (faults = { periods: [] }) => {
    previous = faults.late;
    return { ...faults, late };
  });
  return previous;
}

/** If there are too many periods, the two oldest are merged. That can add warnings, but never loses one. */
function withPeriod(periods: readonly Period[], added: Period): Period[] {
  const touched = [added, ...periods.filter((period) => overlap(period, added))];
  const all = [...periods.filter((period) => !touched.includes(period)), spanOf(touched)];
  all.sort((a, b) => a.from - b.from);
  return all.length > MAX_PERIODS ? [spanOf(all.slice(0, 2)), ...all.slice(2)] : all;
}

function overlap(a: Period, b: Period): boolean {
  return a.from <= b.to && b.from <= a.to;
}

function spanOf(periods: readonly Period[]): Period {
  return { from: Math.min(...periods.map(({ from }) => from)), to: Math.max(...periods.map(({ to }) => to)) };
}

/**
 * Returns a warning if a clock fault overlaps any of the `asked` periods. Call it after reading the history: a fault is
 * stored before the data that it affects, so this order cannot miss one.
 */
export async function clockWarning(table: Table, id: EpochId, asked: readonly Period[]): Promise<string | undefined> {
  const { periods } = await readClockFaults(table, id);
  const touched = periods.filter((period) => asked.some((one) => overlap(period, one)));
  if (touched.length === 0) return undefined;
  const { from, to } = spanOf(touched);
  const when = `${touched.length > 1 ? 'at times ' : ''}from ${rfc3339(from)} to ${rfc3339(to)}`;
  return `the forwarder's clock was wrong, or its events were held up, ${when}: changes made then may appear at another time`;
}

/** Whether `time` is later than `of` by more than normal clock skew explains. */
export function isAhead(time: number, of: number): boolean {
  return time > of + MAX_AHEAD;
}
