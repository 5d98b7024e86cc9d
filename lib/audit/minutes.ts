// Loads the audit log a minute at a time, and measures the forwarder's clock against it.
import { LRUCache } from 'lru-cache';
import { MINUTE } from '../common/time.ts';
import { listEpochs, type Epoch } from '../history/model/epochs.ts';
import { listHeads } from '../history/model/head.ts';
import type { EpochId } from '../history/model/keys.ts';
import { changeAt } from '../history/model/log.ts';
import { objectKey } from '../kube/resource.ts';
import type { Table } from '../store/table.ts';
import type { AuditedWrite } from './events.ts';
import { isProven, WATCH_LAG } from './join.ts';
import { auditedSince, writesInMinute } from './store.ts';

/** The writes that ended in one minute of one epoch. */
export interface AuditMinute {
  /** The writes to an object, and the deletions of a collection that may have included it. */
  to(resource: string, namespace: string | undefined, name: string): AuditedWrite[];
  /** How far the forwarder's clock was ahead of the API server's, if this minute shows it. */
  skew(): Promise<number | undefined>;
}

/** The log is searched this far to each side of a change. */
const SEARCHED = MINUTE / 2;
const MAX_CACHED_WRITES = 200_000;
const SKEW_SAMPLES = 4;
/** A few samples overstate the shortest time from a request to its watch event by up to about this much. */
const SKEW_MARGIN = 100;

/** An instance caches what it reads, so it must serve only one request. */
export class AuditLog {
  readonly #table: Table;
  readonly #cluster: string;
  readonly #minutes = new LRUCache<string, { minute: AuditMinute | undefined }>({ maxSize: MAX_CACHED_WRITES });
  #since: Promise<number | undefined> | undefined;
  #epochs: Promise<Epoch[]> | undefined;

  constructor(table: Table, cluster: string) {
    this.#table = table;
    this.#cluster = cluster;
  }

  /** This is the only request that a cluster with no audit source pays for. */
  async exists(): Promise<boolean> {
    return (await this.#auditedSince()) !== undefined;
  }

  /** The minutes around a time, nearest first. There are none if one is too large, since a part would mislead. */
  async around(epoch: number, time: number): Promise<AuditMinute[]> {
    const since = (await this.#auditedSince()) ?? Infinity;
    const numbers = new Set([time, time - SEARCHED, time + SEARCHED].map((one) => Math.floor(one / MINUTE)));
    const wanted = [...numbers].filter((number) => number * MINUTE >= since);
    const minutes = await Promise.all(wanted.map((number) => this.#minute(epoch, number)));
    return minutes.every((minute) => minute !== undefined) ? minutes : [];
  }

  #auditedSince(): Promise<number | undefined> {
    return (this.#since ??= auditedSince(this.#table, this.#cluster));
  }

  async #minute(epoch: number, number: number): Promise<AuditMinute | undefined> {
    const key = `${epoch} ${number}`;
    const known = this.#minutes.get(key);
    if (known !== undefined) return known.minute;
    const [epochs, all] = await Promise.all([
      (this.#epochs ??= listEpochs(this.#table, this.#cluster)),
      writesInMinute(this.#table, this.#cluster, number),
    ]);
    // After a restore the same versions are given out again, so only the epoch's own writes count.
    const from = epoch === 1 ? 0 : (epochs.find((one) => one.epoch === epoch)?.startedAt ?? Infinity);
    const until = epochs.find((one) => one.epoch > epoch)?.startedAt ?? Infinity;
    const writes = all?.filter(({ end }) => from <= end && end < until);
    const minute = writes && indexed(this.#table, { cluster: this.#cluster, epoch }, writes);
    this.#minutes.set(key, { minute }, { size: (writes?.length ?? 0) + 100 });
    return minute;
  }
}

function indexed(table: Table, epoch: EpochId, writes: readonly AuditedWrite[]): AuditMinute {
  const idOf = (resource: string, namespace = '', name = ''): string => `${resource} ${namespace} ${name}`;
  const byObject = new Map<string, AuditedWrite[]>();
  for (const write of writes) {
    const id = idOf(write.resource, write.namespace, write.name);
    if (byObject.get(id)?.push(write) === undefined) byObject.set(id, [write]);
  }
  let skew: Promise<number | undefined> | undefined;
  return {
    to: (resource, namespace, name) => [name, ''].flatMap((one) => byObject.get(idOf(resource, namespace, one)) ?? []),
    skew: () => (skew ??= measureSkew(table, epoch, writes)),
  };
}

/** Only writes that cannot be no-ops are sampled. A no-op would make the clock seem just wrong enough to blame it. */
async function measureSkew(table: Table, epoch: EpochId, writes: readonly AuditedWrite[]): Promise<number | undefined> {
  const proven = writes.filter(isProven).sort((a, b) => a.start - b.start);
  const step = Math.ceil(proven.length / SKEW_SAMPLES);
  const sampled = proven.filter((_, i) => i % step === 0);
  const heads = await listHeads(
    table,
    epoch,
    sampled.map(({ resource }) => resource),
  );
  const delays = await Promise.all(
    sampled.map(async ({ resource, namespace, name = '', version = '', start }) => {
      const id = heads.find((head) => head.id.resource === resource)?.id;
      const change = id && (await changeAt(table, id, objectKey(namespace, name), version));
      return change === undefined ? [] : [change.time - start];
    }),
  );
  return skewFrom(delays.flat());
}

/**
 * Takes the times from the start of some requests until the forwarder saw their changes.
 *
 *   4, 9, 600 → 0, the clocks agree      -2996, -2991 → -3096      5004, 5009 → 4904
 */
export function skewFrom(delays: readonly number[]): number | undefined {
  if (delays.length === 0) return undefined;
  const least = Math.min(...delays);
  return least >= 0 && least <= WATCH_LAG ? 0 : least - SKEW_MARGIN;
}
