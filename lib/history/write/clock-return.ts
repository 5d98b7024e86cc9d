// In local mode the bus shares the forwarder's clock. A wrong time is then stored, and is found only when the clock
// steps back and leaves it in the future.
import type { Table } from '../../store/table.ts';
import { cacheOf } from '../model/cache.ts';
import { addClockFault, endClockFaults, isAhead, readClockFaults, type Period } from '../model/clock-faults.ts';
import { isStale, type ForwarderStatus } from '../model/forwarder-status.ts';
import { headKey, type Head } from '../model/head.ts';
import { streamPartition, type EpochId } from '../model/keys.ts';

/** Of one stream. Past this, the times stay as they are, and reads are warned. */
const MAX_BATCHES = 5000;

/**
 * A step back that undoes the last jump ahead shows that the jump was wrong, so what was stored since is dated anew.
 * After any other, nothing says which time was right, and all between the two is in doubt. Heartbeats at:
 *
 *   03:00:00  05:00:01  05:00:04  03:00:05      dated anew, and in doubt from 03:00:00 to 03:00:05
 *   05:00:00  05:00:01  05:00:04  03:00:05      in doubt from 03:00:05 to 05:00:04
 */
export async function checkStored(
  table: Table,
  id: EpochId,
  pulse: ForwarderStatus | undefined,
  heads: readonly Head[],
  now: number,
): Promise<void> {
  const latest = Math.max(pulse?.time ?? 0, ...heads.map(({ time }) => time));
  if (!isAhead(latest, now)) return;
  const jump = pulse?.lastSilence;
  const isUndone = jump !== undefined && !isStale(undone(latest, jump), pulse, now);
  const from = Math.min(now, isUndone ? jump.from : Infinity) - (pulse?.everyMs ?? 0);
  await addClockFault(table, id, { from, to: latest });
  // After a jump that lasted longer than it was far, the times from before and after the step back cannot be told apart.
  if (!isUndone || jump.to <= now) return;
  for (const head of heads) if (isAhead(head.time, now) && !(await retime(table, head, jump, now))) return;
  await endClockFaults(table, id, now);
}

/** A jump ahead out of a period in doubt may undo the step back that began it. The doubt then lasts until the jump. */
export async function checkJump(table: Table, id: EpochId, jump: Period): Promise<void> {
  const { periods } = await readClockFaults(table, id);
  if (periods.some(({ from, to }) => from < jump.from && isAhead(to, jump.from))) await addClockFault(table, id, jump);
}

function undone(time: number, jump: Period): number {
  return Math.max(jump.from, time - (jump.to - jump.from));
}

/** False if the stream has too many batches since the jump. */
async function retime(table: Table, head: Head, jump: Period, now: number): Promise<boolean> {
  let count = 0;
  const newestFirst = { pk: streamPartition('log', head.id), descending: true, only: ['time'], pageSize: 100 };
  try {
    for await (const item of table.query(newestFirst)) {
      const time = Number(item['time']);
      if (time < jump.from) break;
      if (++count > MAX_BATCHES) return false;
      if (!isAhead(time, now)) continue;
      const set = { time: Math.min(now, undone(time, jump)), retimed: true };
      await table.update(item, { set }, { equals: ['time', time] });
    }
  } finally {
    // Batches are cached as if they never changed. In local mode every reader shares this cache.
    cacheOf(table).values.clear();
  }
  await table.update(headKey(head.id), { set: { time: now } }, { equals: ['time', head.time] });
  return true;
}
