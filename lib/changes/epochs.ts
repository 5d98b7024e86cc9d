// Loads the epochs that overlap a range of time, and works out where the history of each starts and ends.
import pMap from 'p-map';
import { StatusError } from '../common/errors.ts';
import { MINUTE } from '../common/time.ts';
import { listEpochs, type Epoch } from '../history/model/epochs.ts';
import { listStreams, type Stream } from '../history/model/streams.ts';
import { findResource, resourceId } from '../kube/resource.ts';
import type { Table } from '../store/table.ts';

/** An epoch with its streams. */
export interface LoadedEpoch {
  epoch: Epoch;
  /** When the forwarder had finished its first LISTs. */
  readyAt: number;
  /** When the next epoch began. */
  endedAt: number;
  streams: Stream[];
}

/** The epochs that overlap the range, oldest first. If the range ends before all history, the oldest is returned. */
export async function loadEpochs(table: Table, cluster: string, since: number, until: number): Promise<LoadedEpoch[]> {
  const kept = (await listEpochs(table, cluster)).filter(({ expiredAt }) => expiredAt === undefined);
  if (kept.length === 0)
    throw new StatusError(`nothing of "${cluster}" is recorded yet: no forwarder has connected`, 503);
  const spans = kept.map((epoch, i) => ({ epoch, endedAt: kept[i + 1]?.startedAt ?? Infinity }));
  const reached = spans.filter(({ epoch, endedAt }, i) => endedAt > since && (i === 0 || epoch.startedAt <= until));
  const load = async ({ epoch, endedAt }: Pick<LoadedEpoch, 'epoch' | 'endedAt'>): Promise<LoadedEpoch> => {
    const streams = await listStreams(table, epoch);
    return { epoch, endedAt, streams, readyAt: startUpEnd({ epoch, streams }) };
  };
  return pMap(reached, load, { concurrency: 4 });
}

/** The id of the resource that kubectl would resolve `kind` to. */
export function resourceNamed(epochs: readonly LoadedEpoch[], kind: string): string {
  const apiResources = epochs.toReversed().flatMap(({ streams }) => streams.map(({ apiResource }) => apiResource));
  const found = findResource(apiResources, kind);
  if (found === undefined) throw new StatusError(`no resource called ${JSON.stringify(kind)} is recorded`, 404);
  return resourceId(found);
}

/** A forwarder lists every resource when it starts, which may take this long. */
const START_UP = MINUTE;

/** The time of the last first baseline, among the built-in resources that were recorded from the start. */
function startUpEnd({ epoch, streams }: Pick<LoadedEpoch, 'epoch' | 'streams'>): number {
  const early = streams.filter(
    ({ apiResource, since }) => apiResource.custom === undefined && since < epoch.startedAt + START_UP,
  );
  return Math.max(epoch.startedAt, ...early.map(({ since }) => since));
}

/** Whether recording of the resource began after start-up, as for a new CRD, and its first baseline is still kept. */
export function joinedLater({ since, floorTime }: Stream, loaded: LoadedEpoch): boolean {
  return floorTime === since && since > loaded.readyAt;
}

/** The time from which all of `streams` have history, apart from those that joined later. */
export function startOf(loaded: LoadedEpoch, streams: readonly Stream[]): number {
  const starts = streams.filter((stream) => !joinedLater(stream, loaded)).map(({ floorTime }) => floorTime);
  return Math.max(loaded.epoch.startedAt, ...starts);
}

/** The time of the last report from the epoch's forwarder. */
export function endOf({ epoch, streams, endedAt }: LoadedEpoch): number {
  return Math.min(endedAt, Math.max(epoch.startedAt, ...streams.map(({ seenAt }) => seenAt)));
}
