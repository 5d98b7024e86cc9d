import type { ObjectChange, RootOwner } from '../../contract/changes.ts';
import { mergeOutages, outageOf, type Outage } from './gaps.ts';
import type { Pages } from './load.ts';
import type { TimeRange } from './range.ts';

export interface TimelineRow {
  key: string;
  object: RootOwner;
  /** Oldest first. An owner's row also has the changes that controllers made for it, which have `root`. */
  changes: [ObjectChange, ...ObjectChange[]];
  /** The objects that controllers changed for this one, in the order of their first change. */
  owned: TimelineRow[];
  /** The key of the row that this one unfolds from. */
  owner?: string;
}

export interface TimelineModel {
  rows: TimelineRow[];
  /** How many objects changed. */
  objects: number;
  changes: ObjectChange[];
  /** Those of each resource, and the time before history. */
  gaps: Outage[];
  /** One for each time that recording was interrupted. */
  outages: Outage[];
  /**
   * The time at which history begins, if the range starts before that. It is Infinity if the whole range is earlier.
   */
  historyFrom?: number;
}

/** Returns a key that sorts rows by namespace, name and kind. */
function keyOf({ namespace = '', kind, name, resource }: RootOwner): string {
  return `${namespace} ${name} ${kind} ${resource}`;
}

function rowsOf(
  changes: readonly ObjectChange[],
  objectOf: (change: ObjectChange) => RootOwner,
  owner?: string,
): TimelineRow[] {
  const rows = new Map<string, TimelineRow>();
  for (const change of changes) {
    const object = objectOf(change);
    const key = owner === undefined ? keyOf(object) : `${owner} ${keyOf(object)}`;
    const row = rows.get(key);
    if (row === undefined) rows.set(key, { key, object, changes: [change], owned: [], owner });
    else row.changes.push(change);
  }
  return [...rows.values()];
}

export function modelOf(
  { items, absences }: Pick<Pages, 'items' | 'absences'>,
  { from, to }: TimeRange,
): TimelineModel {
  const changes = items
    .filter((item) => item.type === 'change')
    .filter(({ time, earliest = time }) => time >= from && earliest <= to);
  const gaps = [...items.filter((item) => item.type === 'gap'), ...absences]
    .map(outageOf)
    .filter(({ time, until }) => until >= from && time <= to);
  const rows = rowsOf(changes, (change) => change.root ?? change).sort((a, b) => (a.key < b.key ? -1 : 1));
  for (const row of rows)
    row.owned = rowsOf(
      row.changes.filter(({ root }) => root),
      (change) => change,
      row.key,
    );
  const before = gaps.find(({ reason, resources }) => reason === 'before history' && resources === undefined);
  return {
    rows,
    objects: new Set(changes.map(keyOf)).size,
    changes,
    gaps,
    outages: mergeOutages(gaps.filter(({ reason }) => reason !== 'before history')),
    historyFrom: before && (before.until < to ? before.until : Infinity),
  };
}
