import { isBefore } from '../../kube/version.ts';
import { changeDoc } from '../../store/documents.ts';
import type { Table } from '../../store/table.ts';
import { NO_BASELINE_YET, type Bookmark, type Heartbeat } from '../../wire/messages.ts';
import { MAX_NAMED_STREAMS } from '../../wire/positions.ts';
import { isAhead } from '../model/clock-faults.ts';
import { putDisconnect } from '../model/disconnects.ts';
import { isStale, type ForwarderStatus } from '../model/forwarder-status.ts';
import { listHeads, type Head } from '../model/head.ts';
import { forwarderStatusKey, type EpochId } from '../model/keys.ts';
import { putBatch } from '../model/log.ts';
import { checkJumpAhead, checkStepBack, silencesAt } from './clock-return.ts';
import { checkDisconnect, checkHeartbeat, type CheckedHeartbeat } from './clock.ts';
import { cutDisconnect } from './quiet.ts';

/** `sentAt` is when the bus accepted the heartbeat, and `now` is the clock of `ingest`. */
export interface Arrival {
  sentAt: number;
  now: () => number;
}

/**
 * Merges a heartbeat into the forwarder's status. Its bookmarks raise the watermarks of idle streams, but it never
 * moves a head's `logEnd`. It can also append an empty batch to a stream's log: see `replaceBookmark`.
 */
export async function recordHeartbeat(table: Table, id: EpochId, stated: Heartbeat, arrival?: Arrival): Promise<void> {
  const heartbeat: CheckedHeartbeat =
    arrival === undefined ? stated : await checkHeartbeat(table, id, stated, arrival.sentAt);
  // A stored time in the future came from a wrong clock. It must not make later, correct times look out of date.
  const isPast = ({ time }: { time: number }): boolean => arrival === undefined || !isAhead(time, arrival.now());
  await changeDoc<ForwarderStatus>(table, forwarderStatusKey(id), async (status) => {
    const { heads, quiet } = await headsFor(table, id, status, heartbeat, isPast);
    if (arrival !== undefined) await checkStepBack(table, id, status, heads, arrival.now);
    const headOf = new Map(heads.map((head) => [head.id.resource, head]));
    const hasHead = (resource: string): boolean => headOf.has(resource) || quiet.has(resource);
    const streams = new Map(status?.streams.filter(([resource]) => hasHead(resource)));
    for (const [resource, bookmark] of heartbeat.streams) {
      const [head, old] = [headOf.get(resource), streams.get(resource)];
      const previous = old && (isPast(old) ? old : { ...old, time: 0 });
      if (quiet.has(resource)) streams.set(resource, laterBookmark(previous, bookmark));
      // The bookmark follows batches that have not arrived, so it proves nothing yet. The next heartbeat repeats it.
      if (head === undefined || isBefore(head.logEnd, bookmark.end)) continue;
      if (bookmark.away !== undefined && bookmark.away.to !== old?.away?.to) {
        const lastSeen = Math.max(head.time, old?.time ?? 0);
        const disconnect = checkDisconnect(bookmark.away, lastSeen, arrival?.sentAt, heartbeat !== stated);
        await cutDisconnect(table, head, disconnect);
        await putDisconnect(table, head.id, disconnect);
      }
      streams.set(resource, await replaceBookmark(table, head, previous, bookmark));
    }
    // A heartbeat that arrives out of order contributes only its bookmarks.
    if (status !== undefined && heartbeat.time < status.time && isPast(status))
      return { ...status, streams: [...streams] };
    const goneSince = new Map(status?.gone);
    const gone = heartbeat.gone.map((resource): [string, number] => [
      resource,
      goneSince.get(resource) ?? heartbeat.time,
    ]);
    const starting = heartbeat.streams.flatMap(([resource]): Heartbeat['problems'] =>
      hasHead(resource) ? [] : [[resource, NO_BASELINE_YET]],
    );
    const wasSilent =
      status !== undefined && status.time < heartbeat.time && isStale(status.time, status, heartbeat.time);
    const silence = wasSilent ? { from: status.time, to: heartbeat.time } : undefined;
    if (silence !== undefined) await checkJumpAhead(table, id, silence);
    const lastSilence = silence ?? status?.lastSilence;
    const waited = arrival === undefined ? 0 : arrival.now() - arrival.sentAt;
    const delayMs = waited > heartbeat.everyMs ? waited : undefined;
    return {
      ...heartbeat,
      streams: [...streams],
      gone,
      problems: [...heartbeat.problems, ...starting],
      lastSilence,
      silences: silencesAt(heartbeat.time, status?.silences, silence),
      delayMs,
    };
  });
}

/**
 * Reads the heads that a heartbeat needs. A stream is `quiet` if its bookmark follows the same batch as the stored one.
 * That batch is known to have arrived, so the head is not read. Anything unusual makes it read them all.
 */
async function headsFor(
  table: Table,
  id: EpochId,
  status: ForwarderStatus | undefined,
  heartbeat: Heartbeat,
  isPast: (what: { time: number }) => boolean,
): Promise<{ heads: Head[]; quiet: Set<string> }> {
  const stored = new Map(status?.streams);
  const [quiet, moved] = [new Set<string>(), new Set<string>()];
  for (const [resource, { end, away }] of heartbeat.streams) {
    const old = stored.get(resource);
    (old?.end === end && old.away?.to === away?.to ? quiet : moved).add(resource);
  }
  // A stream that the heartbeat leaves out keeps its bookmark only while it has a head.
  for (const resource of stored.keys()) if (!quiet.has(resource)) moved.add(resource);
  if (status !== undefined && isPast(status) && moved.size <= MAX_NAMED_STREAMS) {
    const heads = await listHeads(table, id, [...moved]);
    if (heads.every(isPast)) return { heads, quiet };
  }
  return { heads: await listHeads(table, id), quiet: new Set() };
}

/**
 * Returns the newer of two bookmarks. This is the log's second writer, besides store-message.ts. After a new baseline, the old
 * bookmark is the only proof that nothing happened in its range. So it is appended to the log as an empty batch before
 * it is replaced, or that range would turn into a gap:
 *
 *   log ends at 100,  bookmark (100,500],  ···lost···  baseline@900   →   the log gains the empty batch (100,500]
 */
async function replaceBookmark(
  table: Table,
  head: Head,
  old: Bookmark | undefined,
  bookmark: Bookmark,
): Promise<Bookmark> {
  const later = laterBookmark(old, bookmark);
  if (old !== undefined && later !== old && isBefore(old.end, head.baseline) && old.end !== bookmark.end) {
    const { end: from, version: to, time } = old;
    await putBatch(table, head.id, { from, to, time, apiVersion: '', count: 0, weight: 0 });
  }
  return later;
}

function laterBookmark(old: Bookmark | undefined, bookmark: Bookmark): Bookmark {
  if (old === undefined) return bookmark;
  const isOlder =
    isBefore(bookmark.version, old.version) || (bookmark.version === old.version && bookmark.time <= old.time);
  return isOlder ? old : { ...bookmark, time: Math.max(bookmark.time, old.time) };
}
