import { covers } from '../../auth/policy.ts';
import { seesNamespace } from '../../auth/scope.ts';
import type { Revision } from '../../bundles/bundles.ts';
import { readIndexFor } from '../../bundles/cluster-index.ts';
import { RevisionIndex } from '../../bundles/contents.ts';
import type { Cluster } from '../../clusters/clusters.ts';
import { messageOf } from '../../common/errors.ts';
import { plural } from '../../common/text.ts';
import { formatDuration, SECOND } from '../../common/time.ts';
import { describePause, type Pause } from '../../contract/pauses.ts';
import {
  worstOf,
  type ClusterStatus,
  type DroppedObject,
  type ObjectStatus,
  type Pruned,
  type SyncState,
  type SyncStatus,
} from '../../contract/status.ts';
import type { Token } from '../../contract/tokens.ts';
import { worstHealth } from '../../health/health.ts';
import type { Placement } from '../../inventory/placements.ts';
import { recordAmong, type ObjectRecord, type Records } from '../../inventory/records.ts';
import { identityOf } from '../../manifests/manifests.ts';
import { isTransient } from '../../store/errors.ts';
import type { Services } from '../../store/services.ts';
import { objectStatuses, type ClusterHistory } from './object-status.ts';
import { clusterRolloutOf, describeStep } from './rollout-status.ts';

/**
 * One bundle in one cluster. The placement is read before the objects' records. In the other order, it could say that a
 * check has finished while the records are still those from before the check.
 */
export interface LoadedPlacement {
  cluster: string;
  /** The cluster's item, whose name, labels and values are the variables of `--substitute`. */
  variables: Cluster;
  /** The bundle's newest revision. */
  current: Revision;
  /** The revision that the cluster is to have. */
  revision: Revision;
  halted: boolean;
  active: boolean;
  placement: Placement | undefined;
  pause: Pause | undefined;
  /** The time of the check that the caller is waiting for. */
  askedAt: number;
}

export function isAtRest({ current, revision, halted, placement, pause, askedAt }: LoadedPlacement): boolean {
  if (pause !== undefined || halted || revision !== current) return true;
  // Nobody asks for the check of a later stage, but one that finished the revision came after the revision was made.
  const finishedAfter = revision.rollout && placement?.finished === revision.number ? revision.createdAt : 0;
  if (placement === undefined || Math.max(placement.answered ?? 0, finishedAfter) < askedAt) return false;
  return placement.problem !== undefined || (placement.finished ?? 0) >= revision.number;
}

/** Damaged data gives the state `Unknown` and no error, so that one bundle cannot hide the status of the others. */
export async function clusterStatus(
  services: Services,
  token: Token,
  loaded: LoadedPlacement,
  history: ClusterHistory,
  recordsOf: (bundle: string) => Promise<Records>,
): Promise<ClusterStatus> {
  const { cluster, revision, placement, pause } = loaded;
  const progress = {
    cluster,
    revision: revision.number,
    git: covers(token, revision) ? revision.git : undefined,
    checkedAt: placement?.checkedAt,
    finished: placement?.finished === revision.number,
    blocked: pause !== undefined || placement?.problem !== undefined,
    atRest: isAtRest(loaded),
  };
  const answered = loaded.askedAt > 0 && progress.atRest && !progress.blocked;
  const pruned = answered && covers(token, revision) ? visiblePruned(token, placement?.pruned) : undefined;
  try {
    const found = await objectsOf(services, token, loaded, history, recordsOf);
    const rollout = covers(token, loaded.current) ? clusterRolloutOf(loaded, found.objects) : undefined;
    return { ...progress, ...found, pruned, rollout };
  } catch (error) {
    if (isTransient(error)) throw error;
    const reason = `its stored state cannot be read: ${messageOf(error)}`;
    return { ...progress, state: 'Unknown', health: 'Unknown', reason, counts: {}, objects: [], dropped: [] };
  }
}

/** A revision can prune objects in namespaces that it no longer names, and the token may not see those. */
function visiblePruned(token: Token, pruned: Pruned | undefined): Pruned | undefined {
  const first = pruned?.first.filter(({ namespace }) => seesNamespace(token, namespace)) ?? [];
  return first.length === (pruned?.first.length ?? 0) ? pruned : { count: first.length, first };
}

