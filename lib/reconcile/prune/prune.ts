import pMap from 'p-map';
import { sendPatiently } from '../../apply/requests.ts';
import { StatusError } from '../../common/errors.ts';
import { MINUTE, SECOND } from '../../common/time.ts';
import { backoff } from '../../common/wait.ts';
import type { SyncStatus } from '../../contract/status.ts';
import { deleteRecord, writeRecord } from '../../inventory/last-applied.ts';
import { placementKey, type Placement } from '../../inventory/placements.ts';
import { addToInventory, readRecords, removeFromInventory, type ObjectRecord } from '../../inventory/records.ts';
import { printJson, textIn } from '../../kube/json.ts';
import { describeObject, identityOf, type Identity } from '../../manifests/manifests.ts';
import { changeDoc, type Doc } from '../../store/documents.ts';
import { queueBundles } from '../../work/reconcile.ts';
import type { Gate } from '../cancellation.ts';
import { CONCURRENCY, inWaves } from '../order.ts';
import { readOtherOwners, type OtherOwner } from '../ownership.ts';
import { isObjectFailure, type ReconcileContext, type WritingContext } from '../context.ts';
import { failure } from '../status.ts';
import { pruneActionOf, type Keep } from './dropped.ts';
import { isKnownGone, recordedVersion, refusalOf } from './lookup.ts';
import { PrunePlan, type Deletion } from './plan.ts';
import { firstUnwritten } from './unwritten.ts';

type Seen = Doc<ObjectRecord>;

/** How often an object is looked at again because it changed just before its deletion. */
const MOST_TRIES = 4;
const FIRST_WAIT = 30 * SECOND;
const LONGEST_WAIT = 15 * MINUTE;

export interface Cleared {
  /** How many of the members are still the bundle's. */
  remaining: number;
  deleted: Identity[];
}

/** What one round of pruning knows, and has done. */
interface Round {
  claimants: readonly OtherOwner[];
  plan: PrunePlan;
  gate: Gate;
  unwritten: () => Promise<Identity | undefined>;
  deleted: Identity[];
}

