import pMap from 'p-map';
import type { IndexEntry } from '../bundles/contents.ts';
import { markManaged } from '../clusters/clusters.ts';
import { chunked } from '../common/streams.ts';
import { backoff, sleep } from '../common/wait.ts';
import type { SyncState } from '../contract/status.ts';
import { addToInventory } from '../inventory/inventory.ts';
import { desiredHashOf, readRecords } from '../inventory/records.ts';
import { resourceId } from '../kube/resource.ts';
import { CRD, defines, kindId, objectId } from '../manifests/manifests.ts';
import type { Cancellation } from './cancellation.ts';
import type { WritingContext } from './context.ts';
import { locate, type LocatedObject } from './locate.ts';
import { reconcileObject } from './object.ts';
import { CONCURRENCY, inInstallOrder } from './order.ts';
import { readRecorded } from './recorded.ts';

/** This many records and copies of objects are held in memory at once. */
const SLICE = 300;
/** An object is tried this many times while repairs keep writing its record first. */
const MOST_ROUNDS = 5;

/** Reconciles a revision's objects, a group of kinds at a time: see order.ts. */
export class ApplyAll {
  /** Some object got its first record. */
  madeFirstRecord = false;
  /**
   * Ids that have a namespace by mistake. While a kind is unknown it is taken to have namespaces, and these turned out
   * not to.
   */
  readonly misplaced = new Set<string>();
  readonly #context: WritingContext;
  readonly #cancellation: Cancellation;
  readonly #inventory: ReadonlySet<string>;
  readonly #states = new Map<IndexEntry, SyncState | undefined>();
  readonly #start: number;
  /** The objects of every call of `run`, in order. */
  #order: readonly IndexEntry[] = [];

  /** It skips the first `start` objects, which an interrupted check has done. */
  constructor(context: WritingContext, cancellation: Cancellation, inventory: ReadonlySet<string>, start: number = 0) {
    this.#context = context;
    this.#cancellation = cancellation;
    this.#inventory = inventory;
    this.#start = start;
  }

  /** How many objects are done, which is where an interrupted check continues. */
  get position(): number {
    const next = this.#order.findIndex((entry, i) => i >= this.#start && !this.#states.has(entry));
    return next < 0 ? Math.max(this.#order.length, this.#start) : next;
  }

  /** A rollout calls this once for each wave. */
  async run(entries: readonly IndexEntry[]): Promise<void> {
    const ordered = inInstallOrder(entries, (entry) => entry).flat();
    const todo = ordered.slice(Math.max(0, this.#start - this.#order.length));
    this.#order = this.#order.concat(ordered);
    for (const group of inInstallOrder(todo, (entry) => entry)) {
      if (this.#cancellation.reason) break;
      await this.#awaitDefinitions(group);
      for (const slice of chunked(group, SLICE)) if (!this.#cancellation.reason) await this.#reconcileSlice(slice);
    }
    for (const state of ['Failed', 'Contested'] as const) {
      const count = todo.filter((entry) => this.#states.get(entry) === state).length;
      if (count > 0) this.#context.services.log.metric(`${state}Objects`, count, 'Count');
    }
  }

  async #awaitDefinitions(group: readonly IndexEntry[]): Promise<void> {
    const { index, desired, kinds, paused } = this.#context;
    if (desired.options.observe || paused) return;
    const definitions = index.entries.filter(
      (entry) => kindId(entry) === CRD && (this.#states.get(entry) ?? 'InSync') === 'InSync',
    );
    await kinds.waitFor(group.filter((entry) => definitions.some((crd) => defines(crd, entry))));
  }

  async #reconcileSlice(entries: readonly IndexEntry[]): Promise<void> {
    const context = this.#context;
    const { services, cluster, bundle } = context;
    const objects = await pMap(entries, (entry) => locate(context, entry), { concurrency: CONCURRENCY });
    const ids = objects.map(({ id }) => id);
    await Promise.all([
      markManaged(
        services.table,
        cluster,
        objects.flatMap(({ resource }) => (resource ? resourceId(resource) : [])),
      ),
      addToInventory(
        services.table,
        cluster.name,
        bundle,
        ids.filter((id) => !context.paused && !this.#inventory.has(id)),
      ),
    ]);
    let todo = objects;
    for (let round = 0; todo.length > 0 && !this.#cancellation.reason; round++) {
      // Skipping the object would let the next group start before this one is written, so the check fails.
      if (round === MOST_ROUNDS) throw new Error(`other workers keep changing the record of ${todo[0]?.id}`);
      if (round > 0) await sleep(backoff(round, 25, 400));
      todo = await this.#tryOnce(todo);
    }
  }

  /** Returns the objects whose record another worker wrote first. */
  async #tryOnce(objects: LocatedObject[]): Promise<LocatedObject[]> {
    const context = this.#context;
    const ids = objects.map(({ id }) => id);
    const [records, copyOf] = await Promise.all([
      readRecords(context.services.table, context.cluster.name, ids),
      readRecorded(context, objects),
    ]);
    const reconcileOne = async (object: LocatedObject): Promise<LocatedObject[]> => {
      if (!(await this.#cancellation.allowsNext())) return [];
      const record = records.get(object.id);
      const status = await reconcileObject(context, object, { record, copy: await copyOf(object) }, this.#cancellation);
      // If the object has this revision already, the repair that came first is doing the same work, and it is not tried
      // again.
      const isApplied = record?.value.desiredHash === desiredHashOf(object.entry, context.desired.options);
      if (status === 'superseded' && (!isApplied || this.#cancellation.reason === 'superseded')) return [object];
      this.#states.set(object.entry, status === 'superseded' ? record?.value.status.state : status?.state);
      this.madeFirstRecord ||= record === undefined && status !== undefined;
      if (object.resource && object.id !== objectId(object.entry)) this.misplaced.add(objectId(object.entry));
      return [];
    };
    return (await pMap(objects, reconcileOne, { concurrency: CONCURRENCY })).flat();
  }
}
