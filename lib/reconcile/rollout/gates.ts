import pMap from 'p-map';
import type { IndexEntry } from '../../bundles/contents.ts';
import { chunked } from '../../common/streams.ts';
import { SECOND } from '../../common/time.ts';
import type { Holdup } from '../../contract/rollouts.ts';
import { clusterHealth } from '../../history/read/health.ts';
import { readRecordsOf, type ObjectRecord } from '../../inventory/records.ts';
import { identityOf } from '../../manifests/manifests.ts';
import type { WritingContext } from '../context.ts';
import { CONCURRENCY } from '../order.ts';
import { RecordedHealth, type ObjectHealth } from '../recorded-health.ts';

const SLICE = 300;
/**
 * A custom resource that reports no generation keeps its old status, or none, until its controller acts. It may have no
 * controller at all, so a gate waits only this long for one.
 */
const CONTROLLER_WAIT = 3 * SECOND;

/** Finds the objects that hold a rollout up. It reads only the table. */
export class Gates {
  /** See `Progress.generations`. */
  readonly generations: Record<string, number>;
  /** When the last wait for a controller ends. No event marks that moment. */
  waitsUntil: number | undefined;
  readonly #context: WritingContext;
  readonly #positions: ReadonlyMap<IndexEntry, number>;
  readonly #judged = new Map<IndexEntry, Holdup | undefined>();
  #health: Promise<RecordedHealth> | undefined;

  constructor(context: WritingContext, generations: Record<string, number>) {
    this.#context = context;
    this.generations = { ...generations };
    this.#positions = new Map(context.index.entries.map((entry, i) => [entry, i]));
  }

  async holdupsAmong(entries: readonly IndexEntry[]): Promise<Holdup[]> {
    const { services, cluster, desired } = this.#context;
    this.#health ??= clusterHealth(services, cluster.name).then((recording) => new RecordedHealth(services, recording));
    const unjudged = entries.filter((entry) => !this.#judged.has(entry));
    for (const slice of chunked(unjudged, SLICE)) {
      const [health, recordOf] = await Promise.all([this.#health, readRecordsOf(services.table, cluster.name, slice)]);
      const judge = async (entry: IndexEntry): Promise<void> => {
        const record = recordOf(entry);
        const found = await health.of(
          entry,
          record?.bundle === this.#context.bundle ? record : undefined,
          desired.options,
        );
        this.#judged.set(entry, this.#holdupOf(entry, record, found));
      };
      await pMap(slice, judge, { concurrency: CONCURRENCY });
    }
    return entries.flatMap((entry) => this.#judged.get(entry) ?? []);
  }

  /**
   * An object that was healthy at this revision stays so while it only adjusts to a change of its spec:
   *
   *   healthy at generation 4, then scaled, and Progressing at 5   →  no holdup
   *   the same, and a new pod crashes                              →  a holdup
   *   healthy at generation 4, and Progressing at 4                →  a holdup: pods that were ready no longer are
   */
  #holdupOf(entry: IndexEntry, record: ObjectRecord | undefined, found: ObjectHealth): Holdup | undefined {
    const { state: health, reason, generation, podsFail, isBehind } = found;
    const object = identityOf(record ?? entry);
    if (record !== undefined && record.bundle !== this.#context.bundle) {
      return { object, health: 'Degraded', reason: `it belongs to the bundle ${record.bundle}: drop it there first` };
    }
    const position = this.#positions.get(entry) ?? -1;
    const left = (found.unansweredSince ?? -Infinity) + CONTROLLER_WAIT - this.#context.services.now();
    if (left > 0 && left <= CONTROLLER_WAIT && this.generations[position] === undefined) {
      this.waitsUntil = Math.max(this.waitsUntil ?? 0, performance.now() + left);
      return { object, health: 'Progressing', reason: 'its controller has not yet answered the write' };
    }
    if (health === 'Healthy' || health === 'Unjudged') {
      if (generation !== undefined) this.generations[position] = generation;
      // Its health may be that of whatever someone else keeps writing to it.
      const { state, reason: why = state } = record?.status ?? { state: 'InSync' };
      return state === 'Contested' || state === 'Failed' ? { object, health: 'Unknown', reason: why } : undefined;
    }
    const healthyAt = this.generations[position];
    const isAdjusting = health === 'Progressing' && !podsFail && (isBehind || (generation ?? 0) > (healthyAt ?? 0));
    if (healthyAt !== undefined && isAdjusting) return undefined;
    // Otherwise a later stamp would pass for the cause.
    delete this.generations[position];
    return { object, health, reason };
  }
}
