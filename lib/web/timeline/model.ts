import { formatLocal } from '../../common/when.ts';
import type { GapItem, ObjectChange, TimelineItem } from '../../contract/changes.ts';
import { fullName, preciseTime } from '../format.ts';
import type { TimeRange, Scale } from './range.ts';

export const CHANGE_TYPES = {
  modified: 'Changed',
  created: 'Created',
  deleted: 'Deleted',
  drift: 'Drift',
  repair: 'Repair',
  applied: 'Applied',
} as const;
export type ChangeType = keyof typeof CHANGE_TYPES;

export function changeTypeOf({ action, drift, write }: ObjectChange): ChangeType {
  if (action === 'deleted') return 'deleted';
  if (drift) return 'drift';
  if (write) return write.cause === 'repair' ? 'repair' : 'applied';
  return action === 'modified' ? 'modified' : 'created';
}

export function titleOf(change: ObjectChange): string {
  const { action, drift } = change;
  if (action === 'existing') return 'First seen';
  if (action === 'replaced') return 'Replaced';
  return action === 'deleted' && drift ? 'Deleted (drift)' : CHANGE_TYPES[changeTypeOf(change)];
}

export function describeChange(change: ObjectChange): string {
  const by = change.managers.length > 0 ? `, written by ${change.managers.join(', ')}` : '';
  const when = `${change.inGap ? 'in the gap before' : 'at'} ${preciseTime(change.time)}`;
  return `${titleOf(change)}: ${change.kind} ${fullName(change)} ${when}${by}`;
}

const REASONS: Record<GapItem['reason'], string> = {
  'watch expired': 'the watch expired before it could resume',
  'new epoch': 'the cluster was rebuilt or restored',
  'before history': 'before history begins',
};

export function describeGap({ resource, time, until, reason }: GapItem): string {
  return `${resource ?? 'All resources'}, ${formatLocal(time)} to ${formatLocal(until)}: ${REASONS[reason]}`;
}

export interface TimelineRow {
  key: string;
  /** Oldest first. */
  changes: [ObjectChange, ...ObjectChange[]];
}

export interface TimelineModel {
  rows: TimelineRow[];
  changes: ObjectChange[];
  gaps: GapItem[];
  /**
   * The time at which history begins, if the range starts before that. It is Infinity if the whole range is earlier.
   */
  historyFrom?: number;
}

/** Returns a key that sorts rows by namespace, name and kind. */
export function rowKey({ namespace = '', kind, name, resource }: ObjectChange): string {
  return `${namespace} ${name} ${kind} ${resource}`;
}

export function modelOf(items: readonly TimelineItem[], { from, to }: TimeRange): TimelineModel {
  const changes = items.filter((item) => item.type === 'change').filter(({ time }) => time >= from && time <= to);
  const gaps = items.filter((item) => item.type === 'gap').filter(({ time, until }) => until >= from && time <= to);
  const rows = new Map<string, TimelineRow>();
  for (const change of changes) {
    const key = rowKey(change);
    const row = rows.get(key);
    if (row === undefined) rows.set(key, { key, changes: [change] });
    else row.changes.push(change);
  }
  const before = gaps.find(({ reason, resource }) => reason === 'before history' && resource === undefined);
  const historyFrom = before && (before.until < to ? before.until : Infinity);
  return { historyFrom, rows: [...rows.values()].sort((a, b) => (a.key < b.key ? -1 : 1)), changes, gaps };
}

export interface Mark {
  x: number;
  type: ChangeType;
  changes: [ObjectChange, ...ObjectChange[]];
}

const MARK_WIDTH = 18;

/**
 * A repair follows its drift within a pixel, and neither may hide the other. So where marks would overlap, those of
 * one type become one with a count, and the others stand side by side:  drift, repair, drift, repair  →  ▲² ◆²
 */
export function marksOf(changes: readonly ObjectChange[], scale: Scale): Mark[] {
  const marks: Mark[] = [];
  for (const change of changes) {
    const [x, type] = [scale.x(change.time), changeTypeOf(change)];
    const near = marks.slice(-Object.keys(CHANGE_TYPES).length).filter((mark) => mark.x > x - MARK_WIDTH);
    const alike = near.find((mark) => mark.type === type);
    if (alike) alike.changes.push(change);
    else marks.push({ x: Math.max(x, (near.at(-1)?.x ?? -Infinity) + MARK_WIDTH), type, changes: [change] });
  }
  // Move back the marks that were pushed past the right edge, and reduce the spacing if the row is full.
  let limit = scale.x(scale.range.to);
  const spacing = Math.min(MARK_WIDTH, (limit - scale.x(scale.range.from)) / Math.max(1, marks.length - 1));
  for (const mark of marks.toReversed()) limit = (mark.x = Math.min(mark.x, limit)) - spacing;
  return marks;
}