async function objectsOf(
  services: Services,
  token: Token,
  loaded: LoadedPlacement,
  history: ClusterHistory,
  recordsOf: (bundle: string) => Promise<Records>,
): Promise<Pick<ClusterStatus, 'state' | 'health' | 'reason' | 'foundAt' | 'counts' | 'objects' | 'dropped'>> {
  const { revision, active, placement, pause } = loaded;
  const [index, records] = await Promise.all([
    active ? readIndexFor(services, revision, loaded.variables) : new RevisionIndex([]),
    recordsOf(revision.bundle),
  ]);
  const finished = placement?.finished === revision.number;
  const { reason: unknownReason, foundAt } = whyUnknown(services, loaded, history);

  const objects = await objectStatuses(
    [...index.entries, ...index.hooks].filter((entry) =>
      seesNamespace(token, (recordAmong(records, entry) ?? entry).namespace),
    ),
    {
      revision,
      index,
      placement,
      records,
      history,
      finished,
      paused: pause !== undefined,
      unknownReason,
      now: services.now(),
    },
  );
  const dropped = [...records]
    .filter(
      ([id, { value }]) => value.bundle === revision.bundle && !index.find(id) && seesNamespace(token, value.namespace),
    )
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([, { value }]) => droppedObject(token, value, finished, revision));

  const counts: ClusterStatus['counts'] = {};
  for (const { state } of objects) counts[state] = (counts[state] ?? 0) + 1;
  const states: SyncState[] = objects.map(({ state }) => state);
  if (unknownReason !== undefined) states.push('Unknown');
  if (pause !== undefined) states.push('Paused');
  if (!finished) states.push('Pending');
  if (dropped.some(({ failed }) => failed)) states.push('Failed');
  const reasons = [unknownReason, ...(pause === undefined ? [] : [describePause(pause), describeDrift(objects)])];
  const due = finished ? undefined : (describeStep(loaded) ?? `a check of revision ${revision.number} is due`);
  const health = worstHealth([
    ...objects.map((one) => one.health),
    unknownReason === undefined ? 'Healthy' : 'Unknown',
  ]);
  return {
    state: worstOf(states),
    health,
    reason: reasons.filter(Boolean).join('; ') || due,
    foundAt,
    counts,
    objects,
    dropped,
  };
}

/** Says how many drifted objects are waiting for the pause to end. */
function describeDrift(objects: readonly ObjectStatus[]): string | undefined {
  const count = objects.filter(({ lastKnown }) => lastKnown === 'Drifted').length;
  return count === 0 ? undefined : `${plural(count, 'object')} ${count === 1 ? 'differs' : 'differ'}`;
}

/** Gives the reason, if there is one, why no object's stored status can be trusted in this cluster. */
function whyUnknown(
  services: Services,
  { placement, revision, variables }: LoadedPlacement,
  { recording: health, silence, breaker }: ClusterHistory,
): Pick<ClusterStatus, 'reason' | 'foundAt'> {
  const now = services.now();
  if (placement?.problem !== undefined) return { reason: placement.problem, foundAt: placement.checkedAt };
  if (health.heardAt === undefined) return { reason: 'no forwarder has reported yet' };
  if (silence !== undefined) return { reason: silence.reason };
  // A placement stored in format 1 may lack `checkedAt`. If its check finished, that was after the revision was made.
  const checkedAt = placement?.checkedAt ?? (placement?.finished === undefined ? now : revision.createdAt);
  // The limit allows for three missed checks, and some slack for a slow one.
  const limit = 3 * services.syncEveryMs + 15 * SECOND;
  // Only a request closes the breaker, and a check that history can answer makes none. So a later check overrules it.
  const offlineAt = breaker?.openedAt ?? -Infinity;
  if (offlineAt >= checkedAt && offlineAt - now <= limit) return { reason: breaker?.problem, foundAt: offlineAt };
  if (checkedAt - now > limit) return { reason: 'the last check was made by a clock that was ahead' };
  // The first check is due once the cluster has its labels and its stage has started.
  const { stageStartedAt = 0, endedAt = 0 } = revision.rollout ?? {};
  const isFirst = placement?.checkedAt === undefined && placement?.finished === undefined;
  const since = isFirst
    ? Math.max(revision.createdAt, stageStartedAt, endedAt, variables.variablesChangedAt ?? 0)
    : checkedAt;
  if (now - since <= limit) return {};
  return { reason: `no check has ended for ${formatDuration(now - since)}: the reconcile worker is stalled or behind` };
}

/** Until the current revision's check has finished, the stored status may come from a revision with other flags. */
function droppedObject(token: Token, record: ObjectRecord, finished: boolean, { options }: Revision): DroppedObject {
  const status: SyncStatus = finished && record.desiredHash === undefined ? record.status : { state: 'Pending' };
  const due =
    options.rollout && options.prune && !finished ? 'it is pruned once the revision is healthy' : 'a check is due';
  const { state, reason = due, waitsFor } = status;
  const namesHidden = waitsFor !== undefined && !seesNamespace(token, waitsFor.namespace);
  return {
    ...identityOf(record),
    failed: state === 'Failed',
    reason: namesHidden ? 'pruning goes on once the whole revision has been written' : reason,
  };
}
