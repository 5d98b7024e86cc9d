// Keeps a head's list of quiet periods (model/quiet.ts). A period is added by the batch or baseline that ends it, and
// whatever arrives late is cut out of it again:
//
//   a change at 01:00, the next at 09:00          quiet 01:01-08:59
//   then a disconnect from 04:00 to 04:10         quiet 01:01-03:59 and 04:11-08:59
//
// A stream that changes more often than once an hour pays no request for this.
import { MINUTE } from '../../common/time.ts';
import { isBefore, padVersion } from '../../kube/version.ts';
import type { Table } from '../../store/table.ts';
import type { Disconnect } from '../../wire/messages.ts';
import type { Period } from '../model/clock-faults.ts';
import { disconnectsBackTo, isLong } from '../model/disconnects.ts';
import { readForwarderStatus } from '../model/forwarder-status.ts';
import { headKey, type Head } from '../model/head.ts';
import { MIN_QUIET, printQuietPeriods, quietPeriodsOf } from '../model/quiet.ts';
import { snapshotAt, type Snapshot } from '../model/snapshots.ts';

/** A clock can step back by a little without causing a clock fault, so a period keeps this far from any activity. */
const MARGIN = MINUTE;
const MAX_DISCONNECTS = 2000;

function without(periods: readonly Period[], busy: Period): Period[] {
  return periods
    .flatMap(({ from, to }) => [
      { from, to: Math.min(to, busy.from - MARGIN) },
      { from: Math.max(from, busy.to + MARGIN), to },
    ])
    .filter(({ from, to }) => from < to);
}

async function replace(table: Table, head: Head, quiet: string | undefined): Promise<boolean> {
  const item = await table.update(
    headKey(head.id),
    { set: { quiet } },
    {
      all: [
        { equals: ['logEnd', padVersion(head.logEnd)] },
        head.quiet === undefined ? { absent: 'quiet' } : { equals: ['quiet', head.quiet] },
      ],
    },
  );
  return item !== undefined;
}

async function forgetAll(table: Table, { id }: Head): Promise<void> {
  await table.update(headKey(id), { set: { quiet: undefined } }, { present: 'quiet' });
}

/** Call this before storing anything that happened in `busy`. */
export async function cutFromQuiet(table: Table, head: Head, busy: Period): Promise<void> {
  const periods = quietPeriodsOf(head);
  if (!periods.some(({ from, to }) => from <= busy.to && busy.from <= to)) return;
  if (!(await replace(table, head, printQuietPeriods(without(periods, busy))))) await forgetAll(table, head);
}

export async function cutDisconnect(table: Table, head: Head, disconnect: Disconnect): Promise<void> {
  if (isLong(disconnect)) await cutFromQuiet(table, head, disconnect);
}

/** Notes that nothing changed from the log's end to `time`. It does nothing if another worker has moved the head. */
export async function addQuietUntil(table: Table, head: Head, time: number): Promise<void> {
  const period = { from: head.time + MARGIN, to: time - MARGIN };
  if (period.to - period.from < MIN_QUIET) return;
  let added = [period];
  let count = 0;
  for await (const disconnect of disconnectsBackTo(table, head.id, head.time)) {
    const isLast = ++count === MAX_DISCONNECTS;
    if (isLast || isLong(disconnect)) added = without(added, isLast ? { from: 0, to: disconnect.to } : disconnect);
    if (isLast) break;
  }
  // A message that is delivered again finds the period that it added before.
  const earlier = quietPeriodsOf(head).filter(({ to }) => to < period.from);
  await replace(table, head, printQuietPeriods([...earlier, ...added]));
}

/** Call this before storing a baseline. The stream was quiet up to its last bookmark, where the gap begins. */
export async function endQuietAtBaseline(table: Table, head: Head, { version, time, shape }: Snapshot): Promise<void> {
  const followsSilence = isBefore(head.logEnd, version) && time - head.time >= MIN_QUIET;
  if (!followsSilence && head.quiet === undefined) return;
  const last = await snapshotAt(table, head.id, head.logEnd);
  if (last?.shape.namespaced !== shape.namespaced) return forgetAll(table, head);
  if (!followsSilence) return cutFromQuiet(table, head, { from: time, to: time });
  const status = await readForwarderStatus(table, head.id);
  const bookmark = status?.streams.find(([resource]) => resource === head.id.resource)?.[1];
  if (bookmark?.end === head.logEnd) await addQuietUntil(table, head, Math.min(bookmark.time, time));
}
