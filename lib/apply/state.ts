import { isDeepStrictEqual } from 'node:util';
import { digest } from '../kube/digest.ts';
import { getIn, textIn, type JsonObject } from '../kube/json.ts';
import { fieldsOf, union } from '../patch/applied.ts';
import type { PatchForm, PatchRequest } from '../patch/encode.ts';
import type { PathStep } from '../patch/field.ts';
import { handoverDigests, scalePathOf, scalerOf } from '../patch/ignored-fields.ts';
import type { MergeInput, MergePlan } from '../patch/merge.ts';
import { hasNulls } from '../patch/nulls.ts';
import type { MergeReport } from '../patch/ownership.ts';
import { prepare } from '../patch/prepare.ts';
import { managingTool } from './adoption.ts';
import { countRepairs, suspendedAt, type RepairedField } from './contested.ts';
import { droppedAfter } from './dropped-fields.ts';
import type { RejectedRequest } from './errors.ts';
import type { LastApplied, RepairCounter, SetByOthers } from './last-applied.ts';
import type { AppliedChange, ApplyInput } from './types.ts';
import { addWarnings } from './warnings.ts';

export function uidOf(object: JsonObject): string {
  return textIn(object, 'metadata', 'uid') ?? '';
}

export function versionOf(object: JsonObject): string {
  return textIn(object, 'metadata', 'resourceVersion') ?? '';
}

/** Nulls are left out, so that the digest equals the one that the first release stored. */
export function manifestDigestOf(manifest: JsonObject): string {
  return digest(hasNulls(manifest) ? prepare(manifest) : manifest);
}

/** A patch that the server accepted. */
export interface SentPatch {
  /** The copy of the object that it was planned from. */
  live: JsonObject;
  plan: MergePlan;
  request: PatchRequest;
  reply: JsonObject;
}

/** Everything that one call of `applyObject` knows of its object. No other place holds or changes any of it. */
export class ApplyState {
  readonly input: ApplyInput;
  readonly dryRun: boolean;
  /** The values for `manifest` and `nulls` in `LastApplied`, once this manifest has been applied. */
  readonly manifestDigest: string;
  readonly nulls: string | undefined;
  /** The fields whose repairs are suspended. A new manifest is always tried, so then there are none. */
  readonly contested: RepairCounter[];
  cause: AppliedChange['cause'];

  /** The newest copy of the object. It is undefined if the object does not exist. */
  live: JsonObject | undefined;
  /** `live` came from the cluster, and not from history. */
  fetched = false;
  form: PatchForm = 'guarded';
  /** The patches that changed the object. */
  readonly writes: SentPatch[] = [];
  /** A write or a dry run in this call has shown what webhooks do to the object now. */
  webhooksChecked = false;
  warnings: string[];
  /** The hand edits that `--strict` was not allowed to remove in this call. */
  readonly refusedRemovals: { paths: PathStep[][]; rejection: RejectedRequest }[] = [];
  /** This call has deleted the object, in order to create it again. */
  deleted = false;

  #lastApplied: LastApplied;
  /** What to go back to if the write turns out not to have happened. */
  #beforeIntent: LastApplied | undefined;
  #savedIntent = false;
  #autoscaled: Promise<boolean> | undefined;

  constructor(input: ApplyInput) {
    this.input = input;
    this.dryRun = input.mode === 'dry-run';
    this.live = input.recorded.kind === 'found' ? input.recorded.object : undefined;
    input.redactor?.learn(input.manifest);
    if (this.live) input.redactor?.learn(this.live);
    this.#lastApplied = { ...input.lastApplied, ...(input.retry && { failure: undefined }) };
    this.manifestDigest = manifestDigestOf(input.manifest);
    const { manifest, nulls, intent, warnings, repairCounters = [] } = this.#lastApplied;
    const same = manifest === this.manifestDigest;
    // Upgrading Tidemark must not write to a cluster. So the nulls that the first release dropped from a manifest stay
    // dropped until a user applies it again.
    const keepsDroppingNulls = same && nulls === undefined && !input.asked;
    this.nulls = !hasNulls(input.manifest) ? '' : keepsDroppingNulls ? undefined : digest(input.manifest);
    this.cause = same && !intent && (nulls ?? this.nulls) === this.nulls ? 'drift' : 'manifest';
    this.warnings = warnings?.manifest === this.manifestDigest ? warnings.texts : [];
    const isRepair = this.cause === 'drift' && !this.dryRun;
    this.contested = isRepair ? suspendedAt(repairCounters, input.now) : [];
  }

  get lastApplied(): Readonly<LastApplied> {
    return this.#lastApplied;
  }

  update(changes: Partial<LastApplied>): void {
    this.#lastApplied = { ...this.#lastApplied, ...changes };
  }

