import { describeDrift } from '../apply/compare.ts';
import { converge } from '../apply/apply.ts';
import type { Converged, ConvergeInput } from '../apply/types.ts';
import type { SyncState, SyncStatus, WriteRecord } from '../contract/status.ts';
import { desiredHashOf, type ObjectRecord } from '../inventory/records.ts';
import { noteWrite } from '../inventory/writes.ts';
import { textIn } from '../kube/json.ts';
import { isSecret } from '../kube/resource.ts';
import type { Version } from '../kube/version.ts';
import { CRD, describeObject, kindId } from '../manifests/manifests.ts';
import type { Doc } from '../store/documents.ts';
import { queueChecks } from '../work/reconcile.ts';
import { Draft, Overtaken } from './record-writer.ts';
import type { Gate } from './cancellation.ts';
import { isAutoscaled, type Live } from './recorded.ts';
import { manifestFor, type Located, type Placed } from './locate.ts';
import { isOwnedElsewhere } from './ownership.ts';
import { isObjectFailure, type ReconcileContext, type WritingContext } from './context.ts';
import { failure, isWritten, namingTool, repairOf, verdictOf, type Written } from './status.ts';

export interface Look {
  seen: Doc<ObjectRecord> | undefined;
  live: Live;
  /** The version of the change that led here. */
  changedAt?: Version | undefined;
}

type How = Pick<ConvergeInput, 'memory' | 'mode' | 'saveIntent'> & Partial<Pick<ConvergeInput, 'client'>>;

/** During a pause, an object in any other state keeps it: status must go on saying what had failed. */
const COMPARED_WHILE_PAUSED: readonly SyncState[] = ['InSync', 'Drifted', 'Unknown'];

export async function convergeObject(pass: ReconcileContext, object: Placed, live: Live, how: How): Promise<Converged> {
  return withInput(pass, object, live, how, converge);
}

async function withInput<T>(
  pass: ReconcileContext,
  object: Placed,
  { recorded, epoch }: Live,
  how: How,
  run: (input: ConvergeInput) => Promise<T>,
): Promise<T> {
  try {
    return await run({
      client: pass.client,
      resource: object.resource,
      manifest: await manifestFor(pass, object),
      live: recorded,
      epoch,
      ignore: pass.ignore,
      autoscaled: () => isAutoscaled(pass, object.identity),
      observe: pass.desired.options.observe,
      asked: pass.asked,
      force: pass.desired.options.takeOver,
      now: pass.services.now(),
      ...how,
    });
  } catch (error) {
    // The runtime's own errors quote the value that caused them.
    const mayQuote = error instanceof TypeError || error instanceof SyntaxError || error instanceof RangeError;
    if (!mayQuote || !isSecret(object.identity) || !isObjectFailure(error)) throw error;
    throw new Error(`an unexpected ${error.name}, whose message is withheld as it may quote the Secret`, {
      cause: error,
    });
  }
}

/**
 * Brings one object to its manifest, or during a pause only compares it, and records how that went. Any failure that
 * is the object's own is recorded too. Undefined if there is nothing that this bundle may do with the object.
 */
export async function settle(
  pass: WritingContext,
  object: Located,
  look: Look,
  gate: Gate,
): Promise<SyncStatus | 'overtaken' | undefined> {
  const spec = desiredHashOf(object.entry, pass.desired.options);
  const before = look.seen?.value;
  const isApplied = before?.bundle === pass.bundle && before.spec === spec;
  if (pass.paused && !isApplied) return undefined;
  if (pass.paused && !COMPARED_WHILE_PAUSED.includes(before?.verdict.state ?? 'Pending')) return before?.verdict;

  const draft = new Draft(pass, object, look.seen, holdsNothingNewer(look));
  const fail = async (reason: string): Promise<SyncStatus> => {
    const verdict: SyncStatus = { ...failure(reason), ...(pass.paused && { state: 'Unknown' }) };
    await draft.save({ spec, verdict });
    return verdict;
  };
  const run = async (): Promise<SyncStatus | undefined> => {
    if (await isOwnedElsewhere(pass, before)) return undefined;
    try {
      if (object.resource === undefined) return await fail(object.problem);
      return await (pass.paused ? compare(pass, object, look, draft) : apply(pass, object, look, draft, gate));
    } catch (error) {
      if (error instanceof Overtaken || !isObjectFailure(error)) throw error;
      return fail(error.message);
    }
  };
  try {
    const verdict = await run();
    if (verdict !== undefined) logTrouble(pass, object, verdict, before?.verdict);
    return verdict;
  } catch (error) {
    if (error instanceof Overtaken) return 'overtaken';
    throw error;
  }
}

