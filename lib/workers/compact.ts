import { clusterKey, findCluster, type Cluster } from '../clusters/clusters.ts';
import { timeFor, type HasTime } from '../common/deadline.ts';
import { compactStream } from '../history/maintain/compact.ts';
import { discardEpoch, discardStream } from '../history/maintain/discard.ts';
import { checkAfterWriting, eraseStream } from '../history/maintain/erase.ts';
import { finishRetention, needsCompaction, retain } from '../history/maintain/retention.ts';
import { epochKey, expireEpoch, findEpoch, listEpochs, type Epoch } from '../history/model/epochs.ts';
import { readForwarderStatus } from '../history/model/forwarder-status.ts';
import { GRACE, listHeads, readHead, type Head } from '../history/model/head.ts';
import type { StreamId } from '../history/model/keys.ts';
import {
  lastPurgeNumber,
  lastPurgeNumbers,
  markPurged,
  needsErasing,
  purgesPartition,
} from '../history/model/purges.ts';
import { apiResourceKey } from '../history/model/streams.ts';
import { forgetCluster } from '../service/cleanup.ts';
import { deleteDoc, readDoc } from '../store/documents.ts';
import { withTrustedClock, type Services } from '../store/services.ts';
import type { Table } from '../store/table.ts';
import { queueCompaction, queueDiscard, type CompactMessage } from '../work/compact.ts';

/**
 * Queues the streams that are due for compaction, expires the epochs that ended longer ago than the retention, and
 * queues the discarding of what expired more than `GRACE` ago. `sync` calls this once a period.
 */
export async function queueDueCompactions(services: Services, cluster: Cluster, cause: string): Promise<void> {
  const { table } = services;
  const now = services.now();
  const [epochs, purges] = await Promise.all([listEpochs(table, cluster.name), lastPurgeNumbers(table, cluster.name)]);
  for (const [i, epoch] of epochs.entries()) {
    const endedAt = epochs[i + 1]?.startedAt ?? Infinity;
    const isOver = cluster.removedAt !== undefined || endedAt < now - cluster.retentionMs;
    if (isOver) await expireEpoch(table, epoch, now);
    const isKept = !isOver && epoch.expiredAt === undefined;
    // An expired epoch keeps its bytes until it is discarded, so a purge must still erase them.
    if (!isKept && (purges.size === 0 || cluster.removedAt !== undefined)) continue;
    const due = (await listHeads(table, epoch)).filter(
      (head) =>
        lacksPurge(head, purges.get(head.id.resource)) ||
        needsErasing(head) ||
        (isKept && (head.weight >= head.compactAt || needsCompaction(head, cluster.retentionMs, now))),
    );
    await queueCompaction(services, due, cause);
  }
  const isRemoved = cluster.removedAt !== undefined && cluster.removedAt + GRACE <= now;
  if (isRemoved || epochs.slice(0, -1).some((epoch) => mayDiscard(epoch, now))) {
    await queueDiscard(services, cluster.name, cause);
  }
}

/** `api` stores a purge and then marks the heads, and may have crashed in between. */
function lacksPurge({ id }: Head, last: number = 0): boolean {
  return (id.purged ?? 0) < last;
}

function mayDiscard({ expiredAt }: Epoch, now: number): boolean {
  return expiredAt !== undefined && expiredAt + GRACE <= now;
}

/** The `compact` worker. If it runs out of time, `sync` queues the rest again. */
export async function compact(services: Services, message: CompactMessage, deadline: number): Promise<void> {
  // A fifth of the time is reserved for finishing the current step.
  const hasTime = timeFor((deadline - Date.now()) * 0.8);
  await (message.type === 'purge'
    ? discardExpired(withTrustedClock(services), message.cluster, hasTime)
    : maintainStream(withTrustedClock(services), message, hasTime));
}

async function maintainStream(services: Services, id: StreamId, hasTime: HasTime): Promise<void> {
  const { table, now } = services;
  const [cluster, epoch, seen, last = 0] = await Promise.all([
    findCluster(table, id.cluster),
    findEpoch(table, id),
    readHead(table, id),
    lastPurgeNumber(table, id),
  ]);
  const head = seen !== undefined && lacksPurge(seen, last) ? await markPurged(table, id, last) : seen;
  if (cluster === undefined || head === undefined) return;
  const isDue = needsCompaction(head, cluster.retentionMs, now());
  let latest: Head | undefined = head;
  // An expired epoch is no longer compacted, but its bytes stay for a while.
  if (epoch !== undefined && (isDue || head.weight >= head.compactAt)) {
    if (isDue && (await shouldDiscard(table, id, now() - cluster.retentionMs))) {
      await discardStream(table, id, hasTime);
      return;
    }
    try {
      await retainAndCompact(services, cluster, head, isDue, hasTime);
    } finally {
      latest = await checkAfterWriting(table, head);
    }
  }
  if (latest !== undefined) await eraseStream(table, latest, hasTime);
}

async function retainAndCompact(
  { table, log, now }: Services,
  cluster: Cluster,
  head: Head,
  isDue: boolean,
  hasTime: HasTime,
): Promise<void> {
  // Retention comes first, because a snapshot cannot stop halfway and may outlast the function.
  const retained = isDue ? await retain(table, head, cluster.retentionMs, now(), hasTime) : undefined;
  if (retained !== undefined) log.metric('ItemsExpired', retained.deleted);
  if (retained?.ranOutOfTime) return;
  log.metric('SnapshotsWritten', await compactStream(table, head, { force: isDue, hasTime }));
  if (retained !== undefined) await finishRetention(table, retained.head, cluster.retentionMs, now());
}

/**
 * Whether the cluster stopped serving the resource before `time`, or a discard has already deleted its ApiResource. The
 * second test is needed because heartbeats may stop listing the resource before the discard has finished.
 */
async function shouldDiscard(table: Table, id: StreamId, time: number): Promise<boolean> {
  const [status, apiResource] = await Promise.all([readForwarderStatus(table, id), table.get(apiResourceKey(id))]);
  const goneAt = status?.gone.find(([resource]) => resource === id.resource)?.[1];
  return apiResource === undefined || (goneAt !== undefined && goneAt < time);
}

async function discardExpired(services: Services, name: string, hasTime: HasTime): Promise<void> {
  const { table, now } = services;
  const epochs = await listEpochs(table, name);
  for (const epoch of epochs.filter((one) => mayDiscard(one, now()))) {
    if (!(await discardEpoch(table, epoch, hasTime))) return;
    if (epoch !== epochs.at(-1)) await table.delete(epochKey(epoch));
  }
  const cluster = await readDoc<Cluster>(table, clusterKey(name));
  if (cluster?.value.removedAt === undefined || !epochs.every((epoch) => mayDiscard(epoch, now()))) return;
  if (!(await table.clear(hasTime, [{ pk: purgesPartition(name) }]))) return;
  if (await forgetCluster(services, name, hasTime)) await deleteDoc(table, cluster);
}
