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
import { isCurrent, type RecordingHealth } from '../../history/read/health.ts';
import { listInventory } from '../../inventory/inventory.ts';
import type { Placement } from '../../inventory/placements.ts';
import { desiredHashOf, readRecords, type ObjectRecord } from '../../inventory/records.ts';
import { apiVersionOf } from '../../kube/resource.ts';
import { identityOf, kindId } from '../../manifests/manifests.ts';
import { isTransient } from '../../store/errors.ts';
import type { Services } from '../../store/services.ts';

/** One bundle in one cluster. The placement is read before the records, so that `finished` is never ahead of them. */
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

/** One bundle's damaged data must not hide the status of the others. */
export async function clusterStatus(
  services: Services,
  token: Token,
  standing: LoadedPlacement,
  health: RecordingHealth,
): Promise<ClusterStatus> {
  const { cluster, revision, placement, pause } = standing;
  const progress = {
    cluster,
    revision: revision.number,
    checkedAt: placement?.checkedAt,
    finished: placement?.finished === revision.number,
    blocked: pause !== undefined || placement?.problem !== undefined,
    atRest: isAtRest(standing),
  };
  const answered = standing.askedAt > 0 && progress.atRest && !progress.blocked;
  const pruned = answered && covers(token, revision) ? visiblePruned(token, placement?.pruned) : undefined;
  try {
    return { ...progress, ...(await objectsOf(services, token, standing, health)), pruned };
  } catch (error) {
    if (isTransient(error)) throw error;
    const reason = `its stored state cannot be read: ${messageOf(error)}`;
    return { ...progress, state: 'Unknown', reason, counts: {}, objects: [], dropped: [] };
  }
}

/** What a revision drops can lie outside the namespaces that it names. */
function visiblePruned(token: Token, pruned: Pruned | undefined): Pruned | undefined {
  const first = pruned?.first.filter(({ namespace }) => seesNamespace(token, namespace)) ?? [];
  return first.length === (pruned?.first.length ?? 0) ? pruned : { count: first.length, first };
}

async function objectsOf(
  services: Services,
  token: Token,
  standing: LoadedPlacement,
  health: RecordingHealth,
): Promise<Pick<ClusterStatus, 'state' | 'reason' | 'counts' | 'objects' | 'dropped'>> {
  const { cluster, revision, active, placement, pause } = standing;
  const [index, members] = await Promise.all([
    active ? readRevisionIndex(services, revision) : new RevisionIndex([]),
    listInventory(services.table, cluster, revision.bundle),
  ]);
  const records = await readRecords(services.table, cluster, members);
  const finished = placement?.finished === revision.number;
  const blind = whyUnknown(services, standing, health);
  const watchOf = watches(health, services.now());

  const objects = index.entries
    .map((entry): ObjectStatus => {
      const record = possibleIds(entry).flatMap((id) => records.get(id)?.value ?? [])[0];
      const stored = objectStatus(revision, entry, record, finished);
      if (blind !== undefined) return { ...stored, state: 'Unknown', lastKnown: stored.state };
      const status = stored.state === 'InSync' ? { ...stored, ...watchOf(entry) } : stored;
      const isHeld = pause !== undefined && !WORSE_THAN_A_PAUSE.includes(status.state);
      return isHeld ? { ...status, state: 'Paused', lastKnown: status.state } : status;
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
  if (blind !== undefined) states.push('Unknown');
  if (pause !== undefined) states.push('Paused');
  if (!finished) states.push('Pending');
  if (dropped.some(({ failed }) => failed)) states.push('Failed');
  const reasons = [blind, ...(pause === undefined ? [] : [describePause(pause), describeHeld(objects)])];
  const due = finished ? undefined : `a check of revision ${revision.number} is due`;
  return { state: worstOf(states), reason: reasons.filter(Boolean).join('; ') || due, counts, objects, dropped };
}

/** A pause does not hide these. */
const WORSE_THAN_A_PAUSE: readonly SyncState[] = ['Contested', 'Failed', 'Unknown'];

/** What a pause is holding back. */
function describeHeld(objects: readonly ObjectStatus[]): string | undefined {
  const count = objects.filter(({ lastKnown }) => lastKnown === 'Drifted').length;
  return count === 0 ? undefined : `${plural(count, 'object')} ${count === 1 ? 'differs' : 'differ'}`;
}

/** Why nothing can be said of any object, whatever its record says. */
function whyUnknown(
  services: Services,
  { placement, revision }: LoadedPlacement,
  health: RecordingHealth,
): string | undefined {
  const now = services.now();
  if (placement?.problem !== undefined) return placement.problem;
  if (health.heardAt === undefined) return 'no forwarder has reported yet';
  if (!health.alive) return `the forwarder has been silent for ${formatDuration(now - health.heardAt)}`;
  // Format 1 may have no `checkedAt`. A check that finished cannot be older than the revision.
  const checkedAt = placement?.checkedAt ?? (placement?.finished === undefined ? now : revision.createdAt);
  // Three missed checks, and some slack for one that is slow.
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
  const isAbout = record.desiredHash === desiredHashOf(entry, revision.options);
  return { ...identity, ...(isAbout ? record.status : { state: 'Pending' }), lastRepair: record.lastRepair };
}

/** How far an object's being in sync can be trusted, by what is recorded of its kind. */
function watches({ streams }: RecordingHealth, now: number): (entry: IndexEntry) => Partial<ObjectStatus> {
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

/** Until a check has finished, the verdict may be that of a revision with other flags. */
function droppedObject(token: Token, record: ObjectRecord, finished: boolean): DroppedObject {
  const verdict: SyncStatus = finished && record.desiredHash === undefined ? record.status : { state: 'Pending' };
  const { state, reason = 'a check is due', waitsFor } = verdict;
  const namesHidden = waitsFor !== undefined && !seesNamespace(token, waitsFor.namespace);
  return {
    ...identityOf(record),
    failed: state === 'Failed',
    reason: namesHidden ? 'pruning goes on once the whole revision has been written' : reason,
  };
}
