// Works out where the history of an epoch starts.
import { MINUTE } from '../../common/time.ts';
import type { Table } from '../../store/table.ts';
import { listEpochs, type Epoch } from '../model/epochs.ts';
import { listStreams, type Stream } from '../model/streams.ts';

export interface StartedEpoch {
  epoch: Epoch;
  /** When the forwarder had finished its first LISTs. */
  readyAt: number;
}

/** A forwarder lists every resource when it starts, which may take this long. */
const START_UP = MINUTE;

/** The time of the last first baseline, among the built-in resources that were recorded from the start. */
export function startUpEnd(epoch: Epoch, streams: readonly Stream[]): number {
  const early = streams.filter(
    ({ apiResource, since }) => apiResource.custom === undefined && since < epoch.startedAt + START_UP,
  );
  return Math.max(epoch.startedAt, ...early.map(({ since }) => since));
}

/** Whether recording of the resource began after start-up, as for a new CRD, and its first baseline is still kept. */
export function joinedLater({ since, floorTime }: Stream, started: StartedEpoch): boolean {
  return floorTime === since && since > started.readyAt;
}

/** The time from which all of `streams` have history, apart from those that joined later. */
export function startOf(started: StartedEpoch, streams: readonly Stream[]): number {
  const starts = streams.filter((stream) => !joinedLater(stream, started)).map(({ floorTime }) => floorTime);
  return Math.max(started.epoch.startedAt, ...starts);
}

/** Where a cluster's history starts, or undefined if it has none. */
export async function startOfHistory(table: Table, cluster: string): Promise<number | undefined> {
  const epoch = (await listEpochs(table, cluster)).find(({ expiredAt }) => expiredAt === undefined);
  if (epoch === undefined) return undefined;
  const streams = await listStreams(table, epoch);
  return startOf({ epoch, readyAt: startUpEnd(epoch, streams) }, streams);
}
