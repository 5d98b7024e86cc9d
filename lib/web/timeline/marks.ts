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
 * Controllers' ticks come by the dozen, and must not push a mark from its time. So the other marks are placed first. A
 * tick gets a place only where they leave room, and otherwise joins its neighbour.
 */
export function marksOf(
  changes: readonly ObjectChange[],
  scale: Scale,
  typeOf: (change: ObjectChange) => ChangeType,
): Mark[] {
  const { markWidth: width, range } = scale;
  const own = changes.filter((change) => typeOf(change) !== 'folded');
  const markOfOwn = placeInOrder(own, scale, typeOf).flatMap((mark) => mark.changes.map(() => mark));
  const marks: Mark[] = [];
  let passed = 0;
  for (const change of changes) {
    const [last, next] = [marks.at(-1), markOfOwn[passed]];
    const x = scale.x(Math.min(change.time, range.to));
    const isOwn = change === own[passed];
    if (isOwn) passed++;
    if (last !== undefined && (last === next || (!isOwn && x < last.x + width))) last.changes.push(change);
    else if (next !== undefined && (isOwn || x > next.x - width))
      marks.push(Object.assign(next, { changes: [change] }));
    else marks.push({ x, changes: [change], face: change, type: 'folded' });
  }
  return marks;
}

/**
 * A repair follows its drift within a pixel, and neither may hide the other. So marks that would overlap stand side by
 * side, in order, and only neighbours merge. A mark of several types shows the last, so a row ends as its object did:
 *
 *   created, changed, changed, deleted, repair  →  + ●² × ◆          drift, repair, and so on ten times  →  ▲ ◆ ▲ ◆ ◆¹⁶
 */
function placeInOrder(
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
  if (type !== mark.type) Object.assign(mark, { face, type });
}
