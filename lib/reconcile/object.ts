// One object of a bundle: decides whether this bundle may touch it, has lib/apply do the work, and records the result.
import { applyObject } from '../apply/apply.ts';
import { describeDrift } from '../apply/compare.ts';
import type { Outcome } from '../apply/types.ts';
import { BEING_WRITTEN, type SyncState, type SyncStatus, type WriteRecord } from '../contract/status.ts';
import { desiredHashOf, type ObjectRecord } from '../inventory/records.ts';
import { noteWrite } from '../inventory/writes.ts';
import { textIn } from '../kube/json.ts';
import type { Version } from '../kube/version.ts';
import { CRD, describeObject, kindId } from '../manifests/manifests.ts';
import { noticeRepair } from '../notices/repairs.ts';
import type { Doc } from '../store/documents.ts';
import { queueChecks } from '../work/reconcile.ts';
import { applyInputFor, withoutSecretsInErrors } from './apply-input.ts';
import type { Cancellation } from './cancellation.ts';
import { isObjectFailure, type ReconcileContext, type WritingContext } from './context.ts';
import { runsToAnEnd } from './hooks/runs.ts';
import type { LocatedObject, ServedObject } from './locate.ts';
import { isOwnedElsewhere } from './bundle-owners.ts';
import { lookUp } from './prune/lookup.ts';
import { wasWrittenByUs } from './prune/safeguards.ts';
import { RecordWriter, Superseded } from './record-writer.ts';
import type { RecordedCopy } from './recorded.ts';
import { failure, isWritten, namingTool, repairOf, statusOf, type WrittenOutcome } from './status.ts';

/** What a worker has read about an object before it reconciles it. */
export interface Observed {
  record: Doc<ObjectRecord> | undefined;
  copy: RecordedCopy;
  /** For a repair, the resourceVersion of the change that started it. */
  changedAt?: Version | undefined;
}

/** During a pause, an object in any other state keeps that state, so that status goes on saying what had failed. */
const COMPARED_WHILE_PAUSED: readonly SyncState[] = ['InSync', 'Drifted', 'Unknown'];

/**
 * Brings one object to its manifest, or during a pause only compares it, and stores its status. A failure that concerns
 * this object alone becomes its status too, and is not thrown.
 *
 * Returns `superseded` if another worker or a newer revision came first, and undefined if this bundle may do nothing
 * with the object.
 */
export async function reconcileObject(
  context: WritingContext,
  object: LocatedObject,
  observed: Observed,
  cancellation: Cancellation,
): Promise<SyncStatus | 'superseded' | undefined> {
  const desiredHash = desiredHashOf(object.entry, context.desired.options);
  const before = observed.record?.value;
  if (context.paused || context.onlyRepairs) {
    if (before?.bundle !== context.bundle || before.desiredHash !== desiredHash) return undefined;
    if (context.paused && !COMPARED_WHILE_PAUSED.includes(before.status.state)) return before.status;
    // Another worker may be writing the new revision to it.
    if (!context.paused && before.intent && !context.halted) return undefined;
  }
  if (context.halted && !hasBeenApplied(before, desiredHash)) return undefined;
  if (await isOwnedElsewhere(context, before)) return undefined;

  const writer = new RecordWriter(context, object, observed.record, isRecordNewerThanCopy(observed));
  const saveFailure = async (reason: string): Promise<SyncStatus> => {
    const status: SyncStatus = { ...failure(reason), ...(context.paused && { state: 'Unknown' }) };
    await writer.save({ desiredHash, status });
    return status;
  };
  try {
    let status: SyncStatus;
    try {
      if (object.resource === undefined) status = await saveFailure(object.problem);
      else if (ranAsUndoneHook(context, before)) await writer.save({ desiredHash, status: (status = NOT_RUN_AGAIN) });
      else if (context.paused) status = await compareAndSave(context, object, observed, writer);
      else status = await applyAndSave(context, object, observed, writer, cancellation);
    } catch (error) {
      if (error instanceof Superseded || !isObjectFailure(error)) throw error;
      status = await saveFailure(error.message);
    }
    logNewTrouble(context, object, status, before?.status);
    return status;
  } catch (error) {
    if (error instanceof Superseded) return 'superseded';
    throw error;
  }
}

