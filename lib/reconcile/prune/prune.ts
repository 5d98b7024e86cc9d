// Pruning deletes objects that a bundle has dropped. A check does it last, and not during a pause. An object is deleted
// only if it passes all four of these, in order:
//
//   1. dropped.ts     The revisions allow it: `--prune` and any `--allow-delete` are given, the bundle still targets the
//                     cluster and does not only observe, the author's token may touch the namespace, no bundle names
//                     the object or anything in it, it is no hook, and no earlier hold stands.
//   2. unwritten.ts   Every object of the current revision is in place.
//   3. safeguards.ts  The live object is the one that Tidemark wrote, and has no keep mark, pause or other tool.
//   4. plan.ts        No dropped workload that stays uses it, and its cascade (cascade.ts) takes nothing protected.
//
// This file carries those decisions out, in the order of waves.ts. preview.ts shows them in a diff. `--max-prune` is
// checked earlier, before the revision is stored (count.ts).
import pMap from 'p-map';
import { sendPatiently } from '../../apply/requests.ts';
import { StatusError } from '../../common/errors.ts';
import { MINUTE, SECOND } from '../../common/time.ts';
import { backoff } from '../../common/wait.ts';
import type { SyncStatus } from '../../contract/status.ts';
import { addToInventory, removeFromInventory } from '../../inventory/inventory.ts';
import { placementKey, type Placement } from '../../inventory/placements.ts';
import { deleteRecord, readRecords, writeRecord, type ObjectRecord } from '../../inventory/records.ts';
import { printJson, textIn } from '../../kube/json.ts';
import { describeObject, identityOf, objectId, type Identity } from '../../manifests/manifests.ts';
import { changeDoc, type Doc } from '../../store/documents.ts';
import { queueBundles } from '../../work/reconcile.ts';
import type { Cancellation } from '../cancellation.ts';
import { isObjectFailure, type ReconcileContext, type WritingContext } from '../context.ts';
import { CONCURRENCY } from '../order.ts';
import { readActiveBundles, type ActiveBundle } from '../bundle-owners.ts';
import { failure } from '../status.ts';
import { pruneActionOf, type KeepAction } from './dropped.ts';
import { isKnownGone, recordedVersion, errorOf } from './lookup.ts';
import { PrunePlan, type DeleteAction } from './plan.ts';
import { firstUnwritten } from './unwritten.ts';
import { failedAbove, inPruneOrder } from './waves.ts';

type StoredRecord = Doc<ObjectRecord>;

/** If an object changes just before its deletion, it is inspected again, up to this many times in all. */
const MOST_TRIES = 4;
const FIRST_WAIT = 30 * SECOND;
const LONGEST_WAIT = 15 * MINUTE;

export interface PruneResult {
  /** How many of the dropped objects still belong to the bundle. */
  remaining: number;
  deleted: Identity[];
}

/** What one round of pruning knows, and has done. */
interface PruneRound {
  owners: readonly ActiveBundle[];
  plan: PrunePlan;
  cancellation: Cancellation;
  unwritten: () => Promise<Identity | undefined>;
  deleted: Identity[];
  /** The objects of earlier groups that could not be deleted. */
  failed: ObjectRecord[];
}

/** Deletes, keeps, transfers or forgets each object of the inventory that the revision does not name. */
export async function pruneDropped(
  context: WritingContext,
  ids: readonly string[],
  cancellation: Cancellation,
): Promise<PruneResult> {
  if (ids.length === 0) return { remaining: 0, deleted: [] };
  const { services, cluster, bundle } = context;
  const [records, owners] = await Promise.all([
    readRecords(services.table, cluster.name, ids),
    readActiveBundles(context),
  ]);
  const owned = [...records.values()].filter(({ value }) => value.bundle === bundle);
  const dropped = owned.map(({ value }) => value);
  let unwritten: Promise<Identity | undefined> | undefined;
  const round: PruneRound = {
    owners,
    cancellation,
    plan: new PrunePlan(context, dropped, owners),
    unwritten: () => (unwritten ??= firstUnwritten(context, context.index.entries)),
    deleted: [],
    failed: [],
  };
  const remaining = new Set(owned.map(({ key }) => key.sk));
  for (const group of inPruneOrder(owned, ({ value }) => value)) {
    round.failed = dropped.filter((record) => round.plan.failed.has(objectId(record)));
    await pMap(
      group,
      async (seen) => {
        if ((await cancellation.allowsNext()) && (await disposeOf(context, seen, round))) remaining.delete(seen.key.sk);
      },
      { concurrency: CONCURRENCY },
    );
  }
  await removeFromInventory(
    services.table,
    cluster.name,
    bundle,
    ids.filter((id) => !remaining.has(id)),
  );
  return { remaining: remaining.size, deleted: round.deleted };
}

