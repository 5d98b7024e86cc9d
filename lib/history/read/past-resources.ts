// A stream's `apiResource` is that of its newest baseline. Before it, the resource may have had another apiVersion, or,
// if its CRD was deleted and made again, another kind or scope. Each snapshot holds the entry that applied to it.
import { isBefore } from '../../kube/version.ts';
import type { Table } from '../../store/table.ts';
import type { ApiResource } from '../../wire/messages.ts';
import { baselinesAfter, pointAtTime, requireSnapshot, snapshotAt, snapshotByTime } from '../model/snapshots.ts';
import type { Stream } from '../model/streams.ts';
import { gapBefore } from './gaps.ts';
import type { AsOf } from './read.ts';

/** The discovery entry at `asOf`, if that lies before the newest baseline, and otherwise undefined. */
export async function earlierApiResource(
  table: Table,
  stream: Stream,
  { time, version }: AsOf,
): Promise<ApiResource | undefined> {
  const { id, floor, floorTime, baseline, apiResource } = stream;
  if ((time !== undefined && time < floorTime) || (version !== undefined && isBefore(version, floor)))
    return apiResource;
  if (!isBefore(floor, baseline)) return undefined;
  const at = time === undefined ? version : (await pointAtTime(table, id, time))?.version;
  if (at === undefined || !isBefore(at, baseline)) return undefined;
  return (await snapshotAt(table, id, at))?.shape ?? apiResource;
}

/**
 * Yields the discovery entries that may have applied from `since` to `until`, oldest first, with repeats. In a gap,
 * that of either end may have.
 */
export async function* apiResourcesBetween(
  table: Table,
  stream: Stream,
  since: number,
  until: number,
): AsyncGenerator<ApiResource> {
  if (!isBefore(stream.floor, stream.baseline) || stream.time < since) return yield stream.apiResource;
  const start = await snapshotByTime(table, stream, since - 1);
  yield start.shape;
  for await (const baseline of baselinesAfter(table, stream.id, start.version)) {
    if (baseline.time > until && ((await gapBefore(table, stream, baseline))?.from.time ?? Infinity) > until) return;
    yield (await requireSnapshot(table, stream.id, baseline.version)).shape;
  }
}

/** Whether the resource may have been namespaced at any time from `since` to `until`. */
export async function wasNamespaced(table: Table, stream: Stream, since: number, until: number): Promise<boolean> {
  if (stream.apiResource.namespaced && stream.time <= until) return true;
  for await (const { namespaced } of apiResourcesBetween(table, stream, since, until)) if (namespaced) return true;
  return false;
}
