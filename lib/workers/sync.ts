// The `sync` worker does the periodic work, like a controller's resync: it queues checks and compactions, deletes
// expired items, and writes stamps.
import { clusterKey, listClusters, type Cluster, type ClusterServices } from '../clusters/clusters.ts';
import { timeFor } from '../common/deadline.ts';
import { MINUTE, SECOND } from '../common/time.ts';
import type { ForwarderStatus } from '../history/model/forwarder-status.ts';
import { clusterHealth, currentForwarder, lagOf, lagOfBookmarks, showsBacklog } from '../history/read/health.ts';
import { queuePeriodicSurveys } from '../notices/surveys.ts';
import { deleteExpired } from '../service/cleanup.ts';
import { writeStamps } from '../stamps/stamp.ts';
import { readDoc } from '../store/documents.ts';
import { withTrustedClock, type Services } from '../store/services.ts';
import { queueChecks } from '../work/reconcile.ts';
import { queueRollouts } from '../work/rollout.ts';
import { queueSync, type SyncMessage } from '../work/sync.ts';
import { queueDueCompactions } from './compact.ts';

/** While `ingest` has a backlog, an unchanged bundle is checked only once in this many periods. */
const PERIODS_WHILE_BEHIND = 5;

/**
 * Turns one tick of the schedule into one message per cluster, including removed ones that await their discard, and one
 * per rollout and receiver.
 */
export async function fanOut(services: Services, tick: string): Promise<void> {
  const clusters = await listClusters(services.table, { removed: true });
  await queueSync(
    services,
    clusters.map(({ name }) => name),
    tick,
  );
  await queueRollouts(services, `tick ${tick}`);
  await queuePeriodicSurveys(services);
}

/** Does one period's work for one cluster. */
export async function syncCluster(services: ClusterServices, message: SyncMessage, deadline: number): Promise<void> {
  const cluster = (await readDoc<Cluster>(services.table, clusterKey(message.cluster)))?.value;
  if (cluster === undefined) return;
  const cause = `tick ${message.tick}`;
  await queueDueCompactions(withTrustedClock(services), cluster, cause);
  if (cluster.removedAt !== undefined) return;
  const forwarder = await currentForwarder(services.table, cluster.name);
  // Without current history a check costs a GET for each object, which would add to the load that delays `ingest`.
  const unlessWithinMs = showsBacklog(forwarder, services.now())
    ? Math.max(PERIODS_WHILE_BEHIND * services.syncEveryMs, MINUTE)
    : 0;
  await queueChecks(services, cluster, cause, { dueAt: services.now(), unlessWithinMs });
  // Deleting gets a quarter of the time, which leaves the rest for the stamps.
  const hasTime = timeFor((deadline - Date.now()) / 4);
  await Promise.all([
    measure(services, cluster, forwarder),
    deleteExpired(withTrustedClock(services), cluster, hasTime),
  ]);
  await writeStamps(services, cluster, deadline);
}

async function measure(services: Services, { name }: Cluster, forwarder: ForwarderStatus | undefined): Promise<void> {
  const lag = forwarder && lagOfBookmarks(forwarder, services.now());
  if (lag !== undefined) {
    services.log.metric('SilentForwarders', 0);
    return services.log.metric('WatermarkLag', lag / SECOND, 'Seconds');
  }
  const health = await clusterHealth(services, name);
  if (health.epoch === undefined) return;
  services.log.metric('SilentForwarders', Number(!health.alive));
  if (health.alive) services.log.metric('WatermarkLag', (lagOf(health, services.now()) ?? 0) / SECOND, 'Seconds');
}