/** Deals with the members that the revision does not name. */
export async function pruneDropped(pass: WritingContext, ids: readonly string[], gate: Gate): Promise<Cleared> {
  if (ids.length === 0) return { remaining: 0, deleted: [] };
  const { services, cluster, bundle } = pass;
  const [records, claimants] = await Promise.all([
    readRecords(services.table, cluster.name, ids),
    readOtherOwners(pass),
  ]);
  const owned = [...records.values()].filter(({ value }) => value.bundle === bundle);
  const dropped = owned.map(({ value }) => value);
  let unwritten: Promise<Identity | undefined> | undefined;
  const round: Round = {
    claimants,
    gate,
    plan: new PrunePlan(pass, dropped, claimants),
    unwritten: () => (unwritten ??= firstUnwritten(pass, pass.index.entries)),
    deleted: [],
  };
  const remaining = new Set(owned.map(({ key }) => key.sk));
  for (const wave of inWaves(owned, ({ value }) => value).reverse()) {
    await pMap(
      wave,
      async (seen) => {
        if ((await gate.admits()) && (await clear(pass, seen, round))) remaining.delete(seen.key.sk);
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

/** Whether the record has stopped being this bundle's. */
async function clear(pass: WritingContext, seen: Seen, round: Round): Promise<boolean> {
  const fate = pruneActionOf(pass, seen.value, round.claimants);
  if (fate.kind === 'hand-over') return handOver(pass, seen, fate.to);
  if (fate.kind === 'release') return deleteRecord(pass.services.table, pass.cluster.name, seen);
  if (fate.kind === 'keep') return keep(pass, seen, fate);
  if (await isStillKept(pass, seen.value)) return false;
  const unwritten = await round.unwritten();
  if (unwritten === undefined) return prune(pass, seen, round);
  const reason = `pruning goes on once ${describeObject(unwritten)} has been written`;
  return keep(pass, seen, { reason, waitsFor: identityOf(unwritten) });
}

/** Looking at a kept object again would cost a request at every sync, and nothing that decided has changed. */
async function isStillKept(pass: WritingContext, record: ObjectRecord): Promise<boolean> {
  const { keptAt } = record.verdict;
  if (pass.asked || record.spec !== undefined || keptAt?.revision !== pass.revision) return false;
  return (await recordedVersion(pass, record)) === keptAt.version;
}

async function keep(
  pass: WritingContext,
  seen: Seen,
  { reason, held, keepMark, version, waitsFor }: Omit<Keep, 'kind'>,
): Promise<boolean> {
  if (await isKnownGone(pass, seen.value)) return deleteRecord(pass.services.table, pass.cluster.name, seen);
  const marked = keepMark === undefined ? seen : { ...seen, value: { ...seen.value, keepMark } };
  const keptAt = version === undefined ? undefined : { revision: pass.revision, version };
  await note(pass, marked, { state: 'InSync', reason, held, keptAt, waitsFor });
  return false;
}

/** Clears `spec`, so that an object which is added again shows as Pending, and not with this verdict. */
async function note(
  { services, cluster }: ReconcileContext,
  seen: Seen,
  verdict: SyncStatus,
): Promise<Seen | undefined> {
  if (seen.value.spec === undefined && JSON.stringify(seen.value.verdict) === JSON.stringify(verdict)) return seen;
  return writeRecord(services.table, cluster.name, { ...seen.value, spec: undefined, verdict }, seen);
}

async function handOver({ services, cluster }: ReconcileContext, seen: Seen, bundle: string): Promise<boolean> {
  const { table } = services;
  await changeDoc<Placement>(table, placementKey(cluster.name, bundle), (placement) => placement ?? { bundle });
  await addToInventory(table, cluster.name, bundle, [seen.key.sk]);
  const record: ObjectRecord = { ...seen.value, bundle, spec: undefined, verdict: { state: 'Pending' } };
  const written = await writeRecord(table, cluster.name, record, seen);
  if (written !== undefined)
    await queueBundles(services, [{ cluster: cluster.name, bundle }], `handed ${written.serial}`);
  return written !== undefined;
}

async function prune(pass: WritingContext, seen: Seen, round: Round): Promise<boolean> {
  const { services, cluster, bundle } = pass;
  const fields = { cluster: cluster.name, bundle, object: describeObject(seen.value) };
  const { retryAt = 0, failures = 0 } = seen.value.spec === undefined ? seen.value.verdict : {};
  if (!pass.retry && retryAt > services.now() && retryAt < services.now() + LONGEST_WAIT) {
    round.plan.failed.add(seen.key.sk);
    services.log.metric('FailedObjects', 1, 'Count');
    return false;
  }
  let latest = seen;
  try {
    for (let tries = 1; ; tries++) {
      const decision = await round.plan.decide(seen.value);
      if (decision.kind === 'keep') return await keep(pass, latest, decision);
      if (decision.kind !== 'delete') break;
      // Deciding can take seconds, in which a pause or a revision may have come.
      if (!(await round.gate.isCurrent())) return false;
      // The claim fails if another bundle took the record. Revisions are read after it, so one made meanwhile counts.
      const claimed = await claim(pass, latest);
      if (claimed === undefined) return false;
      latest = claimed;
      const claimants = await readOtherOwners(pass);
      if (claimants.some((other) => other.bundle === bundle && other.index.find(seen.key.sk))) return false;
      if (pruneActionOf(pass, claimed.value, claimants).kind !== 'delete') {
        return await clear(pass, claimed, { ...round, claimants });
      }
      // An object whose status changes all the time must still go, so the last try asks only for the same uid.
      if (await deleteObject(pass, claimed.value, decision, tries < MOST_TRIES)) {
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
    // Each try lists a whole namespace or cluster. The second is at the next sync, and later ones wait.
    const wait = failures === 0 ? 0 : Math.round(backoff(failures - 1, FIRST_WAIT, LONGEST_WAIT));
    const verdict = failure(`it could not be deleted: ${error.message}`, services.now() + wait);
    await note(pass, latest, { ...verdict, failures: failures + 1 });
    return false;
  }
  return deleteRecord(services.table, cluster.name, latest);
}

async function claim({ services, cluster }: ReconcileContext, seen: Seen): Promise<Seen | undefined> {
  const verdict: SyncStatus = { state: 'Pending', reason: 'it is being deleted' };
  return writeRecord(services.table, cluster.name, { ...seen.value, spec: undefined, verdict }, seen);
}

/** False if it needs another look: it went or was replaced, its version went, or it changed and may now be marked. */
async function deleteObject(
  { client }: ReconcileContext,
  object: Identity,
  { path, uid, object: live }: Deletion,
  onlyIfUnchanged: boolean,
): Promise<boolean> {
  const resourceVersion = onlyIfUnchanged ? textIn(live, 'metadata', 'resourceVersion') : undefined;
  const body = printJson({ preconditions: { uid, resourceVersion }, propagationPolicy: 'Background' });
  const reply = await sendPatiently(client, { method: 'DELETE', path, body });
  if (reply.status >= 300 && reply.status !== 404 && reply.status !== 409) throw refusalOf(object, reply);
  return reply.status < 300;
}
