// history/maintain keeps reads cheap and storage bounded. This file decides when the log is folded into a snapshot,
// which write-snapshot.ts then writes. retention.ts deletes old versions, discard.ts whole streams and epochs, and
// erase.ts purged values. workers/compact.ts calls them all. It may import history/model, common, kube, wire and store.
import { apiVersionOf } from '../../kube/resource.ts';
import { padVersion } from '../../kube/version.ts';
import type { Table } from '../../store/table.ts';
import { headKey, type Head } from '../model/head.ts';
import { readLog } from '../model/log-reader.ts';
import { snapshotThreshold } from '../model/log-size.ts';
import { snapshotAt, type Point } from '../model/snapshots.ts';
import { writeSnapshot, type ObjectChanges } from './write-snapshot.ts';

export interface CompactionOptions {
  /** Write a snapshot even if the log is still short, so that retention can later delete that log. */
  force: boolean;
  /** This is checked after each snapshot. */
  hasTime: () => boolean;
}

/** Writes a snapshot each time the log since the last one reaches `snapshotThreshold`. Returns how many it wrote. */
export async function compactStream(table: Table, head: Head, { force, hasTime }: CompactionOptions): Promise<number> {
  const { id } = head;
  let snapshot = await snapshotAt(table, id, head.logEnd);
  if (snapshot === undefined) return 0;
  let touched = new Map<string, ObjectChanges>();
  let at: Point = snapshot;
  let logBytes = 0;
  let written = 0;

  const walk = { apiVersion: apiVersionOf(snapshot.shape), after: snapshot.version, upTo: head.logEnd };
  for await (const { batch, changes } of readLog(table, id, walk)) {
    for (const last of changes) {
      const versions = touched.get(last.key)?.versions ?? [];
      versions.push(last.version);
      touched.set(last.key, { last, versions });
      at = { version: last.version, time: Math.max(at.time, last.time) };
    }
    logBytes += batch.weight;
    if (logBytes < snapshotThreshold(snapshot.bytes, head) || touched.size === 0) continue;
    snapshot = await writeSnapshot(table, id, snapshot, touched, at);
    [touched, logBytes, written] = [new Map(), 0, written + 1];
    // `compactAt` has not moved, so `sync` queues the stream again.
    if (!hasTime()) return written;
  }
  if (force && touched.size > 0) {
    snapshot = await writeSnapshot(table, id, snapshot, touched, at);
    [logBytes, written] = [0, written + 1];
  }
  const compactAt = head.weight + Math.max(1, snapshotThreshold(snapshot.bytes, head) - logBytes);
  // If a newer baseline has arrived, it has set its own `compactAt`, which must not be overwritten.
  await table.update(
    headKey(id),
    { set: { compactAt, snapshotBytes: snapshot.bytes } },
    { equals: ['baseline', padVersion(head.baseline)] },
  );
  return written;
}