const NOT_RUN_AGAIN: SyncStatus = { state: 'InSync', reason: 'it is a hook, which an automatic rollback does not run' };

/** A revision without `--rollout` has its hooks as ordinary objects. Going back to one must not run an old migration. */
function ranAsUndoneHook({ desired }: ReconcileContext, record: ObjectRecord | undefined): boolean {
  return (
    record?.hookRun !== undefined &&
    runsToAnEnd(record) &&
    record.hookRun.revision > (desired.prunesCreatedAfter ?? Infinity)
  );
}

/** Once a rollout has halted, a write that was refused is not tried again: no gate would watch it go through. */
function hasBeenApplied(record: ObjectRecord | undefined, desiredHash: string): boolean {
  // It is being deleted, perhaps by `--recreate`, and must not stay absent.
  if (record?.desiredHash === desiredHash && record.status.state === 'Pending' && !record.intent) return true;
  if (record?.applied !== undefined) return record.applied.desiredHash === desiredHash;
  return record?.desiredHash === desiredHash && record.uid !== undefined && record.status.state !== 'Failed';
}

/**
 * A change is first stored in history, then queued, and only then does the repair read the record. So if history's copy
 * is the very version that was queued, the record was read after that version was written.
 */
function isRecordNewerThanCopy({ copy: { recorded }, changedAt }: Observed): boolean {
  return recorded.kind === 'found' && textIn(recorded.object, 'metadata', 'resourceVersion') === changedAt;
}

async function applyAndSave(
  context: WritingContext,
  object: ServedObject,
  observed: Observed,
  writer: RecordWriter,
  cancellation: Cancellation,
): Promise<SyncStatus> {
  const { services, cluster, desired } = context;
  const creator = await creatorOf(context, object, observed.record?.value);
  const isNew = observed.copy.recorded.kind !== 'found' && !observed.record?.value.uid;
  const ifCreated = isNew ? (creator ?? context.revision) : creator;
  const { outcome, toStore } = await withoutSecretsInErrors(context, object, async () =>
    applyObject({
      ...(await applyInputFor(context, object, observed.record?.value, observed.copy)),
      client: writer.fence(context.client, cancellation),
      retry: context.retry,
      saveIntent: (intent, verb) => {
        const status = { state: 'Pending', reason: BEING_WRITTEN } as const;
        return writer.save({ status, createdBy: verb === 'create' ? ifCreated : creator }, intent);
      },
    }),
  );

  const status = statusOf(outcome);
  if (outcome.kind === 'failed' && outcome.code === 404) context.kinds.forget(object.entry);
  const drift = outcome.kind === 'paused' ? await driftOf(context, object, observed) : undefined;
  if (drift !== undefined) status.reason = `${status.reason}, and ${drift}`;
  const desiredHash = desiredHashOf(object.entry, desired.options);
  const applied = appliedAfter(outcome, desiredHash, observed, context.revision);
  // A write that got no clear answer keeps its intent, and the creator that was stored with that.
  const created = toStore?.intent ? {} : { createdBy: outcome.kind === 'created' ? ifCreated : creator };
  const changes = { desiredHash, status, applied, ...created };
  if (!isWritten(outcome)) {
    await writer.save(changes, toStore);
    return status;
  }

  const write = writeRecordOf(context, outcome, observed);
  const isRepair = write.cause === 'repair';
  services.log.info(isRepair ? 'repaired' : 'applied', {
    ...logFields(context, object),
    outcome: outcome.kind,
    version: outcome.version,
  });
  const lastRepair = isRepair ? repairOf(outcome, write, observed.copy.recorded) : undefined;
  const where = { cluster: cluster.name, epoch: observed.copy.epoch, bundle: context.bundle, object: object.identity };
  await Promise.all([
    writer.save({ ...changes, ...(lastRepair && { lastRepair }) }, toStore),
    noteWrite(services.table, cluster.name, object.id, write),
    lastRepair && noticeRepair(services, where, lastRepair),
  ]);
  // Deleting a Namespace or a CRD deletes its objects, and those could not be put back while it was gone. They may be
  // in any bundle, so all are checked.
  if (isRepair && write.action === 'create' && ['Namespace', CRD].includes(kindId(object.identity))) {
    await queueChecks(services, cluster, `restored ${object.id}@${outcome.version}`, { retry: true });
  }
  return status;
}

