// The epochs that a question reaches into, and what they cannot answer.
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
  /** When the forwarder had started up. */
  readyAt: number;
  /** When the next epoch began. */
  endedAt: number;
  streams: Stream[];
}

/** Oldest first. Where the window starts before the oldest, or ends before it, the oldest is given. */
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

/** The id of the resource that kubectl would take `kind` for. */
export function resourceNamed(eras: readonly LoadedEpoch[], kind: string): string {
  const shapes = eras.toReversed().flatMap(({ streams }) => streams.map(({ apiResource: shape }) => shape));
  const found = findResource(shapes, kind);
  if (found === undefined) throw new StatusError(`no resource called ${JSON.stringify(kind)} is recorded`, 404);
  return resourceId(found);
}

/** A forwarder that starts lists every resource, which takes a while. */
const START_UP = MINUTE;

/** When the last of the built-in resources that were recorded from the start had its baseline. */
function startUpEnd({ epoch, streams }: Pick<LoadedEpoch, 'epoch' | 'streams'>): number {
  const early = streams.filter(
    ({ apiResource: shape, since }) => shape.custom === undefined && since < epoch.startedAt + START_UP,
  );
  return Math.max(epoch.startedAt, ...early.map(({ since }) => since));
}

/** Whether the resource came to be recorded later than the rest, as that of a new CRD does, and is kept from then on. */
export function joinedLater({ since, floorTime }: Stream, era: LoadedEpoch): boolean {
  return floorTime === since && since > era.readyAt;
}

/** From this time on all of `streams` have history, but for those that joined later. */
export function startOf(era: LoadedEpoch, streams: readonly Stream[]): number {
  const starts = streams.filter((stream) => !joinedLater(stream, era)).map(({ floorTime }) => floorTime);
  return Math.max(era.epoch.startedAt, ...starts);
}

/** The last that was heard of an epoch. */
export function endOf({ epoch, streams, endedAt }: LoadedEpoch): number {
  return Math.min(endedAt, Math.max(epoch.startedAt, ...streams.map(({ seenAt }) => seenAt)));
}