/** Returns true if the object's record no longer belongs to this bundle. So do the functions that it calls. */
async function disposeOf(context: WritingContext, seen: StoredRecord, round: PruneRound): Promise<boolean> {
  const action = pruneActionOf(context, seen.value, round.owners);
  if (action.kind === 'transfer') return transfer(context, seen, action.to);
  if (action.kind === 'release') return deleteRecord(context.services.table, context.cluster.name, seen);
  if (action.kind === 'keep') return keep(context, seen, action);
  if (await isStillKept(context, seen.value)) return false;
  const failed = failedAbove(seen.value, round.failed);
  if (failed !== undefined) {
    const reason = `pruning goes on once ${describeObject(failed)}, of a higher wave, has been deleted`;
    return keep(context, seen, { reason, waitsFor: identityOf(failed) });
  }
  const unwritten = await round.unwritten();
  if (unwritten === undefined) return deleteIfAllowed(context, seen, round);
  const reason = `pruning goes on once ${describeObject(unwritten)} has been written`;
  return keep(context, seen, { reason, waitsFor: identityOf(unwritten) });
}

/**
 * Inspecting a kept object again would cost a request at every sync. It is skipped while neither the object nor the
 * revision has changed.
 */
async function isStillKept(context: WritingContext, record: ObjectRecord): Promise<boolean> {
  const { keptAt } = record.status;
  if (context.asked || record.desiredHash !== undefined || keptAt?.revision !== context.revision) return false;
  return (await recordedVersion(context, record)) === keptAt.version;
}

async function keep(
  context: WritingContext,
  seen: StoredRecord,
  { reason, held, keepMark, version, waitsFor }: Omit<KeepAction, 'kind'>,
): Promise<boolean> {
  if (await isKnownGone(context, seen.value)) return deleteRecord(context.services.table, context.cluster.name, seen);
  const marked = keepMark === undefined ? seen : { ...seen, value: { ...seen.value, keepMark } };
  const keptAt = version === undefined ? undefined : { revision: context.revision, version };
  await saveStatus(context, marked, { state: 'InSync', reason, held, keptAt, waitsFor });
  return false;
}

/** This clears the desired hash, so that an object which is added again shows as Pending, and not with this status. */
async function saveStatus(
  { services, cluster }: ReconcileContext,
  seen: StoredRecord,
  status: SyncStatus,
): Promise<StoredRecord | undefined> {
  if (seen.value.desiredHash === undefined && JSON.stringify(seen.value.status) === JSON.stringify(status)) return seen;
  return writeRecord(services.table, cluster.name, { ...seen.value, desiredHash: undefined, status }, seen);
}

async function transfer({ services, cluster }: ReconcileContext, seen: StoredRecord, bundle: string): Promise<boolean> {
  const { table } = services;
  await changeDoc<Placement>(table, placementKey(cluster.name, bundle), (placement) => placement ?? { bundle });
  await addToInventory(table, cluster.name, bundle, [seen.key.sk]);
  const record: ObjectRecord = {
    ...seen.value,
    bundle,
    createdBy: undefined,
    desiredHash: undefined,
    status: { state: 'Pending' },
  };
  const written = await writeRecord(table, cluster.name, record, seen);
  if (written !== undefined)
    await queueBundles(services, [{ cluster: cluster.name, bundle }], `handed ${written.serial}`);
  return written !== undefined;
}