/** A change is queued after it is recorded, and the record is read later still. So that version is older than it. */
function holdsNothingNewer({ live: { recorded }, changedAt }: Look): boolean {
  return recorded.kind === 'found' && textIn(recorded.object, 'metadata', 'resourceVersion') === changedAt;
}

async function driftOf(pass: ReconcileContext, object: Placed, live: Live, draft: Draft): Promise<string | undefined> {
  const saveIntent = (): Promise<void> => Promise.reject(new Error('a comparison has no intent to save'));
  const mode = pass.desired.options.observe ? 'dry-run' : 'write';
  return withInput(pass, object, live, { memory: await draft.recall(), mode, saveIntent }, describeDrift);
}

async function compare(pass: WritingContext, object: Placed, { seen, live }: Look, draft: Draft): Promise<SyncStatus> {
  const reason = await driftOf(pass, object, live, draft);
  const before = seen?.value.verdict;
  if (reason === undefined && before?.state === 'InSync') return before;
  const verdict = namingTool({ ...before, state: reason === undefined ? 'InSync' : 'Drifted', reason });
  await draft.save({ verdict });
  return verdict;
}

async function apply(pass: WritingContext, object: Placed, look: Look, draft: Draft, gate: Gate): Promise<SyncStatus> {
  const { services, cluster, desired } = pass;
  const spec = desiredHashOf(object.entry, desired.options);
  const recalled = await draft.recall();
  const { outcome, memory } = await convergeObject(pass, object, look.live, {
    client: draft.client(() => gate.isCurrent()),
    memory: pass.retry && recalled?.failure ? { ...recalled, failure: undefined } : recalled,
    mode: desired.options.observe ? 'dry-run' : 'write',
    saveIntent: (intent) => draft.save({ verdict: { state: 'Pending', reason: 'it is being written' } }, intent),
  });

  const verdict = verdictOf(outcome);
  if (outcome.kind === 'failed' && outcome.code === 404) pass.kinds.forget(object.entry);
  const drift = outcome.kind === 'paused' ? await driftOf(pass, object, look.live, draft) : undefined;
  if (drift !== undefined) verdict.reason = `${verdict.reason}, and ${drift}`;
  if (!isWritten(outcome)) {
    await draft.save({ spec, verdict }, memory);
    return verdict;
  }
  const write = writeOf(pass, outcome, look);
  services.log.info(write.cause === 'repair' ? 'repaired' : 'applied', {
    ...logFields(pass, object),
    outcome: outcome.kind,
    version: outcome.version,
  });
  await Promise.all([
    draft.save(
      { spec, verdict, ...(write.cause === 'repair' ? { lastRepair: repairOf(outcome, write) } : {}) },
      memory,
    ),
    noteWrite(services.table, cluster.name, object.id, write),
  ]);
  // What went with a deleted Namespace or CRD could not be put back until now, in whichever bundle it is.
  if (write.cause === 'repair' && write.action === 'create' && ['Namespace', CRD].includes(kindId(object.identity))) {
    await queueChecks(services, cluster, `restored ${object.id}@${outcome.version}`, { retry: true });
  }
  return verdict;
}

function writeOf(pass: WritingContext, outcome: Written, { changedAt }: Look): WriteRecord {
  return {
    at: pass.services.now(),
    bundle: pass.bundle,
    revision: pass.revision,
    cause: outcome.cause === 'drift' ? 'repair' : 'revision',
    action: outcome.kind === 'created' ? 'create' : 'patch',
    driftedVersion: outcome.kind === 'created' ? changedAt : outcome.from,
    writtenVersion: outcome.version,
  };
}

function logFields({ cluster, bundle }: ReconcileContext, { identity }: Located): Record<string, string> {
  return { cluster: cluster.name, bundle, object: describeObject(identity) };
}

/** Once, when it starts or its reason changes. */
function logTrouble(
  pass: ReconcileContext,
  object: Located,
  { state, reason }: SyncStatus,
  before: SyncStatus | undefined,
): void {
  if ((state !== 'Failed' && state !== 'Contested') || reason === before?.reason) return;
  pass.services.log.warn('not in sync', { ...logFields(pass, object), outcome: state, reason });
}
