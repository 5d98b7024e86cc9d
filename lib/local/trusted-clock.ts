// The clock by which data expires in local mode. A machine's clock can be ahead for a moment, and expiry cannot be undone.
import { listClusters } from '../clusters/clusters.ts';
import { MINUTE, SECOND } from '../common/time.ts';
import { currentEpoch } from '../history/model/epochs.ts';
import { readForwarderStatus } from '../history/model/forwarder-status.ts';
import type { Table } from '../store/table.ts';

const TRUST_AFTER = 10 * MINUTE;
/** A smaller difference between the machine's clock and the monotonic clock is not a jump. */
const MAX_DRIFT = SECOND;

/**
 * Returns a clock that follows a jump ahead only when the jump has lasted for `trustAfterMs` of running time. It cannot
 * ignore one for good, because a laptop that slept looks the same. The time since `lastRunAt` counts as a jump too.
 *
 *   machine   03:00   05:01   03:02   05:03   05:12   05:13
 *   trusted   03:00   03:01   03:02   03:03   03:12   05:13
 */
export function trustedClock(lastRunAt: number | undefined, trustAfterMs: number = TRUST_AFTER): () => number {
  // An offset is the machine's time minus the monotonic time.
  let trustedOffset = (lastRunAt ?? Date.now()) - performance.now();
  let jump: { offset: number; since: number } | undefined;
  return () => {
    const [time, running] = [Date.now(), performance.now()];
    const offset = time - running;
    // Only the part of a jump that has lasted throughout is trusted. A later jump waits for its own turn.
    jump = { offset: Math.min(offset, jump?.offset ?? offset), since: jump?.since ?? running };
    if (running - jump.since >= trustAfterMs) [trustedOffset, jump] = [jump.offset, { offset, since: running }];
    if (offset > trustedOffset + MAX_DRIFT) return Math.floor(running + trustedOffset);
    [trustedOffset, jump] = [offset, undefined];
    return time;
  };
}

/** Returns the time of the newest stored heartbeat. Before the forwarders start, that is when the last run ended. */
export async function lastHeartbeatTime(table: Table): Promise<number | undefined> {
  const times: number[] = [];
  for (const { name } of await listClusters(table)) {
    const epoch = await currentEpoch(table, name);
    const status = epoch && (await readForwarderStatus(table, epoch));
    if (status !== undefined) times.push(status.time);
  }
  return times.length === 0 ? undefined : Math.max(...times);
}
