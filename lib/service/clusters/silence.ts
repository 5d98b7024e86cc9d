import type { Cluster } from '../../clusters/clusters.ts';
import { formatDuration } from '../../common/time.ts';
import type { ClusterSilence } from '../../contract/clusters.ts';
import { isIngestBehind, type RecordingHealth } from '../../history/read/health.ts';
import type { Services } from '../../store/services.ts';

/** Says why a cluster's heartbeats have stopped. It is undefined while they arrive, and before the first. */
export async function silenceOf(
  services: Services,
  { name, unreachable }: Cluster,
  { alive, heardAt }: RecordingHealth,
): Promise<ClusterSilence | undefined> {
  if (alive || heardAt === undefined) return undefined;
  if (unreachable !== undefined && heardAt <= unreachable.at && services.now() < unreachable.until) {
    return { cause: 'apiServer', reason: `the API server does not answer: ${unreachable.reason}` };
  }
  const age = formatDuration(services.now() - heardAt);
  return (await isIngestBehind(services, name))
    ? { cause: 'ingest', reason: `the ingest worker is behind: the last heartbeat that it has stored is ${age} old` }
    : { cause: 'forwarder', reason: `the forwarder has been silent for ${age}` };
}
