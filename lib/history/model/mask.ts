// Applies a stream's purges to its entries. Entries leave storage in two places only, `changesIn` in log.ts and
// `readPage` in snapshots.ts. Both apply the mask after the cache, and both demand the id that a head carries. So no
// reader can leave the mask out, and no cache needs to be cleared.
import type { FieldPath } from '../../kube/field-path.ts';
import { parseRedactedPath } from '../../kube/redaction-rules.ts';
import { membersOf } from '../../kube/scan.ts';
import { isBefore } from '../../kube/version.ts';
import type { Table } from '../../store/table.ts';
import type { Entry } from '../../wire/entries.ts';
import { hideInEntry } from '../../wire/redact.ts';
import { cacheOf, SMALL_BYTES } from './cache.ts';
import type { HeadId } from './head.ts';
import { streamName } from './keys.ts';
import { listPurges, type Copy, type Purge } from './purges.ts';

export class Mask {
  readonly id: HeadId;
  readonly purges: readonly Purge[];
  readonly #byKey = new Map<string, (Purge & { paths: FieldPath[] | undefined })[]>();

  constructor(id: HeadId, purges: readonly Purge[]) {
    this.id = id;
    this.purges = purges;
    for (const purge of purges) {
      const paths = purge.field === undefined ? undefined : [parseRedactedPath(purge.field)];
      this.#byKey.set(purge.key, [...(this.#byKey.get(purge.key) ?? []), { ...purge, paths }]);
    }
  }

  /** Returns the same array if it has nothing to hide. */
  apply<E extends Entry>(entries: E[]): E[] {
    if (!entries.some(({ key }) => this.#byKey.has(key))) return entries;
    const masked = entries.map((entry) => this.#hide(entry));
    return masked.some((entry, i) => entry !== entries[i]) ? masked : entries;
  }

  #hide<E extends Entry>(stored: E): E {
    let entry = stored;
    for (const purge of this.#byKey.get(stored.key) ?? []) {
      if (!covers(purge, this.id.epoch, stored)) continue;
      const { paths, copies = [] } = purge;
      const places = copies.filter((copy) => mayHold(stored, copy)).map(pathTo);
      entry = hideInEntry(entry, this.id.resource, paths && [...paths, ...places]);
    }
    return entry;
  }
}

/**
 * For a purge in epoch 2 up to version 50, of an object that still had the field:
 *
 *   epoch 1, any version                     hidden
 *   epoch 2, version 50, listed again at 90  hidden
 *   epoch 2, changed at 60                   shown, whatever its value
 *   epoch 2, deleted at 70                   hidden, since a deletion repeats the last content
 *   epoch 3, version 50, the same uid        hidden, since a restore or a reset lists it again
 */
function covers({ epoch, upTo, uids, liveUid }: Purge, entryEpoch: number, entry: Entry): boolean {
  const isOld = !isBefore(upTo, entry.version);
  if (entryEpoch < epoch || (entryEpoch === epoch && isOld)) return true;
  if (!isOld && liveUid === undefined) return false;
  const { uid, isEnding } = lifeOf(entry);
  return (isOld && uids.includes(uid)) || (isEnding && uid === liveUid);
}

/** This parses no object, since a version may be nested too deeply for that. */
export function lifeOf(entry: Entry): { uid: string; isEnding: boolean } {
  const metadata = new Map(membersOf(new Map(membersOf(entry.body)).get('metadata') ?? Buffer.from('{}')));
  const textOf = (name: string): string | undefined => {
    const value: unknown = JSON.parse(metadata.get(name)?.toString() ?? 'null');
    return typeof value === 'string' ? value : undefined;
  };
  return { uid: textOf('uid') ?? '', isEnding: isDeletion(entry) || textOf('deletionTimestamp') !== undefined };
}

function isDeletion(entry: Entry): boolean {
  return 'type' in entry && entry.type === 'DELETED';
}

/** The search for copies does not read deletions, so each of them counts. */
function mayHold(entry: Entry, { after, before }: Copy): boolean {
  const isAfter = after === undefined || isBefore(after, entry.version);
  return isDeletion(entry) || (isAfter && (before === undefined || isBefore(entry.version, before)));
}

function pathTo({ at }: Copy): FieldPath {
  return at.map((step) => (typeof step === 'number' ? step : { key: step }));
}

/** Purges never change, so they are read once for each number that a head has. */
export async function maskOf(table: Table, id: HeadId): Promise<Mask> {
  const { purged = 0 } = id;
  return cacheOf(table).read(`mask#${streamName(id)}#${purged}`, async () => {
    const purges = (await listPurges(table, id.cluster, id.resource)).slice(0, purged);
    if (purges.length < purged) throw new Error(`${id.resource} has had ${purged} purges, and some are missing`);
    return { value: new Mask(id, purges), size: SMALL_BYTES * (purged + 1) + JSON.stringify(purges).length };
  }) as Promise<Mask>;
}

export async function masked<E extends Entry>(table: Table, id: HeadId, entries: E[]): Promise<E[]> {
  return id.purged === undefined ? entries : (await maskOf(table, id)).apply(entries);
}
