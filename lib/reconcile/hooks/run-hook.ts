import { isInvalid } from '../../apply/cached-outcome.ts';
import { RejectedRequest } from '../../apply/errors.ts';
import { uidOf, versionOf } from '../../apply/state.ts';
import { StatusError } from '../../common/errors.ts';
import { SECOND } from '../../common/time.ts';
import type { SyncState } from '../../contract/status.ts';
import { hasNoStatus } from '../../health/built-in.ts';
import { boundedLine } from '../../health/reasons.ts';
import type { HookRequest, HookRun } from '../../inventory/hook-runs.ts';
import { packLastApplied } from '../../inventory/last-applied.ts';
import { writeRecord, type ObjectRecord } from '../../inventory/records.ts';
import { noteWrite } from '../../inventory/writes.ts';
import { getIn, type JsonObject } from '../../kube/json.ts';
import { describeObject } from '../../manifests/manifests.ts';
import type { Doc } from '../../store/documents.ts';
import { withoutSecretsInErrors } from '../apply-input.ts';
import type { Cancellation } from '../cancellation.ts';
import { isObjectFailure, type WritingContext } from '../context.ts';
import { manifestFor } from '../locate.ts';
import { lookUp } from '../prune/lookup.ts';
import { Superseded } from '../record-writer.ts';
import type { RecordedHealth } from '../recorded-health.ts';
import { prepareCreation } from './creation.ts';
import { deleteHookObject, planClearance, planDeletion, type ServedHook } from './deletion.ts';
import { healthOfRun, recordedUntil, wasCreatedBy, type HookHealth } from './ending.ts';
import { failedUnstarted, runAt, runsToAnEnd, type HookTurn } from './runs.ts';

/** Tidemark gives up on a request after 30 s, and an API server may go on with it for 60 s. */
export const LATEST_ARRIVAL = 90 * SECOND;
/** An object that keeps changing is inspected this many times in one check. */
const MOST_TRIES = 4;

const SYNC_STATE_OF_RUN: Record<HookRun['state'], SyncState> = {
  waiting: 'Pending',
  creating: 'Pending',
  running: 'Pending',
  succeeded: 'InSync',
  failed: 'Failed',
};

export interface HookSurroundings {
  context: WritingContext;
  cancellation: Cancellation;
  history: RecordedHealth;
  turn: HookTurn;
}

type RunChange = Omit<HookRun, keyof HookTurn>;

/**
 * One hook in one check. Each change of its record is a conditional write, and only the worker that wrote `creating`
 * sends the POST, so two workers never both create it. Its methods throw `Superseded` if another worker came first.
 */
export class HookRunner {
  readonly #around: HookSurroundings;
  readonly #hook: ServedHook;
  #record: Doc<ObjectRecord> | undefined;

  constructor(around: HookSurroundings, hook: ServedHook, record: Doc<ObjectRecord> | undefined) {
    this.#around = around;
    this.#hook = hook;
    this.#record = record;
  }

