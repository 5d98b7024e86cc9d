import type { ObjectChange } from '../../contract/changes.ts';
import type { Scale } from './range.ts';
import type { ChangeType } from './words.ts';

export interface Mark {
  x: number;
  /** Consecutive changes, oldest first. */
  changes: [ObjectChange, ...ObjectChange[]];
  /** The change whose shape it has, and its type. */
  face: ObjectChange;
  type: ChangeType;
}

/** How many places a mark may be pushed to the right of its time. */
const MOST_SHIFT = 4;

/**
 * A repair follows its drift within a pixel, and neither may hide the other. So marks that would overlap stand side by
 * side, in order, and only neighbours merge. A mark of several types shows the last, so a row ends as its object did:
 *
 *   created, changed, changed, deleted, repair  →  + ●² × ◆          drift, repair, and so on ten times  →  ▲ ◆ ▲ ◆ ◆¹⁶
 */
export function marksOf(
  changes: readonly ObjectChange[],
  scale: Scale,
  typeOf: (change: ObjectChange) => ChangeType,
): Mark[] {
  const { markWidth: width, range } = scale;
  const marks: Mark[] = [];
  for (const change of changes) {
    const next: Mark = {
      x: scale.x(Math.min(change.time, range.to)),
      changes: [change],
      face: change,
      type: typeOf(change),
    };
    const last = marks.at(-1);
    const shift = last === undefined ? 0 : last.x + width - next.x;
    if (last === undefined || shift <= 0) marks.push(next);
    else if (last.type === next.type || shift > MOST_SHIFT * width) absorb(last, next);
    else marks.push({ ...next, x: last.x + width });
  }
  // Move back the marks that were pushed past the right edge. If the row is full, its first marks merge.
  let limit = scale.x(range.to);
  const room = Math.floor((limit - scale.x(range.from)) / width) + 1;
  for (const extra of marks.splice(1, Math.max(0, marks.length - room))) if (marks[0]) absorb(marks[0], extra);
  for (const mark of marks.toReversed()) limit = (mark.x = Math.min(mark.x, limit)) - width;
  return marks;
}

function absorb(mark: Mark, { changes, face, type }: Mark): void {
  for (const change of changes) mark.changes.push(change);
  // An owner's own change matters more than what followed from it.
  if (type !== mark.type && type !== 'folded') Object.assign(mark, { face, type });
}
