import type { HasTime } from '../../common/deadline.ts';
import { DAY } from '../../common/time.ts';
import { isBefore, padVersion } from '../../kube/version.ts';
import { blobIdOf, blobPartition } from '../../store/blobs.ts';
import type { Item, Key, Query, Table } from '../../store/table.ts';
import { blobId } from '../../wire/blob.ts';
import { nameInBucket, sweepBucket } from '../model/bucket.ts';
import { isAhead } from '../model/clock-faults.ts';
import { GRACE, headKey, type Head } from '../model/head.ts';
import { padTime, streamName, streamPartition } from '../model/keys.ts';
import { replacedIdOf, replacementsPartition } from '../model/replacements.ts';
import { pointAtTime, readSnapshotIndex, snapshotsFrom } from '../model/snapshots.ts';

/**
 * Whether the periodic maintenance is due, which writes a snapshot and calls `retain`. History outlives its retention
 * by about two of these periods. It is also due if it last ran by a clock that was ahead, so that the times which that
 * clock stored are replaced.
 */
export function needsCompaction(head: Head, retentionMs: number, now: number): boolean {
  const { maintainedAt, sweep } = head;
  if (now - maintainedAt >= Math.min(DAY, retentionMs / 4) || isAhead(maintainedAt, now)) return true;
  return sweep !== undefined && (sweep.at <= now || isAhead(sweep.at, now + GRACE));
}

interface Retained {
  /** The head with the sweep that was left over from earlier calls, if any. */
  head: Head;
  /** The number of items deleted. */
  deleted: number;
  ranOutOfTime: boolean;
}

/**
 * Applies retention in two steps. It raises the floor to the newest snapshot that is older than the retention, which
 * makes older versions unreadable. A later call, after `GRACE`, sweeps (deletes) the items below that floor. A sweep
 * that runs out of time stays due. With a retention of 30 days:
 *
 *   snapshot@10 (40 days old)   snapshot@50 (31 days)   snapshot@90 (2 days)      floor: 50
 */
export async function retain(
  table: Table,
  head: Head,
  retentionMs: number,
  now: number,
  hasTime: HasTime,
): Promise<Retained> {
  const key = headKey(head.id);
  let { sweep } = head;
  let deleted = 0;
  let ranOutOfTime = false;
  if (sweep !== undefined && isAhead(sweep.at, now + GRACE)) {
    await table.update(key, { set: { sweepAt: now + GRACE } }, { equals: ['sweepAt', sweep.at] });
  }
  if (sweep !== undefined && sweep.at <= now) {
    const swept = await sweepBelow(table, head, sweep, hasTime);
    const { resume } = swept;
    const was = padVersion(sweep.to);
    deleted = swept.deleted;
    ranOutOfTime = resume !== undefined;
    if (resume === undefined) sweep = isBefore(sweep.to, head.floor) ? { to: head.floor, at: now + GRACE } : undefined;
    const set = {
      sweepTo: sweep && padVersion(sweep.to),
      sweepAt: sweep?.at,
      sweepPk: resume?.pk,
      sweepSk: resume?.sk,
      ...(!ranOutOfTime && { sweptTo: was }),
    };
    await table.update(key, { set }, { equals: ['sweepTo', was] });
  }
  const afterSweep = { ...head, sweep };
  await raiseFloor(table, afterSweep, retentionMs, now);
  return { head: afterSweep, deleted, ranOutOfTime };
}

/**
 * Ends the periodic maintenance, given the head that `retain` returned. The floor may rise once more, because the
 * snapshot that was written in between can itself be older than the retention.
 */
export async function finishRetention(table: Table, head: Head, retentionMs: number, now: number): Promise<void> {
  await raiseFloor(table, head, retentionMs, now);
  await table.update(headKey(head.id), { set: { maintainedAt: now } }, { present: 'floor' });
}

async function raiseFloor(table: Table, head: Head, retentionMs: number, now: number): Promise<void> {
  const point = await pointAtTime(table, head.id, now - retentionMs);
  if (point === undefined || !isBefore(head.floor, point.version) || isBefore(head.logEnd, point.version)) return;
  const floor = padVersion(point.version);
  const scheduled = head.sweep === undefined ? { sweepTo: floor, sweepAt: now + GRACE } : {};
  const set = { floor, floorTime: point.time, ...scheduled };
  // The condition stops a slow worker from lowering the floor into data that a faster one is deleting.
  await table.update(headKey(head.id), { set }, { below: ['floor', floor] });
}

async function sweepBelow(
  table: Table,
  { id, sweptTo }: Head,
  { to: floor, resume }: NonNullable<Head['sweep']>,
  hasTime: HasTime,
): Promise<{ deleted: number; resume?: Key }> {
  // Snapshots reuse their parent's pages. Keep every page listed by a surviving snapshot whose parent is deleted.
  const [needed, neededPacks] = [new Set<string>(), new Set<string>()];
  let floorTime = 0;
  for await (const snapshot of snapshotsFrom(table, id, floor)) {
    floorTime ||= snapshot.time;
    if (snapshot.parent === undefined || !isBefore(snapshot.parent, floor)) continue;
    for (const { ref, pack } of await readSnapshotIndex(table, id, snapshot)) {
      needed.add(blobId(ref));
      if (pack !== undefined) neededPacks.add(nameInBucket(pack.ref));
    }
  }
  const to = padVersion(floor);
  const versionIn = ({ sk }: Item): string => sk.slice(-to.length);
  const steps: [query: Query, keep?: (item: Item) => boolean][] = [
    [{ pk: streamPartition('snapshots', id) }, (item) => versionIn(item) >= to],
    [{ pk: streamPartition('log', id), to }],
    [{ pk: streamPartition('pending', id), to }],
    [{ pk: streamPartition('away', id), to: padTime(floorTime) }],
    [{ pk: streamPartition('trails', id) }, (item) => versionIn(item) > to],
    [{ pk: replacementsPartition(id), to }, (part) => needed.has(replacedIdOf(part))],
    [{ pk: blobPartition(streamName(id)), to }, (part) => needed.has(blobIdOf(part))],
  ];
  // The sweep resumes where it stopped. If it started over, merely reading the key index items that are kept could take
  // longer than a function may run.
  const first = steps.findIndex(([{ pk }]) => pk === resume?.pk);
  let deleted = 0;
  for (const [query, keep] of steps.slice(Math.max(0, first))) {
    const from = query.pk === resume?.pk ? resume.sk : undefined;
    const { count, stoppedAt } = await table.deleteWhile(hasTime, { ...query, from }, keep);
    deleted += count;
    if (stoppedAt !== undefined) return { deleted, resume: { pk: query.pk, sk: stoppedAt } };
  }
  const inBucket = { below: to, sweptTo: sweptTo && padVersion(sweptTo), needed: neededPacks };
  const { count, isDone } = await sweepBucket(table.bucket, id, inBucket, hasTime);
  // To go on with the bucket, the next call resumes at the end of the table's last step.
  return { deleted: deleted + count, resume: isDone ? undefined : { pk: blobPartition(streamName(id)), sk: to } };
}
