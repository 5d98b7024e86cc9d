// What status says of a rollout.
import { covers } from '../../auth/policy.ts';
import { stageOf } from '../../bundles/assignment.ts';
import { findRevision, hasRollout, needsNoStages, type Revision } from '../../bundles/bundles.ts';
import type { ClusterRollout, Holdup, RolloutInfo } from '../../contract/rollouts.ts';
import type { BundleStatus, ClusterStatus, ObjectStatus } from '../../contract/status.ts';
import type { Placement, Progress } from '../../inventory/placements.ts';
import { objectId } from '../../manifests/manifests.ts';
import type { Pause } from '../../contract/pauses.ts';
import { standingOf } from '../../rollouts/standing.ts';
import type { Caller } from '../caller.ts';
import { rolloutInfoOf } from './commit.ts';

interface PlacedRevision {
  cluster: string;
  current: Revision;
  revision: Revision;
  active: boolean;
  halted: boolean;
  placement: Placement | undefined;
  pause: Pause | undefined;
}

function progressOf({ revision, placement }: PlacedRevision): Progress | undefined {
  return placement?.progress?.revision === revision.number ? placement.progress : undefined;
}

/** Says why a cluster has not finished its revision, if its rollout is the cause. */
export function describeStep(placed: PlacedRevision): string | undefined {
  const step = progressOf(placed)?.stepName;
  if (!placed.halted) return step && `its rollout waits at ${step}`;
  return `the rollout of revision ${placed.revision.number} halted${step === undefined ? '' : ` at ${step}`}`;
}

export function clusterRolloutOf(placed: PlacedRevision, objects: readonly ObjectStatus[]): ClusterRollout | undefined {
  const { cluster, current, revision, active, halted, placement, pause } = placed;
  if (!hasRollout(current)) return undefined;
  const stage = stageOf(current.rollout, cluster);
  if (revision !== current) return { stage, state: 'Waiting', holdups: [] };
  if (!active) return undefined;
  const progress = progressOf(placed);
  const { holdups } = standingOf(current, placement, pause);
  if (progress?.done && (current.rollout.phase === 'Finished' || holdups.length === 0))
    return { stage, state: 'Done', holdups: [] };

  // A change to a pod starts no check, so the stored reasons may be older than those in `objects`.
  const latest = new Map(objects.map((one) => [objectId(one), one]));
  const refreshed = holdups.map((holdup): Holdup => {
    const found = holdup.object && latest.get(objectId(holdup.object));
    return found?.health === holdup.health ? { ...holdup, reason: found.healthReason } : holdup;
  });
  return { stage, state: halted ? 'Halted' : 'Rolling', step: progress?.stepName, holdups: refreshed };
}

/** A cluster that the bundle targets, and in which it has nothing yet. */
export function awaitingFirstRevision({ rollout }: Revision, cluster: string): ClusterStatus {
  const stage = rollout && stageOf(rollout, cluster);
  return {
    cluster,
    state: 'Pending',
    health: 'Progressing',
    reason: `it has no revision yet, and waits for ${stage === undefined ? 'the rollout to finish' : `stage ${stage}`}`,
    revision: 0,
    finished: false,
    blocked: false,
    atRest: true,
    counts: {},
    objects: [],
    dropped: [],
    rollout: { stage, state: 'Waiting', holdups: [] },
  };
}

/** A bundle is not in sync while some cluster is still to get its revision, though each may be in sync with its own. */
export function rolloutState(
  current: Revision,
  clusters: readonly ClusterStatus[],
): Pick<BundleStatus, 'state' | 'reason' | 'cause'> | undefined {
  const { rollout, number } = current;
  if (rollout === undefined || needsNoStages(current)) return undefined;
  if (rollout.phase === 'Failed') {
    return { state: 'Failed', cause: 'rolloutFailed', reason: `the rollout of revision ${number} has failed` };
  }
  if (clusters.every(({ revision }) => revision === number)) return undefined;
  return {
    state: 'Pending',
    cause: 'rollingOut',
    reason: `the rollout ${rollout.phase === 'AwaitingPromotion' ? 'awaits promotion after' : 'is at'} stage ${rollout.stage} of ${rollout.stages.length}`,
  };
}

/** A failure's evidence may name any object of its revision, so the token must cover that revision. */
export async function rolloutsOf(
  { services, token }: Caller,
  current: Revision,
): Promise<Pick<BundleStatus, 'rollout' | 'rolledBack'>> {
  const infoOf = (revision: Revision | undefined): RolloutInfo | undefined =>
    revision?.rollout && covers(token, revision) ? rolloutInfoOf(revision.rollout) : undefined;
  const undone = current.undoes === undefined ? undefined : await findRevision(services.table, current, current.undoes);
  return { rollout: infoOf(current), rolledBack: infoOf(undone) };
}
