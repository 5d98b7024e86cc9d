import type { ComponentChildren, RefObject, VNode } from 'preact';
import { useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import type { ObjectChange } from '../../contract/changes.ts';
import { addressOf } from '../change/address.ts';
import type { PageState } from '../view.ts';
import { Axis } from './axis.tsx';
import { Flags } from './flags.tsx';
import { Legend } from './glyphs.tsx';
import { moveCursor, type ChartCell } from './keys.ts';
import type { TimelineModel, TimelineRow } from './model.ts';
import { Scale, ticksOf, type TimeRange } from './range.ts';
import type { RevisionMark } from './revisions.ts';
import { CURSOR_ID, ObjectRow, type Track } from './row.tsx';
import { chartSizes, useSize } from './sizes.ts';
import { describeChange } from './words.ts';

const EXTRA_ROWS = 4;
const TICK_WIDTH = 100;

interface ChartProps extends Pick<Track, 'selected' | 'loadedTo'> {
  view: PageState;
  revisions: readonly RevisionMark[];
  onOpen: (change: ObjectChange) => void;
  model: TimelineModel;
  range: TimeRange;
  summary: ComponentChildren;
  /** This is shown when there are no rows. */
  children: ComponentChildren;
  grid: RefObject<HTMLDivElement | null>;
  onZoom: (range: TimeRange) => void;
  /** Zooms by `factor` around `centre`, and pans by `shift`, which is a fraction of the range. */
  onStep: (factor: number, shift: number, centre?: number) => void;
}

const STEPS = new Map<string, [factor: number, shift: number]>([
  ['+', [0.5, 0]],
  ['=', [0.5, 0]],
  ['-', [2, 0]],
  ['[', [1, -0.5]],
  [']', [1, 0.5]],
]);

/** Returns the rows to show. Owners start folded, unless a filter by kind has asked for what they own. */
function useFolding(
  { rows: all }: TimelineModel,
  startsUnfolded: boolean,
): { rows: TimelineRow[] } & Pick<Track, 'isUnfolded' | 'onFold'> {
  const [chosen, setChosen] = useState<ReadonlyMap<string, boolean>>(new Map());
  const isUnfolded = ({ key }: TimelineRow): boolean => chosen.get(key) ?? startsUnfolded;
  const rows = useMemo(
    () => all.flatMap((row) => (isUnfolded(row) ? [row, ...row.owned] : row)),
    [all, chosen, startsUnfolded],
  );
  return { rows, isUnfolded, onFold: (row) => setChosen(new Map(chosen).set(row.key, !isUnfolded(row))) };
}

/** Renders only the visible rows, so that the document stays small with thousands of objects. */
export function Chart(props: ChartProps): VNode {
  const { model, range, view, revisions, summary, children, grid, selected, loadedTo, onOpen, onZoom, onStep } = props;
  const { rows, isUnfolded, onFold } = useFolding(model, view.kind !== undefined);
  const ruler = useRef<HTMLDivElement>(null);
  const [{ width }, { height }] = [useSize(ruler), useSize(grid)];
  const sizes = chartSizes();
  const [top, setTop] = useState(0);
  const [pointed, setPointed] = useState<{ key: string; address: string }>();
  const scale = useMemo(() => new Scale(range, width, sizes.mark.width), [range.from, range.to, width, sizes]);
  const ticks = useMemo(() => ticksOf(range, Math.max(2, width / TICK_WIDTH)), [scale]);
  const lines = ticks.map(({ time }) => `M${Math.round(scale.x(time)) + 0.5} 0V${sizes.track}`).join('');
  const cursor = useMemo((): ChartCell | undefined => {
    const row = rows.find(({ key }) => key === pointed?.key) ?? rows[0];
    return row && { row, change: row.changes.find((one) => addressOf(one) === pointed?.address) ?? row.changes[0] };
  }, [rows, pointed]);

  function point({ row, change }: ChartCell): void {
    const [box, y] = [grid.current, rows.indexOf(row) * sizes.row];
    setPointed({ key: row.key, address: addressOf(change) });
    if (box === null) return;
    box.scrollTop = Math.min(y, Math.max(box.scrollTop, y + sizes.row - box.clientHeight));
    setTop(box.scrollTop);
  }
  useLayoutEffect(() => {
    if (selected === undefined) return;
    const row = cursor?.change === selected ? cursor.row : rows.findLast(({ changes }) => changes.includes(selected));
    if (row) point({ row, change: selected });
  }, [selected, model.rows.length]);

  function open(cell: ChartCell): void {
    point(cell);
    onOpen(cell.change);
  }
  /** Folds or unfolds the cell's owner. The cursor moves there, because its own row may go. */
  function fold({ row, change }: ChartCell): void {
    const owner = rows.find(({ key }) => key === row.owner) ?? row;
    point({ row: owner, change });
    onFold(owner);
    grid.current?.focus();
  }

  function onKeyDown(event: KeyboardEvent): void {
    if (event.metaKey || (event.ctrlKey !== event.altKey && !event.getModifierState('AltGraph'))) return;
    const step = STEPS.get(event.key);
    const next = cursor && moveCursor(rows, cursor, event.key, Math.max(1, Math.floor(height / sizes.row) - 1));
    if (step) onStep(...step, step[0] < 1 ? cursor?.change.time : undefined);
    else if (next) point(next);
    else if (cursor && (event.key === 'Enter' || event.key === ' ')) open(cursor);
    else if (cursor && event.key.toLowerCase() === 'f') fold(cursor);
    else return;
    event.preventDefault();
  }

  const count = Math.ceil(height / sizes.row) + 2 * EXTRA_ROWS;
  const start = Math.max(0, Math.min(Math.floor(top / sizes.row) - EXTRA_ROWS, rows.length - count));
  const shown = rows.slice(start, start + count);
  const hasOwners = model.rows.some(({ owned }) => owned.length > 0);
  const track: Track = {
    scale,
    sizes,
    gaps: model.gaps,
    lines,
    loadedTo,
    selected,
    cursor,
    isUnfolded,
    onFold: (row) => fold({ row, change: row.changes[0] }),
    onOpen: open,
  };
  return (
    <div class={hasOwners ? 'chart card folds' : 'chart card'}>
      <div class="ruler">
        <div class="summary" role="status">
          {summary}
        </div>
        <div ref={ruler}>
          <Axis model={model} scale={scale} ticks={ticks} onZoom={onZoom} />
          {revisions.length > 0 && <Flags marks={revisions} scale={scale} height={sizes.mark.height} view={view} />}
        </div>
      </div>
      <div
        class="rows"
        ref={grid}
        role={rows.length > 0 ? 'grid' : 'group'}
        tabIndex={0}
        aria-label="Changes by object"
        aria-describedby="keys"
        aria-rowcount={rows.length || undefined}
        aria-activedescendant={cursor && shown.includes(cursor.row) ? CURSOR_ID : undefined}
        onScroll={({ currentTarget }) => setTop(currentTarget.scrollTop)}
        onKeyDown={onKeyDown}
      >
        {rows.length === 0 && children}
        <svg class="spacer" height={start * sizes.row} aria-hidden="true" />
        {shown.map((row, i) => (
          <ObjectRow key={row.key} row={row} index={start + i} track={track} />
        ))}
        <svg class="spacer" height={(rows.length - start - shown.length) * sizes.row} aria-hidden="true" />
      </div>
      <p class="pointed" aria-hidden="true">
        <span>{cursor && describeChange(cursor.change)}</span>
        <span class="muted">Click a mark to see what changed. Drag across the clock to zoom.</span>
      </p>
      <footer>
        <Legend />
        <p id="keys" class="muted">
          <kbd>↑↓←→</kbd> move <kbd>Enter</kbd> open{' '}
          {hasOwners && (
            <>
              <kbd>F</kbd> fold{' '}
            </>
          )}
          <kbd>+ −</kbd> zoom <kbd>[ ]</kbd> pan
        </p>
      </footer>
    </div>
  );
}
