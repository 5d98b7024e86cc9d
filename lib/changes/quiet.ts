import pMap from 'p-map';
import { readClockFaults, type Period } from '../history/model/clock-faults.ts';
import { listsAsQuiet } from '../history/model/quiet.ts';
import type { Stream } from '../history/model/streams.ts';
import type { Table } from '../store/table.ts';
import type { LoadedEpoch } from './epochs.ts';

/**
 * The streams that changed after the period, but whose heads say that nothing happened in it. A wrong clock can date a
 * change anywhere, so a head is not believed while its stream keeps history from the time of a clock fault.
 */
export async function quietStreams(table: Table, epochs: readonly LoadedEpoch[], asked: Period): Promise<Set<Stream>> {
  const quietIn = async ({ epoch, streams }: LoadedEpoch): Promise<Stream[]> => {
    const listed = streams.filter((stream) => listsAsQuiet(stream, asked));
    if (listed.length === 0) return [];
    const { periods } = await readClockFaults(table, epoch);
    return listed.filter(({ floorTime }) => periods.every(({ to }) => to < floorTime));
  };
  return new Set((await pMap(epochs, quietIn, { concurrency: 4 })).flat());
}
