import { findCluster } from '../clusters/clusters.ts';
import { SECOND } from '../common/time.ts';
import { isForwarderSilent, isIngestBehind } from '../history/read/health.ts';
import type { Services } from '../store/services.ts';

/** A forwarder that has just started its relay may not have sent a heartbeat yet. */
const FIRST_HEARTBEAT_WITHIN = 15 * SECOND;

export const NEVER_STARTED = 'no forwarder with --relay has connected yet';

/** Says why no forwarder will take a request, if that is known without waiting for one. */
export async function absenceOf(services: Services, name: string): Promise<string | undefined> {
  const [cluster, isSilent] = await Promise.all([findCluster(services.table, name), isForwarderSilent(services, name)]);
  if (cluster?.access.type !== 'relay') return 'the cluster no longer uses the relay';
  const { startedAt } = cluster.access;
  if (startedAt === undefined) return NEVER_STARTED;
  if (!isSilent || Math.abs(services.now() - startedAt) < FIRST_HEARTBEAT_WITHIN) return undefined;
  return (await isIngestBehind(services, name)) ? undefined : 'its forwarder is silent';
}