  /** Takes the hook as far as it can go without waiting. */
  async advance(): Promise<HookHealth> {
    const { context, history, turn } = this.#around;
    if (runAt(this.#record?.value, turn) === 'past') return { state: 'Healthy', reason: 'it has run' };
    try {
      const { state, request } = this.#run;
      if (state === 'creating' && request !== undefined) await this.#findOut(request);
      if (this.#run.state === 'waiting' || (!context.underWay && failedUnstarted(this.#run))) {
        // A hook whose end could not be seen is not started.
        const copy = runsToAnEnd(this.#hook.entry) ? await history.read(this.#hook.identity) : undefined;
        if (copy?.kind === 'unknown') return { state: 'Unknown', reason: copy.reason };
        if ((await this.#hasManifest()) && (await this.#clearTheWay())) await this.#create();
      }
    } catch (error) {
      if (error instanceof Superseded || !isObjectFailure(error)) throw error;
      await this.#save({ ...this.#run, reason: error.message });
    }
    const health = await healthOfRun(history, this.#hook.identity, this.#run, context.desired.options);
    if (this.#run.state === 'running' && (health.state === 'Healthy' || health.state === 'Degraded')) {
      const state = health.state === 'Healthy' ? 'succeeded' : 'failed';
      await this.#save({ ...this.#run, state, reason: health.reason });
    }
    return health;
  }

  /** Deletes the object of a run that has ended, if its policy says so. Returns why that failed, if it did. */
  async cleanUp(): Promise<string | undefined> {
    const { context } = this.#around;
    const run = this.#run;
    const isDue = this.#hook.entry.hook.deletePolicies.some((policy) => policy === run.state);
    if (!isDue || run.cleanedUp || run.uid === undefined) return undefined;
    try {
      for (let tries = 0; tries < MOST_TRIES; tries++) {
        await this.#admit();
        const live = await lookUp(context, this.#hook.identity);
        const deletion = live?.uid === run.uid ? await planDeletion(context, this.#hook, live, true) : undefined;
        if (deletion?.kind === 'changed') continue;
        if (deletion?.kind === 'keep') {
          await this.#save({ ...run, cleanedUp: true, reason: `${run.reason}; it is not deleted: ${deletion.reason}` });
          return undefined;
        }
        if (deletion !== undefined) {
          await this.#claim(run);
          if (!(await deleteHookObject(context, this.#hook, deletion))) continue;
          this.#log('hook deleted');
        }
        await this.#save({ ...run, cleanedUp: true }, { uid: undefined, lastApplied: undefined });
        return undefined;
      }
      return 'it keeps changing, and could not be deleted';
    } catch (error) {
      if (error instanceof Superseded || !isObjectFailure(error)) throw error;
      return boundedLine(`it could not be deleted: ${error.message}`);
    }
  }

  get #run(): HookRun {
    const { turn } = this.#around;
    const run = runAt(this.#record?.value, turn);
    return typeof run === 'object' ? run : { ...turn, state: 'waiting', reason: 'it has not run yet' };
  }

  /** The old object is not deleted for a manifest that cannot be made, as when the cluster lacks a value. */
  async #hasManifest(): Promise<boolean> {
    try {
      const { context } = this.#around;
      await withoutSecretsInErrors(context, this.#hook, () => manifestFor(context, this.#hook));
      return true;
    } catch (error) {
      if (!(error instanceof StatusError) || !isObjectFailure(error)) throw error;
      await this.#save({ state: 'failed', reason: error.message });
      return false;
    }
  }

  /** Nor is it deleted for one that the server would refuse. */
  async #isValid(): Promise<boolean> {
    try {
      await (await prepareCreation(this.#around.context, this.#hook)).dryRun();
    } catch (error) {
      if (!(error instanceof RejectedRequest)) throw error;
      if (!isInvalid(error.code)) return true;
      await this.#claim({ state: 'failed', reason: `it could not be created: ${error.message}` });
      return false;
    }
    return true;
  }

  /** Returns true once the cluster has said that no object has the hook's name. */
  async #clearTheWay(): Promise<boolean> {
    const { context, history } = this.#around;
    const awaitsDeletion: RunChange = { state: 'waiting', reason: 'the earlier object of its name is being deleted' };
    // The record is written before the cluster is asked. Otherwise the end of a deletion could go unnoticed, since
    // `ingest` queues nothing for an object that has no record.
    if (this.#record?.value.bundle !== context.bundle) await this.#claim(this.#run);
    if (this.#run.reason === awaitsDeletion.reason) {
      const copy = await history.read(this.#hook.identity);
      if (copy.kind === 'found' && getIn(copy.object, 'metadata', 'deletionTimestamp')) return false;
    }
    for (let tries = 0; tries < MOST_TRIES; tries++) {
      await this.#admit();
      const clearance = await planClearance(context, this.#hook, this.#record?.value);
      switch (clearance.kind) {
        case 'absent':
          return true;
        case 'changed':
          continue;
        case 'delete':
          if (!(await this.#isValid())) return false;
          await this.#claim(awaitsDeletion);
          if (await deleteHookObject(context, this.#hook, clearance)) this.#log('hook deleted');
          continue;
        case 'terminating':
          await this.#claim(awaitsDeletion);
          return false;
        case 'refuse':
          await this.#claim({ state: 'failed', reason: clearance.reason });
          return false;
        case 'leave': {
          const uid = clearance.uid === this.#record?.value.uid ? clearance.uid : undefined;
          await this.#claim({ state: 'succeeded', reason: clearance.reason, uid });
          return false;
        }
      }
    }
    await this.#claim({ state: 'waiting', reason: 'an object of its name keeps changing or coming back' });
    return false;
  }

  async #create(): Promise<void> {
    const { context, history } = this.#around;
    const { services, cluster } = context;
    const { identity } = this.#hook;
    const creation = await prepareCreation(context, this.#hook);
    const lastApplied = await packLastApplied(services, cluster, identity, creation.lastApplied);
    const stream = history.streamOf(identity);
    const request: HookRequest = {
      id: crypto.randomUUID(),
      sentAt: services.now(),
      history: stream && { epoch: stream.id.epoch, baseline: stream.baseline, version: stream.watermark },
    };
    await this.#claim(
      { state: 'creating', reason: 'it is being created', request },
      { uid: undefined, intent: true, lastApplied, createdBy: this.#record?.value.createdBy ?? context.revision },
    );
    let created: JsonObject;
    try {
      created = await creation.send(request.id);
    } catch (error) {
      if (!(error instanceof RejectedRequest)) throw error;
      // Only an answer of 4xx shows that nothing was created.
      if (error.code >= 500) {
        await this.#save({ ...this.#run, reason: `it is not known yet whether it was created: ${error.message}` });
        return this.#findOut(request);
      }
      const state = isInvalid(error.code) ? 'failed' : 'waiting';
      return this.#save({ state, reason: `it could not be created: ${error.message}` }, { intent: undefined });
    }
    await this.#noteCreated(request, created);
  }

  /**
   * The POST may have been sent, and its result was never stored. An absent object proves nothing: it may have run and
   * been removed by its time to live, or the POST may still be on its way.
   *
   *   the cluster or history has an object with the request's id      →  that is the run
   *   neither has, and the request could still arrive                 →  wait
   *   it no longer can, and history has missed nothing since          →  it never ran, so create it
   *   it no longer can, and history has a gap                         →  fail
   */
  async #findOut(request: HookRequest): Promise<void> {
    const { context, history } = this.#around;
    const { identity } = this.#hook;
    const last = await history.readLast(identity);
    if (wasCreatedBy(request, last)) return this.#noteCreated(request, last, history.streamOf(identity)?.id.epoch);
    const live = (await lookUp(context, identity))?.object;
    if (wasCreatedBy(request, live)) return this.#noteCreated(request, live);

    const settledAt = request.sentAt + LATEST_ARRIVAL;
    if (context.services.now() < settledAt) return;
    // Creating a ConfigMap or the like runs nothing, so a second time does no harm.
    const until = hasNoStatus(identity) ? Infinity : live ? undefined : recordedUntil(history, identity, request);
    if (until === undefined) {
      const reason = 'its creation was interrupted, and history cannot show whether it ran: apply again to run it';
      return this.#save({ state: 'failed', reason, request });
    }
    if (until >= settledAt) await this.#save({ state: 'waiting', reason: 'it has not run yet' }, { intent: undefined });
  }

  async #noteCreated(request: HookRequest, object: JsonObject, epoch = request.history?.epoch): Promise<void> {
    const { services, cluster, bundle, revision } = this.#around.context;
    const [uid, version] = [uidOf(object), versionOf(object)];
    const state = runsToAnEnd(this.#hook.entry) ? 'running' : 'succeeded';
    const created = epoch === undefined ? undefined : { epoch, version };
    await this.#save({ state, reason: 'it was created', uid, created }, { uid, intent: undefined });
    this.#log('hook created');
    const write = { at: services.now(), bundle, revision, cause: 'revision', action: 'create' } as const;
    await noteWrite(services.table, cluster.name, this.#hook.id, { ...write, writtenVersion: version });
  }

  async #admit(): Promise<void> {
    if (!(await this.#around.cancellation.allowsNext())) throw new Superseded();
  }

  /**
   * Writes the record before a change to the cluster. The revision is read anew, after the record was. So a worker at a
   * newer revision has either been noticed, or writes the record later and makes one of the two writes fail.
   */
  async #claim(run: RunChange, changes: Partial<ObjectRecord> = {}): Promise<void> {
    if (!(await this.#around.cancellation.isCurrent(0))) throw new Superseded();
    await this.#write(run, changes);
  }

  async #save(run: RunChange, changes: Partial<ObjectRecord> = {}): Promise<void> {
    const before = this.#run;
    // A newer revision may have made the object an ordinary one, and a record must not be taken back from that.
    const record = this.#record?.value;
    const isOurs = record?.desiredHash === undefined && typeof runAt(record, this.#around.turn) === 'object';
    await (isOurs ? this.#write(run, changes) : this.#claim(run, changes));
    if (run.state === 'failed' && before.state !== 'failed') this.#log('hook failed', this.#run.reason);
  }

  async #write(change: RunChange, changes: Partial<ObjectRecord>): Promise<void> {
    const { context, turn } = this.#around;
    const { identity, entry } = this.#hook;
    const hookRun: HookRun = { ...change, ...turn, reason: boundedLine(change.reason) };
    // With no desired hash, no repair takes the object for one that is kept at a manifest.
    const record: ObjectRecord = {
      ...this.#record?.value,
      ...identity,
      // Another bundle's revisions have other numbers.
      ...(this.#record?.value.bundle !== turn.bundle && { createdBy: undefined }),
      ...changes,
      bundle: turn.bundle,
      defines: entry.defines,
      wave: entry.wave,
      desiredHash: undefined,
      applied: undefined,
      status: { state: SYNC_STATE_OF_RUN[hookRun.state], reason: hookRun.reason },
      hookRun,
    };
    const written = await writeRecord(context.services.table, context.cluster.name, record, this.#record);
    if (written === undefined) throw new Superseded();
    this.#record = written;
  }

  #log(message: string, reason?: string): void {
    const { services, cluster, bundle, revision } = this.#around.context;
    const object = describeObject(this.#hook.identity);
    services.log.info(message, { cluster: cluster.name, bundle, revision, object, reason });
  }
}
