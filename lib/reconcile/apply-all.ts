import pMap from 'p-map';
import type { IndexEntry } from '../bundles/contents.ts';
import { markManaged } from '../clusters/clusters.ts';
import { chunked } from '../common/streams.ts';
import { backoff, sleep } from '../common/wait.ts';
import type { SyncState } from '../contract/status.ts';
import { addToInventory, readRecords, desiredHashOf } from '../inventory/records.ts';
import { resourceId } from '../kube/resource.ts';
import { CRD, defines, kindId, objectId } from '../manifests/manifests.ts';
import type { Gate } from './cancellation.ts';
import { readLives } from './recorded.ts';
import { locate, type Located } from './locate.ts';
import { CONCURRENCY, inWaves } from './order.ts';
import type { WritingContext } from './context.ts';
import { settle } from './object.ts';

/** Objects whose records and live copies are in memory at once. */
const SLICE = 300;
/** How often an object is taken up while repairs keep changing its record. */
const MOST_ROUNDS = 5;

/** Goes through a revision's objects in order. */
export class Walk {
  /** Whether an object got its first record. */
  adopted = false;
  /** Members filed under a namespace while their kind was unknown, which turned out to have none. */
  readonly misplaced = new Set<string>();
  readonly #pass: WritingContext;
  readonly #gate: Gate;
  readonly #members: ReadonlySet<string>;
  readonly #states = new Map<IndexEntry, SyncState | undefined>();

  constructor(pass: WritingContext, gate: Gate, members: ReadonlySet<string>) {
    this.#pass = pass;
    this.#gate = gate;
    this.#members = members;
  }

  /** Starts after `start` objects, and returns how many are done. */
  async run(start: number): Promise<number> {
    const waves = inWaves(this.#pass.index.entries, (entry) => entry);
    const todo = waves.flat().slice(start);
    for (const wave of inWaves(todo, (entry) => entry)) {
      if (this.#gate.closed) break;
      await this.#awaitDefinitions(wave);
      for (const slice of chunked(wave, SLICE)) if (!this.#gate.closed) await this.#settleAll(slice);
    }
    const states = [...this.#states.values()];
    for (const state of ['Failed', 'Contested'] as const) {
      const count = states.filter((other) => other === state).length;
      if (count > 0) this.#pass.services.log.metric(`${state}Objects`, count, 'Count');
    }
    const next = todo.findIndex((entry) => !this.#states.has(entry));
    return start + (next < 0 ? todo.length : next);
  }

  async #awaitDefinitions(wave: readonly IndexEntry[]): Promise<void> {
    const { index, desired, kinds, paused } = this.#pass;
    if (desired.options.observe || paused) return;
    const definitions = index.entries.filter(
      (entry) => kindId(entry) === CRD && (this.#states.get(entry) ?? 'InSync') === 'InSync',
    );
    await kinds.waitFor(wave.filter((entry) => definitions.some((crd) => defines(crd, entry))));
  }

  async #settleAll(entries: readonly IndexEntry[]): Promise<void> {
    const pass = this.#pass;
    const { services, cluster, bundle } = pass;
    const objects = await pMap(entries, (entry) => locate(pass, entry), { concurrency: CONCURRENCY });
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
        ids.filter((id) => !pass.paused && !this.#members.has(id)),
      ),
    ]);
    let todo = objects;
    for (let round = 0; todo.length > 0 && !this.#gate.closed; round++) {
      // The next wave must not start before this one is written.
      if (round === MOST_ROUNDS) throw new Error(`other workers keep changing the record of ${todo[0]?.id}`);
      if (round > 0) await sleep(backoff(round, 25, 400));
      todo = await this.#settleOnce(todo);
    }
  }

  /** Returns the objects whose record another worker wrote first. */
  async #settleOnce(objects: Located[]): Promise<Located[]> {
    const pass = this.#pass;
    const ids = objects.map(({ id }) => id);
    const [records, liveOf] = await Promise.all([
      readRecords(pass.services.table, pass.cluster.name, ids),
      readLives(pass, objects),
    ]);
    const settleOne = async (object: Located): Promise<Located[]> => {
      if (!(await this.#gate.admits())) return [];
      const seen = records.get(object.id);
      const verdict = await settle(pass, object, { seen, live: await liveOf(object) }, this.#gate);
      // Once the object has this revision, it is left to the repair that is at it.
      const isApplied = seen?.value.spec === desiredHashOf(object.entry, pass.desired.options);
      if (verdict === 'overtaken' && (!isApplied || this.#gate.closed === 'outdated')) return [object];
      this.#states.set(object.entry, verdict === 'overtaken' ? seen?.value.verdict.state : verdict?.state);
      this.adopted ||= seen === undefined && verdict !== undefined;
      if (object.resource && object.id !== objectId(object.entry)) this.misplaced.add(objectId(object.entry));
      return [];
    };
    return (await pMap(objects, settleOne, { concurrency: CONCURRENCY })).flat();
  }
}
