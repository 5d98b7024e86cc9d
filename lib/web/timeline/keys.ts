import type { ObjectChange } from '../../contract/changes.ts';
import { rowKey, type TimelineRow } from './model.ts';

export function rowIndexOf(rows: readonly TimelineRow[], change: ObjectChange | undefined): number {
  const key = change && rowKey(change);
  return rows.findIndex((row) => row.key === key);
}

/** Returns the change that a key moves the cursor to, or undefined if the key does not move it. */
export function moveCursor(
  rows: readonly TimelineRow[],
  from: ObjectChange,
  key: string,
  page: number,
): ObjectChange | undefined {
  const index = rowIndexOf(rows, from);
  const along = new Map([
    ['ArrowLeft', -1],
    ['ArrowRight', 1],
  ]).get(key);
  if (along !== undefined) {
    const changes: ObjectChange[] = rows[index]?.changes ?? [];
    return changes[changes.indexOf(from) + along] ?? from;
  }
  const down = new Map([
    ['ArrowUp', -1],
    ['ArrowDown', 1],
    ['PageUp', -page],
    ['PageDown', page],
    ['Home', -Infinity],
    ['End', Infinity],
  ]).get(key);
  if (down === undefined) return undefined;
  const distance = ({ time }: ObjectChange): number => Math.abs(time - from.time);
  const row = rows[Math.min(Math.max(index + down, 0), rows.length - 1)];
  return row?.changes.reduce((best, change) => (distance(change) < distance(best) ? change : best));
}
