import pMap from 'p-map';
import type { IndexEntry } from '../../bundles/contents.ts';
import { chunked } from '../../common/streams.ts';
import { SECOND } from '../../common/time.ts';
import type { Holdup } from '../../contract/rollouts.ts';
import { clusterHealth } from '../../history/read/health.ts';
import { readRecordsOf, type ObjectRecord } from '../../inventory/records.ts';
import { identityOf, objectId } from '../../manifests/manifests.ts';
import type { WritingContext } from '../context.ts';
import { CONCURRENCY } from '../order.ts';
import { RecordedHealth, type ObjectHealth } from '../recorded-health.ts';

const SLICE = 300;
/**
 * A custom resource that reports no generation keeps its old status, or none, until its controller acts. It may have no
 * controller at all, so a gate waits only this long for one.
 */
export const CONTROLLER_WAIT = 3 * SECOND;

interface Judged {
  holdup: Holdup | undefined;
  found: ObjectHealth;
  /** This revision wrote the object. Otherwise it had this manifest already. */
  isWritten: boolean;
}

/** Finds the objects that hold a rollout up. It reads only the table. */
export class Gates {
  /** See `Progress.generations`. */
  readonly generations: Record<string, number>;
  readonly #context: WritingContext;
  readonly #positions: ReadonlyMap<IndexEntry, number>;
  readonly #judged = new Map<IndexEntry, Judged>();
  #health: Promise<RecordedHealth> | undefined;

  constructor(context: WritingContext, generations: Record<string, number>) {
    this.#context = context;
    this.generations = { ...generations };
    this.#positions = new Map(context.index.entries.map((entry, i) => [entry, i]));
  }

  /** What is wrong with objects that have passed their gate. */
  async holdupsAmong(entries: readonly IndexEntry[]): Promise<Holdup[]> {
    return (await this.#judgeAll(entries)).flatMap(({ holdup }) => holdup ?? []);
  }

  /**
   * What keeps a gate shut. `answersDueAt` ends the wait for controllers. That wait begins once history has all the
   * writes, since an answer takes as long to reach history as the write did.
   */
  async holdupsAt(
    entries: readonly IndexEntry[],
    dueAt: number | undefined,
  ): Promise<{ holdups: Holdup[]; answersDueAt: number | undefined }> {
    const judged = await this.#judgeAll(entries);
    // A failure from before this revision may be the very one that it mends, as by adding a missing Secret.
    const holdups = judged.flatMap(({ holdup, found, isWritten }): Holdup[] =>
      holdup?.health === 'Degraded' && !isWritten && found.generation !== undefined
        ? [{ ...holdup, health: 'Progressing', reason: `it had failed before this revision: ${holdup.reason}` }]
        : holdup
          ? [holdup]
          : [],
    );
    const unanswered = entries.find((_, i) => judged[i]?.isWritten && judged[i].found.isUnanswered);
    if (unanswered === undefined || judged.some(({ found }) => found.isBehind)) return { holdups, answersDueAt: dueAt };
    const now = this.#context.services.now();
    const answersDueAt = Math.min(dueAt ?? Infinity, now + CONTROLLER_WAIT);
    if (now >= answersDueAt) return { holdups, answersDueAt };
    const reason = 'its controller has not yet answered the write';
    const others = holdups.filter(({ object }) => object === undefined || objectId(object) !== objectId(unanswered));
    return { holdups: [...others, { object: identityOf(unanswered), health: 'Progressing', reason }], answersDueAt };
  }

  async #judgeAll(entries: readonly IndexEntry[]): Promise<Judged[]> {
    const { services, cluster, bundle, revision, desired } = this.#context;
    const unjudged = entries.filter((entry) => !this.#judged.has(entry));
    for (const slice of chunked(unjudged, SLICE)) {
      this.#health ??= clusterHealth(services, cluster.name).then((found) => new RecordedHealth(services, found));
      const [health, recordOf] = await Promise.all([this.#health, readRecordsOf(services.table, cluster.name, slice)]);
      const judge = async (entry: IndexEntry): Promise<void> => {
        const record = recordOf(entry);
        const found = await health.of(entry, record?.bundle === bundle ? record : undefined, desired.options);
        const isWritten = record?.applied?.writtenBy === revision;
        this.#judged.set(entry, { found, isWritten, holdup: this.#holdupOf(entry, record, found) });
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
    if (health === 'Healthy' || health === 'Unjudged') {
      if (generation !== undefined) this.generations[position] = generation;
      // Its health may be that of whatever someone else keeps writing to it.
      const { state, reason: why = state } = record?.status ?? { state: 'InSync' };
      return state === 'Contested' || state === 'Failed' ? { object, health: 'Unknown', reason: why } : undefined;
    }
    const healthyAt = this.generations[position];
    const isAdjusting = health === 'Progressing' && !podsFail && (isBehind || (generation ?? 0) > (healthyAt ?? 0));
    if (healthyAt !== undefined && isAdjusting) return undefined;
    // Forget that it was healthy, or the next stamp would raise its generation and make this look like an adjustment.
    delete this.generations[position];
    return { object, health, reason, podsFail: podsFail || undefined };
  }
}
