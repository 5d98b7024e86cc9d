import { assignedNumber } from '../bundles/assignment.ts';
import { listBundles, targets, type Revision } from '../bundles/bundles.ts';
import type { Cluster } from '../clusters/clusters.ts';
import { hasEnded } from '../contract/rollouts.ts';
import type { QueueMessage, Services } from '../store/services.ts';
import { queueBundles, type CheckMessage, type RolloutMessage } from './reconcile.ts';

function rolloutMessage(about: Omit<RolloutMessage, 'type'>, cause: string): QueueMessage {
  // No cluster is called `*`, so this group is not that of any check.
  return { group: `*#${about.bundle}`, cause, body: { type: 'rollout', ...about } satisfies RolloutMessage };
}

export async function queueRollout(
  services: Services,
  about: Omit<RolloutMessage, 'type'>,
  cause: string,
): Promise<void> {
  await services.queues.send('reconcile', [rolloutMessage(about, cause)]);
}

/** Only local mode has timers. On AWS the first tick of the schedule after `time` does the same. */
export function queueRolloutAt({ queues }: Services, bundle: string, time: number): void {
  queues.sendAt?.('reconcile', rolloutMessage({ bundle }, `timer ${crypto.randomUUID()}`), time);
}

/** Queues every rollout that is under way, or that has failed and is still to be rolled back. */
export async function queueRollouts(services: Services, cause: string): Promise<void> {
  const messages = (await listBundles(services.table))
    .filter(({ rollout }) => rollout !== undefined && (!hasEnded(rollout) || rollout.failure?.restores !== undefined))
    .map(({ bundle }) => rolloutMessage({ bundle }, cause));
  if (messages.length > 0) await services.queues.send('reconcile', messages);
}

/** Queues a check in each cluster that gets the revision now, or that only the one before it targeted. */
export async function queueRevision(
  services: Services,
  { revision, before, clusters }: { revision: Revision; before: Revision | undefined; clusters: readonly Cluster[] },
  cause: string,
  how: Pick<CheckMessage, 'askedAt' | 'keepsHolds'> = {},
): Promise<void> {
  const { bundle, number, rollout } = revision;
  const checks = clusters
    .filter((cluster) => [revision, before].some((one) => one !== undefined && targets(one.target, cluster)))
    .filter((cluster) => assignedNumber(revision, cluster) === number)
    .map(({ name }) => ({ cluster: name, bundle, ...how }));
  await queueBundles(services, checks, cause);
  if (rollout !== undefined && !hasEnded(rollout)) await queueRollout(services, { bundle }, cause);
}
