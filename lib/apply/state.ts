import { isDeepStrictEqual } from 'node:util';
import { digest } from '../kube/digest.ts';
import { getIn, jsonEqual, textIn, type JsonObject } from '../kube/json.ts';
import { fieldsOf, union, type Applied } from '../patch/applied.ts';
import { pathId, printPath } from '../patch/field.ts';
import { handoverDigests, scalePathOf, scalerOf, ignoredFields } from '../patch/ignored-fields.ts';
import type { FieldDrift, Ledger } from '../patch/ownership.ts';
import { merge, learnNormalizations, type MergeInput } from '../patch/merge.ts';
import { ANY_CUSTOM, hasNulls, resolveNulls } from '../patch/nulls.ts';
import { prepare } from '../patch/prepare.ts';
import { managerOfRenamed, reshaped } from '../patch/schema-change.ts';
import { inferSchema, type Schema } from '../patch/schema.ts';
import { adderOf, inheritedFields, managingTool, predecessorsOf } from './adoption.ts';
import { countRepairs, type Repaired } from './contested.ts';
import { droppedAfter, returnedFields } from './dropped-fields.ts';
import type { Contest, LastApplied, Theirs } from './last-applied.ts';
import { mayBeCustom, publishedShape } from './schemas.ts';
import type { AppliedChange, ConvergeInput } from './types.ts';
import { addWarnings } from './warnings.ts';

export function uidOf(object: JsonObject): string {
  return textIn(object, 'metadata', 'uid') ?? '';
}

export function versionOf(object: JsonObject): string {
  return textIn(object, 'metadata', 'resourceVersion') ?? '';
}

/** Without its nulls, as the first release stored it. */
export function manifestDigestOf(manifest: JsonObject): string {
  return digest(hasNulls(manifest) ? prepare(manifest) : manifest);
}

/** One call of `converge`: its input, and the memory as each step leaves it. */
export class Attempt {
  readonly input: ConvergeInput;
  readonly dryRun: boolean;
  readonly manifestDigest: string;
  /** As in `Memory`. */
  readonly nulls: string | undefined;
  cause: AppliedChange['cause'];
  /** The fields that the breaker keeps us from. A new manifest gets a new try. */
  readonly held: Contest[];
  memory: LastApplied;
  /** The memory before the intent, for as long as we know that nothing was written. */
  #beforeIntent: LastApplied | undefined;
  #savedIntent = false;
  #warnings: string[];
  #autoscaled: Promise<boolean> | undefined;

  constructor(input: ConvergeInput) {
    this.input = input;
    this.dryRun = input.mode === 'dry-run';
    this.memory = input.memory ?? {};
    const withNulls = hasNulls(input.manifest);
    this.manifestDigest = manifestDigestOf(input.manifest);
    const { manifest, nulls, intent, warnings } = this.memory;
    const same = manifest === this.manifestDigest;
    // An upgrade alone writes nothing: the nulls that the first release dropped wait until a user applies again.
    const waiting = same && nulls === undefined && !input.asked;
    this.nulls = !withNulls ? '' : waiting ? undefined : digest(input.manifest);
    this.cause = same && !intent && (nulls ?? this.nulls) === this.nulls ? 'drift' : 'manifest';
    this.#warnings = warnings?.manifest === this.manifestDigest ? warnings.texts : [];
    const contests = this.cause === 'drift' && !this.dryRun ? (this.memory.contests ?? []) : [];
    this.held = contests.filter(({ retryAt }) => retryAt > input.now);
  }

  /** The memory to store, or the input's own if the store has it already. */
  result(): LastApplied | undefined {
    const texts = this.#warnings;
    const warnings = texts.length > 0 ? { manifest: this.manifestDigest, texts } : undefined;
    const plain = JSON.parse(JSON.stringify({ ...this.memory, warnings })) as LastApplied;
    return !this.#savedIntent && isDeepStrictEqual(plain, this.input.memory ?? {}) ? this.input.memory : plain;
  }

  noteWarnings(heard: string[]): void {
    this.#warnings = addWarnings(this.#warnings, heard);
  }

  /** The other tool that manages the object, unless Tidemark has taken it over. */
  otherTool(live: JsonObject): ReturnType<typeof managingTool> {
    const { force, observe, manifest } = this.input;
    const adopted = this.memory.uid === uidOf(live);
    if (observe ? force && adopted : force || adopted) return undefined;
    return managingTool(live, this.memory.applied ? manifest : undefined);
  }