/**
 * `createdBy` is stored with the intent to create, or a crash after the POST would make the object pass for an adopted
 * one, which a rollback leaves behind. After such a crash the live object shows whether it was Tidemark that created it.
 */
async function creatorOf(
  context: WritingContext,
  { identity }: ServedObject,
  record: ObjectRecord | undefined,
): Promise<number | undefined> {
  const createdBy = record?.bundle === context.bundle ? record.createdBy : undefined;
  if (createdBy === undefined || record?.uid !== undefined) return createdBy;
  const live = await lookUp(context, identity);
  return live === undefined || wasWrittenByUs(live.object) ? createdBy : undefined;
}

/** This changes only with a write, a manifest or an epoch, so that an object which stays in sync rewrites no record. */
function appliedAfter(
  outcome: Outcome,
  desiredHash: string,
  { record, copy }: Observed,
  revision: number,
): ObjectRecord['applied'] {
  const { applied, intent } = record?.value ?? {};
  if (outcome.kind === 'finished') return applied && { ...applied, desiredHash };
  if (!isWritten(outcome) && outcome.kind !== 'unchanged') return applied;
  const stillHolds =
    !isWritten(outcome) && !intent && applied?.desiredHash === desiredHash && applied.epoch === copy.epoch;
  const writtenBy = isWritten(outcome) || intent ? revision : undefined;
  return stillHolds ? applied : { desiredHash, epoch: copy.epoch, version: outcome.version, writtenBy };
}

async function compareAndSave(
  context: WritingContext,
  object: ServedObject,
  observed: Observed,
  writer: RecordWriter,
): Promise<SyncStatus> {
  const reason = await driftOf(context, object, observed);
  const before = observed.record?.value.status;
  if (reason === undefined && before?.state === 'InSync') return before;
  const status = namingTool({ ...before, state: reason === undefined ? 'InSync' : 'Drifted', reason });
  await writer.save({ status });
  return status;
}

function driftOf(context: ReconcileContext, object: ServedObject, observed: Observed): Promise<string | undefined> {
  return withoutSecretsInErrors(context, object, async () =>
    describeDrift(await applyInputFor(context, object, observed.record?.value, observed.copy)),
  );
}

function writeRecordOf(context: WritingContext, outcome: WrittenOutcome, { changedAt }: Observed): WriteRecord {
  return {
    at: context.services.now(),
    bundle: context.bundle,
    revision: context.revision,
    cause: outcome.cause === 'drift' ? 'repair' : 'revision',
    action: outcome.kind === 'created' ? 'create' : 'patch',
    driftedVersion: outcome.kind === 'created' ? changedAt : outcome.from,
    writtenVersion: outcome.version,
  };
}

function logFields({ cluster, bundle }: ReconcileContext, { identity }: LocatedObject): Record<string, string> {
  return { cluster: cluster.name, bundle, object: describeObject(identity) };
}

/** Every check meets a failing object again, so it is logged only when it starts to fail or its reason changes. */
function logNewTrouble(
  context: ReconcileContext,
  object: LocatedObject,
  { state, reason }: SyncStatus,
  before: SyncStatus | undefined,
): void {
  if ((state !== 'Failed' && state !== 'Contested') || reason === before?.reason) return;
  context.services.log.warn('not in sync', { ...logFields(context, object), outcome: state, reason });
}
