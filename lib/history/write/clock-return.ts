// Handles a clock that was wrong and has come back. In local mode the bus shares the forwarder's clock, so clock.ts
// cannot detect a wrong time, and it is stored. It shows only when the clock steps back and leaves it in the future.
import type { Table } from '../../store/table.ts';
import { cacheOf } from '../model/cache.ts';
import { addClockFault, endClockFaults, isAhead, readClockFaults, type Period } from '../model/clock-faults.ts';
import { isStale, type ForwarderStatus } from '../model/forwarder-status.ts';
import { headKey, type Head } from '../model/head.ts';
import { streamPartition, type EpochId } from '../model/keys.ts';

/** The most batches of one stream that are corrected. Any others keep their times, and reads get a warning. */
const MAX_BATCHES = 5000;
/** Every heartbeat writes the silences again, so only a few are kept. */
const MAX_SILENCES = 4;

/**
 * Detects that the clock has stepped back, and records a clock fault. If the step undoes the last jump ahead, that jump
 * was the error, so the batches stored since then get corrected times. Otherwise there is no telling which time was
 * right, and the fault covers everything between the two. It also covers each jump whose end is in the future again,
 * because the changes made since that jump are dated too late. For heartbeats at these times:
 *
 *   03:00:00  05:00:01  05:00:04  03:00:05      times are corrected; fault from 03:00:00 to 03:00:05
 *   05:00:00  05:00:01  05:00:04  03:00:05      fault from 03:00:05 to 05:00:04
 *   03:00:00  05:00:01  05:00:04  03:01:05      fault from 03:00:00 to 05:00:04
 */
export async function checkStepBack(
  table: Table,
  id: EpochId,
  status: ForwarderStatus | undefined,
  heads: readonly Head[],
  clock: () => number,
): Promise<void> {
  const now = clock();
  const latest = Math.max(status?.time ?? 0, ...heads.map(({ time }) => time));
  if (!isAhead(latest, now)) return;
  const jump = status?.lastSilence;
  const isUndone = jump !== undefined && !isStale(undone(latest, jump), status, now);
  const starts = (status?.silences ?? []).filter(({ to }) => isAhead(to, now)).map(({ from }) => from);
  const from = Math.min(now, isUndone ? jump.from : Infinity, ...starts) - (status?.everyMs ?? 0);
  await addClockFault(table, id, { from, to: latest });
  // If the clock was ahead for longer than the size of its jump, the wrong times overlap the right ones. They cannot be
  // told apart, so none is corrected.
  if (!isUndone || jump.to <= now) return;
  for (const head of heads) if (isAhead(head.time, now) && !(await retime(table, head, jump, clock))) return;
  await endClockFaults(table, id, clock);
}

/** A jump ahead that starts inside a clock fault may undo the step back that caused it, so it extends the fault. */
export async function checkJumpAhead(table: Table, id: EpochId, jump: Period): Promise<void> {
  const { periods } = await readClockFaults(table, id);
  if (periods.some(({ from, to }) => from < jump.from && isAhead(to, jump.from))) await addClockFault(table, id, jump);
}

/**
 * Returns the silences to store with a heartbeat. One that ends after `time` is dropped, because `checkStepBack` has made
 * a clock fault of it. If there are too many, the two oldest are merged, which can add warnings but never loses one.
 */
export function silencesAt(time: number, stored: readonly Period[] = [], added?: Period): Period[] | undefined {
  const all = [...stored.filter(({ to }) => !isAhead(to, time)), ...(added ? [added] : [])];
  const [first, second, ...rest] = all;
  if (first === undefined) return undefined;
  return second !== undefined && all.length > MAX_SILENCES ? [{ from: first.from, to: second.to }, ...rest] : all;
}

/** Returns what `time` would have been without the jump. */
function undone(time: number, jump: Period): number {
  return Math.max(jump.from, time - (jump.to - jump.from));
}

/**
 * Corrects the times of the batches stored since the jump. Returns false if there are too many. This can take seconds,
 * in which batches with right times keep arriving. So the clock is read anew for each, or they would seem to be ahead.
 */
async function retime(table: Table, head: Head, jump: Period, clock: () => number): Promise<boolean> {
  let count = 0;
  const newestFirst = { pk: streamPartition('log', head.id), descending: true, only: ['time'], pageSize: 100 };
  try {
    for await (const item of table.query(newestFirst)) {
      const [time, now] = [Number(item['time']), clock()];
      if (time < jump.from) break;
      if (++count > MAX_BATCHES) return false;
      if (!isAhead(time, now)) continue;
      const set = { time: Math.min(now, undone(time, jump)), retimed: true };
      await table.update(item, { set }, { equals: ['time', time] });
    }
  } finally {
    // The cache assumes that batches never change. In local mode every reader shares it, so clearing it is enough.
    cacheOf(table).values.clear();
  }
  await table.update(headKey(head.id), { set: { time: clock() } }, { equals: ['time', head.time] });
  return true;
}
