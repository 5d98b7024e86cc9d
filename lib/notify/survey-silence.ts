import pMap from 'p-map';
import { listClusters } from '../clusters/clusters.ts';
import { MINUTE, rfc3339, SECOND } from '../common/time.ts';
import { isStale, type ForwarderStatus } from '../history/model/forwarder-status.ts';
import { currentForwarder, showsBacklog } from '../history/read/health.ts';
import { listPlacements } from '../inventory/placements.ts';
import { newNotice, type EventNotice } from '../notices/notices.ts';
import { listReceivers, wants, type Receiver } from '../notices/receivers.ts';
import { readDoc } from '../store/documents.ts';
import type { Services } from '../store/services.ts';
import { queueNotifyAt } from '../work/notify.ts';
import { tell, toldPartition, type Told } from './told.ts';

export interface Silence {
  /** When a survey first found it. */
  foundAt: number;
  lastHeard?: number | undefined;
  isTold?: true;
}

/** After a restart or a laptop's sleep every heartbeat is old for a moment, so a second survey must agree. */
const CONFIRM_AFTER = 15 * SECOND;
/** A cluster that has just been added has this long to send its first heartbeat. */
const FIRST_HEARTBEAT_WITHIN = 2 * MINUTE;
const LOCAL_SURVEY_EVERY = 8 * SECOND;

/** Tells of the clusters whose heartbeats have stopped, or have come back. */
export async function surveySilence(services: Services): Promise<void> {
  const receivers = (await listReceivers(services.table)).filter((receiver) => wants(receiver, 'silent'));
  if (receivers.length === 0) return;
  queueNotifyAt(services, { type: 'silence' }, services.now() + LOCAL_SURVEY_EVERY);
  await pMap(await listClusters(services.table), ({ name }) => survey(services, receivers, name), { concurrency: 8 });
}

async function survey(services: Services, receivers: readonly Receiver[], cluster: string): Promise<void> {
  const { table, now } = services;
  if (!receivers.some((receiver) => wants(receiver, 'silent', { clusters: [cluster] }))) return;
  const key = { pk: toldPartition(cluster), sk: '*' };
  const seen = await readDoc<Told<Silence>>(table, key);
  const before = seen?.value.state;
  const after = silenceAfter(before, await currentForwarder(table, cluster), now());
  const notices: EventNotice[] = [];
  if (before?.isTold !== after?.isTold) {
    const bundles = (await listPlacements(table, cluster)).map(({ bundle }) => bundle);
    const time = (after ?? before)?.lastHeard;
    const what = after ? ({ type: 'silent', state: 'Silent' } as const) : ({ type: 'heard', state: 'Heard' } as const);
    const lastHeard = time === undefined ? undefined : rfc3339(time);
    notices.push(newNotice(now(), { ...what, cluster, lastHeard }, { concern: { clusters: [cluster], bundles } }));
  }
  await tell(services, receivers, { key, seen }, after, notices);
}

export function silenceAfter(
  before: Silence | undefined,
  forwarder: ForwarderStatus | undefined,
  now: number,
): Silence | undefined {
  if (forwarder !== undefined && !isStale(forwarder.time, forwarder, now)) return undefined;
  if (before?.isTold || showsBacklog(forwarder, now)) return before;
  const lastHeard = forwarder?.time;
  if (before === undefined || before.lastHeard !== lastHeard || now < before.foundAt)
    return { foundAt: now, lastHeard };
  const patience = forwarder === undefined ? FIRST_HEARTBEAT_WITHIN : CONFIRM_AFTER;
  return now - before.foundAt < patience ? before : { ...before, isTold: true };
}