async function deleteIfAllowed(context: WritingContext, seen: StoredRecord, round: PruneRound): Promise<boolean> {
  const { services, cluster, bundle } = context;
  const fields = { cluster: cluster.name, bundle, object: describeObject(seen.value) };
  const { retryAt = 0, failures = 0 } = seen.value.desiredHash === undefined ? seen.value.status : {};
  if (!context.retry && retryAt > services.now() && retryAt < services.now() + LONGEST_WAIT) {
    round.plan.failed.add(seen.key.sk);
    services.log.metric('FailedObjects', 1, 'Count');
    return false;
  }
  let latest = seen;
  try {
    for (let tries = 1; ; tries++) {
      const decision = await round.plan.decide(seen.value);
      if (decision.kind === 'keep') return await keep(context, latest, decision);
      if (decision.kind !== 'delete') break;
      // Deciding can take seconds, in which a pause or a revision may have come.
      if (!(await round.cancellation.isCurrent())) return false;
      // Writing the record fails if another bundle has taken the object. The revisions are read again after that write,
      // so a revision that names the object and was made meanwhile is seen.
      const claimed = await claim(context, latest);
      if (claimed === undefined) return false;
      latest = claimed;
      const owners = await readActiveBundles(context);
      if (owners.some((other) => other.bundle === bundle && other.index.find(seen.key.sk))) return false;
      if (pruneActionOf(context, claimed.value, owners).kind !== 'delete') {
        return await disposeOf(context, claimed, { ...round, owners });
      }
      // An object whose status changes all the time must still go, so the last try asks only for the same uid.
      if (await deleteObject(context, claimed.value, decision, tries < MOST_TRIES)) {
        round.deleted.push(identityOf(claimed.value));
        services.log.info('pruned', { ...fields, outcome: 'deleted' });
        break;
      }
      if (tries === MOST_TRIES) throw new StatusError(`it changed ${MOST_TRIES} times while Tidemark was deleting it`);
    }
  } catch (error) {
    if (!isObjectFailure(error)) throw error;
    round.plan.failed.add(seen.key.sk);
    services.log.warn('not pruned', { ...fields, outcome: 'Failed', reason: error.message });
    services.log.metric('FailedObjects', 1, 'Count');
    // A try can list a whole namespace or cluster. So only the first retry is at the next sync, and later ones back
    // off.
    const wait = failures === 0 ? 0 : Math.round(backoff(failures - 1, FIRST_WAIT, LONGEST_WAIT));
    const status = failure(`it could not be deleted: ${error.message}`, services.now() + wait);
    await saveStatus(context, latest, { ...status, failures: failures + 1 });
    return false;
  }
  return deleteRecord(services.table, cluster.name, latest);
}

async function claim({ services, cluster }: ReconcileContext, seen: StoredRecord): Promise<StoredRecord | undefined> {
  const status: SyncStatus = { state: 'Pending', reason: 'it is being deleted' };
  return writeRecord(services.table, cluster.name, { ...seen.value, desiredHash: undefined, status }, seen);
}

/**
 * Returns false if the object must be inspected again: it is gone or replaced, its apiVersion is no longer served, or
 * it has changed and may now have a keep mark.
 */
async function deleteObject(
  { cluster, client }: ReconcileContext,
  object: Identity,
  { path, uid, object: live }: DeleteAction,
  onlyIfUnchanged: boolean,
): Promise<boolean> {
  const resourceVersion = onlyIfUnchanged ? textIn(live, 'metadata', 'resourceVersion') : undefined;
  const body = printJson({ preconditions: { uid, resourceVersion }, propagationPolicy: 'Background' });
  const reply = await sendPatiently(client, { method: 'DELETE', path, body });
  if (reply.status >= 300 && reply.status !== 404 && reply.status !== 409) throw errorOf(cluster, object, reply);
  return reply.status < 300;
}
