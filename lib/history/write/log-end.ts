// Moves a head's `logEnd`: the version up to which the stored batches have no hole. This is not the watermark, which
// model/streams.ts computes as the later of `logEnd` and the last heartbeat's bookmark. Moving `logEnd` over a batch
// makes its changes readable, and so it is also the point at which their repairs are queued.
import type { HasTime } from '../../common/deadline.ts';
import { apiVersionOf } from '../../kube/resource.ts';
import { isBefore, padVersion } from '../../kube/version.ts';
import { toItem } from '../../store/documents.ts';
import { IS_NEW, type Table } from '../../store/table.ts';
import { FORMAT } from '../../wire/format.ts';
import { GRACE, headKey, readHead, toHead, type Head } from '../model/head.ts';
import type { StreamId } from '../model/keys.ts';
import { snapshotThreshold } from '../model/log-size.ts';
import { walkLog, type Batch } from '../model/log.ts';
import { lastPurgeNumber } from '../model/purges.ts';
import type { Snapshot } from '../model/snapshots.ts';
import { apiResourceKey } from '../model/streams.ts';

/**
 * Is called with batches as soon as `logEnd` has moved over them, and may be called again with the same ones.
 * workers/ingest.ts supplies it, and explains why it is a callback.
 */
export type QueueRepairsAndCompaction = (head: Head, batches: readonly Batch[]) => Promise<void>;

const BATCHES_PER_MOVE = 200;
const MAX_RACES = 20;

/**
 * Moves `logEnd` over `batches`, which must follow it without a hole, and queues their repairs. It queues them even if
 * another worker moved `logEnd` first. Returns the head as it is afterwards.
 */
export async function moveOver(
  table: Table,
  head: Head,
  batches: readonly Batch[],
  queueRepairsAndCompaction: QueueRepairsAndCompaction,
): Promise<Head> {
  const last = batches.at(-1);
  if (last === undefined) return head;
  const sum = (name: 'weight' | 'count'): number => batches.reduce((total, batch) => total + batch[name], 0);
  const logEnd = padVersion(last.to);
  const item = await table.update(
    headKey(head.id),
    {
      set: { logEnd, time: Math.max(head.time, last.time) },
      add: { weight: sum('weight'), events: sum('count'), batches: batches.length },
    },
    // A slow worker must not lower `logEnd`, or raise it with objects of an apiVersion that a baseline has replaced.
    { all: [{ below: ['logEnd', logEnd] }, { equals: ['apiVersion', head.apiVersion] }] },
  );
  const moved = item === undefined ? ((await readHead(table, head.id)) ?? head) : toHead(head.id, item);
  await queueRepairsAndCompaction(moved, batches);
  return moved;
}

/**
 * Moves `logEnd` over the batches that arrived early and are already stored. Every worker calls this after its own last
 * write, so if two batches arrive at once and out of order, at least one of the two workers sees both. If time runs
 * out it throws, so that the message is delivered again and the next call goes on from the new `logEnd`.
 */
export async function catchUp(
  table: Table,
  start: Head,
  queueRepairsAndCompaction: QueueRepairsAndCompaction,
  hasTime: HasTime,
): Promise<Head> {
  for (let head = start; ;) {
    const batches: Batch[] = [];
    for await (const { batch } of walkLog(table, head.id, { apiVersion: head.apiVersion, after: head.logEnd })) {
      if (batches.push(batch) === BATCHES_PER_MOVE) break;
    }
    const moved = await moveOver(table, head, batches, queueRepairsAndCompaction);
    if (moved.logEnd === head.logEnd) return moved;
    if (batches.length === BATCHES_PER_MOVE && !hasTime())
      throw new Error(`time ran out while the log of ${head.id.resource} was catching up, at ${moved.logEnd}`);
    head = moved;
  }
}

/** Points the head at a baseline that is completely stored. */
export async function moveToBaseline(table: Table, id: StreamId, baseline: Snapshot): Promise<Head> {
  const { time, shape } = baseline;
  const version = padVersion(baseline.version);
  const apiVersion = apiVersionOf(shape);
  await table.put(
    { ...toItem(apiResourceKey(id), shape), version },
    { any: [IS_NEW, { below: ['version', version] }] },
  );

  // Earlier attempts at a first baseline may have left parts below this version, so a sweep is scheduled for them.
  const abandoned = { sweepTo: version, sweepAt: time + GRACE };

  for (let race = 0; race < MAX_RACES; race++) {
    const head = await readHead(table, id);
    if (head !== undefined && !isBefore(head.logEnd, baseline.version)) return head;
    // A new epoch may list a version that was purged in an earlier one.
    const purged = head === undefined ? await lastPurgeNumber(table, id) : undefined;
    const set = {
      ...(purged !== undefined && { purged }),
      baseline: version,
      apiVersion,
      logEnd: version,
      time: Math.max(time, head?.time ?? 0),
      compactAt: (head?.weight ?? 0) + snapshotThreshold(baseline.bytes, head),
      snapshotBytes: baseline.bytes,
      ...(head === undefined
        ? { format: FORMAT, floor: version, floorTime: time, since: time, maintainedAt: time, ...abandoned }
        : {}),
    };
    const item = await table.update(
      headKey(id),
      { set },
      // Neither a batch nor another baseline has moved the head since it was read.
      head === undefined
        ? IS_NEW
        : {
            all: [{ equals: ['logEnd', padVersion(head.logEnd)] }, { equals: ['baseline', padVersion(head.baseline)] }],
          },
    );
    if (item !== undefined) return toHead(id, item);
  }
  throw new Error(`the head of ${id.resource} moved ${MAX_RACES} times while a baseline was being recorded`);
}
