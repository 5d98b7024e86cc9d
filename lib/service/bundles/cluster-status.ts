import { covers } from '../../auth/policy.ts';
import { seesNamespace } from '../../auth/scope.ts';
import type { Revision } from '../../bundles/bundles.ts';
import { possibleIds, readRevisionIndex, RevisionIndex, type IndexEntry } from '../../bundles/contents.ts';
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
import { isCurrent, isIngestBehind, type RecordingHealth } from '../../history/read/health.ts';
import { listInventory } from '../../inventory/inventory.ts';
import type { Placement } from '../../inventory/placements.ts';
import { desiredHashOf, readRecords, type ObjectRecord } from '../../inventory/records.ts';
import { apiVersionOf } from '../../kube/resource.ts';
import { identityOf, kindId } from '../../manifests/manifests.ts';
import { isTransient } from '../../store/errors.ts';
import type { Services } from '../../store/services.ts';

/**
 * One bundle in one cluster. The placement is read before the objects' records. In the other order, it could say that a
 * check has finished while the records are still those from before the check.
 */
export interface LoadedPlacement {
  cluster: string;
  revision: Revision;
  active: boolean;
  placement: Placement | undefined;
  pause: Pause | undefined;
  /** The time of the check that the caller is waiting for. */
  askedAt: number;
}

export function isAtRest({ revision, placement, pause, askedAt }: LoadedPlacement): boolean {
  if (pause !== undefined) return true;
  if (placement === undefined || (placement.answered ?? 0) < askedAt) return false;
  return placement.problem !== undefined || (placement.finished ?? 0) >= revision.number;
}

/** Damaged data gives the state `Unknown` and no error, so that one bundle cannot hide the status of the others. */
export async function clusterStatus(
  services: Services,
  token: Token,
  loaded: LoadedPlacement,
  health: RecordingHealth,
): Promise<ClusterStatus> {
  const { cluster, revision, placement, pause } = loaded;
  const progress = {
    cluster,
    revision: revision.number,
    checkedAt: placement?.checkedAt,
    finished: placement?.finished === revision.number,
    blocked: pause !== undefined || placement?.problem !== undefined,
    atRest: isAtRest(loaded),
  };
  const answered = loaded.askedAt > 0 && progress.atRest && !progress.blocked;
  const pruned = answered && covers(token, revision) ? visiblePruned(token, placement?.pruned) : undefined;
  try {
    return { ...progress, ...(await objectsOf(services, token, loaded, health)), pruned };
  } catch (error) {
    if (isTransient(error)) throw error;
    const reason = `its stored state cannot be read: ${messageOf(error)}`;
    return { ...progress, state: 'Unknown', reason, counts: {}, objects: [], dropped: [] };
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
  health: RecordingHealth,
): Promise<Pick<ClusterStatus, 'state' | 'reason' | 'counts' | 'objects' | 'dropped'>> {
  const { cluster, revision, active, placement, pause } = loaded;
  const [index, inventory] = await Promise.all([
    active ? readRevisionIndex(services, revision) : new RevisionIndex([]),
    listInventory(services.table, cluster, revision.bundle),
  ]);
  const records = await readRecords(services.table, cluster, inventory);
  const finished = placement?.finished === revision.number;
  const unknownReason = await whyUnknown(services, loaded, health);
  const recordingOf = recordingCaveats(health, services.now());

  const objects = index.entries
    .map((entry): ObjectStatus => {
      const record = possibleIds(entry).flatMap((id) => records.get(id)?.value ?? [])[0];
      const stored = objectStatus(revision, entry, record, finished);
      if (unknownReason !== undefined) return { ...stored, state: 'Unknown', lastKnown: stored.state };
      const status = stored.state === 'InSync' ? { ...stored, ...recordingOf(entry) } : stored;
      const isPaused = pause !== undefined && !WORSE_THAN_A_PAUSE.includes(status.state);
      return isPaused ? { ...status, state: 'Paused', lastKnown: status.state } : status;
    })
    .filter(({ namespace }) => seesNamespace(token, namespace));
  const dropped = [...records]
    .filter(
      ([id, { value }]) => value.bundle === revision.bundle && !index.find(id) && seesNamespace(token, value.namespace),
    )
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([, { value }]) => droppedObject(token, value, finished));

  const counts: ClusterStatus['counts'] = {};
  for (const { state } of objects) counts[state] = (counts[state] ?? 0) + 1;
  const states: SyncState[] = objects.map(({ state }) => state);
  if (unknownReason !== undefined) states.push('Unknown');
  if (pause !== undefined) states.push('Paused');
  if (!finished) states.push('Pending');
  if (dropped.some(({ failed }) => failed)) states.push('Failed');
  const reasons = [unknownReason, ...(pause === undefined ? [] : [describePause(pause), describeDrift(objects)])];
  const due = finished ? undefined : `a check of revision ${revision.number} is due`;
  return { state: worstOf(states), reason: reasons.filter(Boolean).join('; ') || due, counts, objects, dropped };
}

