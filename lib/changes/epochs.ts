// Loads the epochs that overlap a range of time, with their streams.
import pMap from 'p-map';
import { StatusError } from '../common/errors.ts';
import { collect } from '../common/streams.ts';
import { NO_FORWARDER_YET } from '../contract/changes.ts';
import { listEpochs } from '../history/model/epochs.ts';
import { listStreams, type Stream } from '../history/model/streams.ts';
import { apiResourcesBetween } from '../history/read/past-resources.ts';
import { startUpEnd, type StartedEpoch } from '../history/read/start.ts';
import { findResource, resourceId } from '../kube/resource.ts';
import type { Table } from '../store/table.ts';
import type { ApiResource } from '../wire/messages.ts';

/** An epoch with its streams. */
export interface LoadedEpoch extends StartedEpoch {
  /** When the next epoch began. */
  endedAt: number;
  streams: Stream[];
}

/** The epochs that overlap the range, oldest first. If the range ends before all history, the oldest is returned. */
export async function loadEpochs(table: Table, cluster: string, since: number, until: number): Promise<LoadedEpoch[]> {
  const kept = (await listEpochs(table, cluster)).filter(({ expiredAt }) => expiredAt === undefined);
  if (kept.length === 0) throw new StatusError(`nothing of "${cluster}" is recorded yet: ${NO_FORWARDER_YET}`, 503);
  const spans = kept.map((epoch, i) => ({ epoch, endedAt: kept[i + 1]?.startedAt ?? Infinity }));
  const reached = spans.filter(({ epoch, endedAt }, i) => endedAt > since && (i === 0 || epoch.startedAt <= until));
  const load = async ({ epoch, endedAt }: Pick<LoadedEpoch, 'epoch' | 'endedAt'>): Promise<LoadedEpoch> => {
    const streams = await listStreams(table, epoch);
    return { epoch, endedAt, streams, readyAt: startUpEnd(epoch, streams) };
  };
  return pMap(reached, load, { concurrency: 4 });
}

/** The id of the resource that kubectl would resolve `kind` to, today or else before a CRD was made again. */
export async function resourceNamed(table: Table, epochs: readonly LoadedEpoch[], kind: string): Promise<string> {
  const streams = epochs.toReversed().flatMap((loaded) => loaded.streams);
  const earlier = (stream: Stream): Promise<ApiResource[]> => collect(apiResourcesBetween(table, stream, 0, Infinity));
  const newest = streams.map(({ apiResource }) => apiResource);
  const found =
    findResource(newest, kind) ?? findResource((await pMap(streams, earlier, { concurrency: 16 })).flat(), kind);
  if (found === undefined) throw new StatusError(`no resource called ${JSON.stringify(kind)} is recorded`, 404);
  return resourceId(found);
}

/** The time of the last report from the epoch's forwarder. */
export function endOf({ epoch, streams, endedAt }: LoadedEpoch): number {
  return Math.min(endedAt, Math.max(epoch.startedAt, ...streams.map(({ seenAt }) => seenAt)));
}
