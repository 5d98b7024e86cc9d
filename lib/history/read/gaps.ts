import { isBefore, versionBefore } from '../../kube/version.ts';
import type { Table } from '../../store/table.ts';
import { baselinesAfter, snapshotAt, type Point } from '../model/snapshots.ts';
import type { Stream } from '../model/streams.ts';
import { followLog } from './version-at-time.ts';

/** The changes after `from` were lost, and history starts again with the baseline at `to`. */
export interface Gap {
  from: Point;
  to: Point;
}

/** The gap that ends at a baseline, if any. Gaps are not stored, because a late batch can still narrow or close one. */
export async function gapBefore(table: Table, stream: Stream, { version, time }: Point): Promise<Gap | undefined> {
  const before = await snapshotAt(table, stream.id, versionBefore(version));
  const from = before && (await followLog(table, stream, before, time)).end;
  return from !== undefined && isBefore(from.version, version) ? { from, to: { version, time } } : undefined;
}

/** The gaps that end at or after `since`, oldest first. */
export async function* gapsOf(table: Table, stream: Stream, since: number = 0): AsyncGenerator<Gap> {
  if (!isBefore(stream.floor, stream.baseline)) return;
  for await (const baseline of baselinesAfter(table, stream.id, stream.floor)) {
    const gap = baseline.time < since ? undefined : await gapBefore(table, stream, baseline);
    if (gap !== undefined) yield gap;
  }
}