  /** Whether the outcome depends on an autoscaler, which can go while the object stays the same. */
  async isAutoscaled(): Promise<boolean> {
    return (await this.#autoscaled) ?? false;
  }

  /** The manifest with its nulls as this cluster stores them. */
  async manifest(): Promise<JsonObject> {
    const { client, resource, manifest } = this.input;
    if (this.nulls === '') return manifest;
    if (this.nulls === undefined) return prepare(manifest);
    const shape = await publishedShape(client, resource, 'compare');
    return resolveNulls(manifest, shape ?? (mayBeCustom(resource) ? ANY_CUSTOM : {}));
  }

  async shape(live: JsonObject | undefined, purpose: 'compare' | 'write'): Promise<Schema> {
    return (await publishedShape(this.input.client, this.input.resource, purpose)) ?? inferSchema(live);
  }

  async mergeInput(live: JsonObject, purpose: 'compare' | 'write'): Promise<MergeInput> {
    const { ignore, observe } = this.input;
    const { memory } = this;
    const shape = await this.shape(live, purpose);
    const manifest = await this.manifest();
    const scalePath = scalePathOf(live, memory.lent);
    const replicas = getIn(manifest, ...scalePath);
    const rescales = replicas !== undefined && !jsonEqual(replicas, getIn(live, ...scalePath));
    const autoscaled = rescales && (await (this.#autoscaled ??= this.input.autoscaled()));
    const { keys } = this.#theirs(live);
    const yields = ignoredFields({ manifest, live, ignore, autoscaled, lent: memory.lent, scaler: this.#scaler(live) });
    const stage = memory.uid !== undefined ? 'managing' : observe ? 'observing' : 'adopting';
    const adopting = memory.uid !== uidOf(live);
    return {
      manifest,
      live,
      shape,
      applied: this.#applied(live, shape),
      settled: new Set(memory.settled?.uid === uidOf(live) ? memory.settled.pairs : []),
      predecessors: adopting ? predecessorsOf(live) : (memory.predecessors ?? []),
      yields: (place) =>
        yields(place) ?? (this.held.some(({ path }) => path === printPath(place.path)) ? HELD : undefined),
      addedBy: (place) => keys?.[pathId(place.path)] ?? adderOf(place, stage),
      renamedBy: managerOfRenamed(live),
      revised: this.cause === 'manifest' && !observe,
      evicted: new Set(),
    };
  }

  #applied(live: JsonObject, shape: Schema): Applied {
    const { memory } = this;
    const { observe } = this.input;
    if (memory.uid === uidOf(live)) {
      const { applied = {} } = memory;
      const current = this.cause === 'manifest' ? reshaped(applied, live, shape) : applied;
      return union(current, returnedFields(memory, live, shape));
    }
    // What another tool applied includes its own marks, and those are no drift.
    return union(memory.applied, observe && this.otherTool(live) ? {} : inheritedFields(live, shape, !observe));
  }

  #theirs(live: JsonObject): Partial<Theirs> {
    return this.memory.theirs?.uid === uidOf(live) ? this.memory.theirs : {};
  }

  #scaler(live: JsonObject): string | undefined {
    return scalerOf(live, scalePathOf(live, this.memory.lent), this.#theirs(live).scaler);
  }

  /** Remembers what others have set, while managedFields still names them. */
  noteTheirs(live: JsonObject, { added }: Ledger): void {
    const [keys, scaler] = [Object.keys(added).length > 0 ? added : undefined, this.#scaler(live)];
    this.memory = { ...this.memory, theirs: keys || scaler ? { uid: uidOf(live), keys, scaler } : undefined };
  }

  noteSettled(live: JsonObject, pairs: string[]): void {
    const settled = pairs.length > 0 ? { uid: uidOf(live), pairs: pairs.toSorted() } : undefined;
    this.memory = { ...this.memory, settled };
  }

  /**
   * Before a write: from here on the manifest's fields count as applied, so that a crash after the write leaks none.
   * A repair needs no record, since its fields count already. But one that `creates` does: pruning must learn of the
   * new uid, and a worker whose record has been pruned meanwhile must stop. So does one beside a key that someone has
   * just added to an atomic map, since the write can put the whole map in Tidemark's name.
   */
  async intend(shape: Schema, alsoApplied: Applied, creates: boolean = false): Promise<void> {
    if (this.dryRun) return;
    const applied = union(union(this.memory.applied, alsoApplied), fieldsOf(await this.manifest(), shape));
    const recorded = this.memory.intent || this.memory.manifest === this.manifestDigest;
    const sameKeys = isDeepStrictEqual(this.memory.theirs?.keys, this.input.memory?.theirs?.keys);
    if (!creates && recorded && sameKeys && isDeepStrictEqual(applied, this.memory.applied)) return;
    this.#beforeIntent ??= this.memory;
    this.memory = { ...this.memory, applied, intent: true };
    await this.input.saveIntent(this.memory);
    this.#savedIntent = true;
  }

  /** The server refused the write, so its fields are not ours to remove later. */
  withdrawIntent(): void {
    this.memory = this.#beforeIntent ?? this.memory;
  }

  /** After a write or a dry run: learns what the server made of the values that it set. */
  async learn(reply: JsonObject, written: readonly Pick<FieldDrift, 'path'>[]): Promise<void> {
    const input = await this.mergeInput(reply, 'compare');
    this.noteSettled(reply, learnNormalizations(written, merge({ ...input, applied: {} }).ledger));
    if (this.dryRun) return;
    this.accept(input);
    this.memory.written = { epoch: String(this.input.epoch), version: versionOf(reply) };
  }

  /** The object now has all that the manifest names, and nothing that only an earlier one named. */
  accept({ manifest, live, shape, predecessors }: MergeInput): void {
    if (this.dryRun) return;
    const isJob = this.input.resource.group === 'batch' && manifest.kind === 'Job';
    const applied = fieldsOf(manifest, shape);
    this.#beforeIntent = undefined;
    this.memory = {
      ...this.memory,
      uid: uidOf(live),
      manifest: this.manifestDigest,
      nulls: this.nulls,
      applied,
      dropped: droppedAfter(this.memory, applied, { live, shape }, this.input.now),
      intent: undefined,
      lent: handoverDigests(manifest, scalePathOf(live, this.memory.lent)),
      predecessors: predecessors.length > 0 ? [...predecessors] : undefined,
      expires: isJob && getIn(live, 'spec', 'ttlSecondsAfterFinished') !== undefined ? true : undefined,
      failure: undefined,
      contests: this.cause === 'drift' ? this.memory.contests : undefined,
    };
  }

  countRepair(repaired: readonly Repaired[]): void {
    if (this.dryRun || this.cause !== 'drift') return;
    this.memory = { ...this.memory, contests: countRepairs(this.memory.contests ?? [], repaired, this.input.now) };
  }
}

/** The reason given for a field that the breaker holds. */
export const HELD = 'contested';
