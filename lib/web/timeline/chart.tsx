import type { ComponentChildren, RefObject, VNode } from 'preact';
import { useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import type { ObjectChange } from '../../contract/changes.ts';
import { Axis } from './axis.tsx';
import { Legend } from './glyphs.tsx';
import { moveCursor, rowIndexOf } from './keys.ts';
import { describeChange, type TimelineModel } from './model.ts';
import { Scale, ticksOf, type TimeRange } from './range.ts';
import { cellId, ObjectRow, ROW_HEIGHT, type Track } from './row.tsx';

const EXTRA_ROWS = 4;
const TICK_WIDTH = 100;

interface ChartProps extends Pick<Track, 'selected' | 'loadedTo' | 'onOpen'> {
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

function useSize(element: RefObject<HTMLElement | null>): { width: number; height: number } {
  const [size, setSize] = useState({ width: 0, height: 0 });
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([entry]) => entry && setSize(entry.contentRect));
    if (element.current) observer.observe(element.current);
    return () => observer.disconnect();
  }, []);
  return size;
}

/** Renders only the visible rows, so that the document stays small with thousands of objects. */
export function Chart(props: ChartProps): VNode {
  const { model, range, summary, children, grid, selected, loadedTo, onOpen, onZoom, onStep } = props;
  const { rows, changes, gaps } = model;
  const ruler = useRef<HTMLDivElement>(null);
  const [{ width }, { height }] = [useSize(ruler), useSize(grid)];
  const [top, setTop] = useState(0);
  const [pointed, setPointed] = useState<string>();
  const scale = useMemo(() => new Scale(range, width), [range.from, range.to, width]);
  const ticks = useMemo(() => ticksOf(range, Math.max(2, width / TICK_WIDTH)), [scale]);
  const lines = ticks.map(({ time }) => `M${Math.round(scale.x(time)) + 0.5} 0V${ROW_HEIGHT}`).join('');
  const cursor = useMemo(() => {
    const version = pointed?.split('-')[2];
    return changes.find((change) => change.version === version && cellId(change) === pointed) ?? rows[0]?.changes[0];
  }, [model, pointed]);

  function point(change: ObjectChange): void {
    const [box, y] = [grid.current, rowIndexOf(rows, change) * ROW_HEIGHT];
    setPointed(cellId(change));
    if (box === null || y < 0) return;
    box.scrollTop = Math.min(y, Math.max(box.scrollTop, y + ROW_HEIGHT - box.clientHeight));
    setTop(box.scrollTop);
  }
  useLayoutEffect(() => selected && point(selected), [selected, rows.length]);

  function onKeyDown(event: KeyboardEvent): void {
    if (event.metaKey || (event.ctrlKey !== event.altKey && !event.getModifierState('AltGraph'))) return;
    const step = STEPS.get(event.key);
    const next = cursor && moveCursor(rows, cursor, event.key, Math.max(1, Math.floor(height / ROW_HEIGHT) - 1));
    if (step) onStep(...step, step[0] < 1 ? cursor?.time : undefined);
    else if (next) point(next);
    else if (cursor && (event.key === 'Enter' || event.key === ' ')) onOpen(cursor);
    else return;
    event.preventDefault();
  }

  const count = Math.ceil(height / ROW_HEIGHT) + 2 * EXTRA_ROWS;
  const start = Math.max(0, Math.min(Math.floor(top / ROW_HEIGHT) - EXTRA_ROWS, rows.length - count));
  const shown = rows.slice(start, start + count);
  const track: Track = { scale, gaps, lines, loadedTo, selected, cursor, onOpen };
  return (
    <div class="chart card">
      <div class="ruler">
        <div class="summary" role="status">
          {summary}
        </div>
        <div ref={ruler}>
          <Axis model={model} scale={scale} ticks={ticks} onZoom={onZoom} />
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
        aria-activedescendant={cursor && cellId(cursor)}
        onScroll={({ currentTarget }) => setTop(currentTarget.scrollTop)}
        onKeyDown={onKeyDown}
      >
        {rows.length === 0 && children}
        <svg class="spacer" height={start * ROW_HEIGHT} aria-hidden="true" />
        {shown.map((row, i) => (
          <ObjectRow key={row.key} row={row} index={start + i} track={track} />
        ))}
        <svg class="spacer" height={(rows.length - start - shown.length) * ROW_HEIGHT} aria-hidden="true" />
      </div>
      <p class="pointed" aria-hidden="true">
        <span>{cursor && describeChange(cursor)}</span>
        <span class="muted">Click a mark to see what changed. Drag across the clock to zoom.</span>
      </p>
      <footer>
        <Legend />
        <p id="keys" class="muted">
          <kbd>↑↓←→</kbd> move <kbd>Enter</kbd> open <kbd>+ −</kbd> zoom <kbd>[ ]</kbd> pan
        </p>
      </footer>
    </div>
  );
}