  /** The last-applied state to store, or undefined if it equals what is stored already. */
  toStore(): LastApplied | undefined {
    const texts = this.warnings;
    const warnings = texts.length > 0 ? { manifest: this.manifestDigest, texts } : undefined;
    // The round trip removes members that are undefined, which the stored state cannot have.
    const next = JSON.parse(JSON.stringify({ ...this.#lastApplied, warnings })) as LastApplied;
    return !this.#savedIntent && isDeepStrictEqual(next, this.input.lastApplied ?? {}) ? undefined : next;
  }

  noteWarnings(heard: string[]): void {
    this.warnings = addWarnings(this.warnings, heard);
  }

  /** The other tool that manages the object, unless Tidemark has taken it over. */
  otherTool(live: JsonObject): ReturnType<typeof managingTool> {
    const { takeOver, observe, manifest } = this.input;
    const adopted = this.#lastApplied.uid === uidOf(live);
    if (observe ? takeOver && adopted : takeOver || adopted) return undefined;
    return managingTool(live, this.#lastApplied.applied ? manifest : undefined);
  }

  /** Whether a user's command has come since `--recreate` last deleted the object or held back. */
  isAskedToRecreate(): boolean {
    const { recreate, now } = this.input;
    const at = this.#lastApplied.recreation?.at ?? -Infinity;
    // A time in the future was noted by a clock that was ahead.
    return recreate?.askedAt !== undefined && (recreate.askedAt > at || at > now);
  }

  isAutoscaled(): Promise<boolean> {
    return (this.#autoscaled ??= this.input.autoscaled());
  }

  /** Whether `replicas` was left to an autoscaler in this call. */
  async yieldedToAutoscaler(): Promise<boolean> {
    return (await this.#autoscaled) ?? false;
  }

  /** What others set in this very object. What was noted for an earlier one of the same name does not count. */
  theirs(live: JsonObject): Partial<SetByOthers> {
    const { theirs } = this.#lastApplied;
    return theirs?.uid === uidOf(live) ? theirs : {};
  }

  scaler(live: JsonObject): string | undefined {
    return scalerOf(live, scalePathOf(live, this.#lastApplied.handover), this.theirs(live).scaler);
  }

  /** Notes what others have set, while managedFields still names them. */
  noteTheirs(live: JsonObject, { added }: MergeReport): void {
    const [keys, scaler] = [Object.keys(added).length > 0 ? added : undefined, this.scaler(live)];
    this.update({ theirs: keys || scaler ? { uid: uidOf(live), keys, scaler } : undefined });
  }

  noteNormalized(live: JsonObject, pairs: string[]): void {
    this.update({ normalized: pairs.length > 0 ? { uid: uidOf(live), pairs: pairs.toSorted() } : undefined });
  }

  /**
   * Stores, before a write, that the manifest's fields count as ours. Without this, a crash straight after the write
   * would leave fields in the object that no later manifest could remove.
   *
   * A plain repair stores nothing, since its fields count as ours already. Two kinds of repair do store:
   * - One that creates the object. Pruning must learn that there is a new uid, and a worker whose record has been
   *   pruned meanwhile must fail here, and not bring the object back.
   * - One beside a key that someone has just added to an atomic map. The write can put the whole map in Tidemark's
   *   name, and then only this state says whose key it was.
   *
   * A deletion always stores, and its `notes` are withdrawn along with the intent.
   */
  async saveIntent(
    { manifest, schema, applied: inherited }: Pick<MergeInput, 'manifest' | 'schema' | 'applied'>,
    verb: 'create' | 'patch' | 'delete',
    notes: Partial<LastApplied> = {},
  ): Promise<void> {
    if (this.dryRun) return;
    const before = this.#lastApplied;
    const applied = union(union(before.applied, inherited), fieldsOf(manifest, schema));
    const isKnown = before.intent || before.manifest === this.manifestDigest;
    const sameKeys = isDeepStrictEqual(before.theirs?.keys, this.input.lastApplied?.theirs?.keys);
    if (verb === 'patch' && isKnown && sameKeys && isDeepStrictEqual(applied, before.applied)) return;
    this.#beforeIntent ??= before;
    this.update({ ...notes, applied, intent: true });
    await this.input.saveIntent(this.#lastApplied, verb);
    this.#savedIntent = true;
  }

  /** The server refused the write, so its fields are not ours, and a later manifest must not remove them. */
  withdrawIntent(): void {
    this.#lastApplied = this.#beforeIntent ?? this.#lastApplied;
    this.#beforeIntent = undefined;
  }

  /** The deletion has happened, so its intent stays even if the creation is then refused. */
  markDeleted(): void {
    this.#beforeIntent = undefined;
    this.deleted = true;
  }

  /** The object exists, which is all that `--create-only` asks. */
  markFound(live: JsonObject): void {
    if (this.dryRun) return;
    const foundUid = uidOf(live) === this.#lastApplied.uid ? undefined : uidOf(live);
    this.update({ foundUid, intent: undefined, failure: undefined });
  }

  /** The object now has all that the manifest names, and nothing that only an earlier manifest named. */
  markApplied({ manifest, live, schema, predecessors }: MergeInput, how: 'found' | 'written' = 'found'): void {
    if (this.dryRun) return;
    const before = this.#lastApplied;
    const { resource, epoch, now } = this.input;
    const isJob = resource.group === 'batch' && manifest.kind === 'Job';
    const applied = fieldsOf(manifest, schema);
    this.#beforeIntent = undefined;
    this.update({
      uid: uidOf(live),
      foundUid: undefined,
      recreation: undefined,
      manifest: this.manifestDigest,
      nulls: this.nulls,
      applied,
      dropped: droppedAfter(before, applied, { live, schema }, now),
      intent: undefined,
      handover: handoverDigests(manifest, scalePathOf(live, before.handover)),
      predecessors: predecessors.length > 0 ? [...predecessors] : undefined,
      expires: isJob && getIn(live, 'spec', 'ttlSecondsAfterFinished') !== undefined ? true : undefined,
      // A removal that keeps being refused must go on backing off.
      failure: this.refusedRemovals.length > 0 && how === 'found' ? before.failure : undefined,
      repairCounters: this.cause === 'drift' ? before.repairCounters : undefined,
      ...(how === 'written' && { written: { epoch: String(epoch), version: versionOf(live) } }),
    });
  }

  countRepairs(repaired: readonly RepairedField[]): void {
    if (this.dryRun || this.cause !== 'drift') return;
    this.update({ repairCounters: countRepairs(this.#lastApplied.repairCounters ?? [], repaired, this.input.now) });
  }
}
