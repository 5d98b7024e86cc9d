import type { ObjectChange } from '../../contract/changes.ts';
import type { TimelineRow } from './model.ts';

/** A place in the chart. A controller's change has two when it is unfolded: in its own row, and in its owner's. */
export interface ChartCell {
  row: TimelineRow;
  change: ObjectChange;
}

/** Returns the cell that a key moves the cursor to, or undefined if the key does not move it. */
export function moveCursor(
  rows: readonly TimelineRow[],
  from: ChartCell,
  key: string,
  page: number,
): ChartCell | undefined {
  const along = new Map([
    ['ArrowLeft', -1],
    ['ArrowRight', 1],
  ]).get(key);
  if (along !== undefined) {
    const { row, change } = from;
    return { row, change: row.changes[row.changes.indexOf(change) + along] ?? change };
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
  const distance = ({ time }: ObjectChange): number => Math.abs(time - from.change.time);
  const row = rows[Math.min(Math.max(rows.indexOf(from.row) + down, 0), rows.length - 1)];
  return row && { row, change: row.changes.reduce((best, one) => (distance(one) < distance(best) ? one : best)) };
}
