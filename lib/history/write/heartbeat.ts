import { isBefore } from '../../kube/version.ts';
import { changeDoc } from '../../store/documents.ts';
import type { Table } from '../../store/table.ts';
import { NO_BASELINE_YET, type Bookmark, type Heartbeat } from '../../wire/messages.ts';
import { isAhead } from '../model/clock-faults.ts';
import { putDisconnect } from '../model/disconnects.ts';
import { isStale, type ForwarderStatus } from '../model/forwarder-status.ts';
import { listHeads, type Head } from '../model/head.ts';
import { forwarderStatusKey, type EpochId } from '../model/keys.ts';
import { putBatch } from '../model/log.ts';
import { checkJump, checkStored } from './clock-return.ts';
import { checkDisconnect, checkHeartbeat, type CheckedHeartbeat } from './clock.ts';

/** When the bus took the heartbeat, and the clock of `ingest`. */
export interface Arrival {
  sentAt: number;
  now: () => number;
}

export async function recordHeartbeat(table: Table, id: EpochId, stated: Heartbeat, arrival?: Arrival): Promise<void> {
  const beat: CheckedHeartbeat =
    arrival === undefined ? stated : await checkHeartbeat(table, id, stated, arrival.sentAt);
  // A stored time that has not come yet must not hold back the right ones that follow it.
  const isPast = ({ time }: { time: number }): boolean => arrival === undefined || !isAhead(time, arrival.now());
  await changeDoc<ForwarderStatus>(table, forwarderStatusKey(id), async (pulse) => {
    const heads = await listHeads(table, id);
    if (arrival !== undefined) await checkStored(table, id, pulse, heads, arrival.now());
    const headOf = new Map(heads.map((head) => [head.id.resource, head]));
    const streams = new Map(pulse?.streams.filter(([resource]) => headOf.has(resource)));
    for (const [resource, claim] of beat.streams) {
      const head = headOf.get(resource);
      // Batches are still on their way. The next heartbeat will say it again.
      if (head === undefined || isBefore(head.logEnd, claim.end)) continue;
      const old = streams.get(resource);
      if (claim.away !== undefined && claim.away.to !== old?.away?.to) {
        const lastSeen = Math.max(head.time, old?.time ?? 0);
        await putDisconnect(table, head.id, checkDisconnect(claim.away, lastSeen, arrival?.sentAt, beat !== stated));
      }
      streams.set(resource, await supersede(table, head, old && (isPast(old) ? old : { ...old, time: 0 }), claim));
    }
    if (pulse !== undefined && beat.time < pulse.time && isPast(pulse)) return { ...pulse, streams: [...streams] };
    const goneSince = new Map(pulse?.gone);
    const gone = beat.gone.map((resource): [string, number] => [resource, goneSince.get(resource) ?? beat.time]);
    const starting = beat.streams.flatMap(([resource]): Heartbeat['problems'] =>
      headOf.has(resource) ? [] : [[resource, NO_BASELINE_YET]],
    );
    const wasSilent = pulse !== undefined && pulse.time < beat.time && isStale(pulse.time, pulse, beat.time);
    const silence = wasSilent ? { from: pulse.time, to: beat.time } : undefined;
    if (silence !== undefined) await checkJump(table, id, silence);
    const lastSilence = silence ?? pulse?.lastSilence;
    const waited = arrival === undefined ? 0 : arrival.now() - arrival.sentAt;
    const delayMs = waited > beat.everyMs ? waited : undefined;
    return { ...beat, streams: [...streams], gone, problems: [...beat.problems, ...starting], lastSilence, delayMs };
  });
}

/**
 * A claim that a new baseline replaces is sealed into the log first, so that a quiet week stays readable:
 *
 *   log ends at 100,  claim (100,500],  ···lost···  baseline@900   →   the log gains the empty batch (100,500]
 */
async function supersede(table: Table, head: Head, old: Bookmark | undefined, claim: Bookmark): Promise<Bookmark> {
  if (old === undefined) return claim;
  if (isBefore(claim.version, old.version) || (claim.version === old.version && claim.time <= old.time)) return old;
  if (isBefore(old.end, head.baseline) && old.end !== claim.end) {
    const { end: from, version: to, time } = old;
    await putBatch(table, head.id, { from, to, time, apiVersion: '', count: 0, weight: 0 });
  }
  return { ...claim, time: Math.max(claim.time, old.time) };
}