/** An object in one of these states keeps it while the bundle is paused. */
const WORSE_THAN_A_PAUSE: readonly SyncState[] = ['Contested', 'Failed', 'Unknown'];

/** Says how many drifted objects are waiting for the pause to end. */
function describeDrift(objects: readonly ObjectStatus[]): string | undefined {
  const count = objects.filter(({ lastKnown }) => lastKnown === 'Drifted').length;
  return count === 0 ? undefined : `${plural(count, 'object')} ${count === 1 ? 'differs' : 'differ'}`;
}

/** Returns the reason, if there is one, why no object's stored status can be trusted in this cluster. */
async function whyUnknown(
  services: Services,
  { cluster, placement, revision }: LoadedPlacement,
  health: RecordingHealth,
): Promise<string | undefined> {
  const now = services.now();
  if (placement?.problem !== undefined) return placement.problem;
  if (health.heardAt === undefined) return 'no forwarder has reported yet';
  if (!health.alive) {
    const age = formatDuration(now - health.heardAt);
    return (await isIngestBehind(services, cluster))
      ? `the ingest worker is behind: the last heartbeat that it has stored is ${age} old`
      : `the forwarder has been silent for ${age}`;
  }
  // A placement stored in format 1 may lack `checkedAt`. If its check finished, that was after the revision was made.
  const checkedAt = placement?.checkedAt ?? (placement?.finished === undefined ? now : revision.createdAt);
  // The limit allows for three missed checks, and some slack for a slow one.
  const limit = 3 * services.syncEveryMs + 15 * SECOND;
  if (checkedAt - now > limit) return 'the last check was made by a clock that was ahead';
  if (now - checkedAt <= limit) return undefined;
  return `no check has ended for ${formatDuration(now - checkedAt)}: the reconcile worker is stalled or behind`;
}

function objectStatus(
  revision: Revision,
  entry: IndexEntry,
  record: ObjectRecord | undefined,
  finished: boolean,
): ObjectStatus {
  const identity = identityOf({ ...entry, namespace: (record ?? entry).namespace });
  if (record !== undefined && record.bundle !== revision.bundle && finished) {
    return { ...identity, state: 'Failed', reason: `it belongs to the bundle ${record.bundle}: drop it there first` };
  }
  if (record?.bundle !== revision.bundle) return { ...identity, state: 'Pending' };
  const isUpToDate = record.desiredHash === desiredHashOf(entry, revision.options);
  return { ...identity, ...(isUpToDate ? record.status : { state: 'Pending' }), lastRepair: record.lastRepair };
}

/**
 * `InSync` is only current if the object's kind is being recorded. The function that this returns adds a caveat for a
 * kind that is never recorded, and gives `Unknown` for one whose stream has fallen behind.
 */
function recordingCaveats({ streams }: RecordingHealth, now: number): (entry: IndexEntry) => Partial<ObjectStatus> {
  const byKind = new Map(
    streams.map((one) => [kindId({ apiVersion: apiVersionOf(one.apiResource), kind: one.apiResource.kind }), one]),
  );
  return (entry) => {
    const stream = byKind.get(kindId(entry));
    if (stream !== undefined && isCurrent(stream, now)) return {};
    if (stream === undefined) return { reason: 'as of the last periodic check: its kind is not recorded' };
    const reason = `${stream.id.resource} is not being recorded: ${stream.problem ?? 'it has not been heard of lately'}`;
    return { state: 'Unknown', lastKnown: 'InSync', reason };
  };
}

/** Until the current revision's check has finished, the stored status may come from a revision with other flags. */
function droppedObject(token: Token, record: ObjectRecord, finished: boolean): DroppedObject {
  const status: SyncStatus = finished && record.desiredHash === undefined ? record.status : { state: 'Pending' };
  const { state, reason = 'a check is due', waitsFor } = status;
  const namesHidden = waitsFor !== undefined && !seesNamespace(token, waitsFor.namespace);
  return {
    ...identityOf(record),
    failed: state === 'Failed',
    reason: namesHidden ? 'pruning goes on once the whole revision has been written' : reason,
  };
}
