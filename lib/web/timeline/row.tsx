import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import type { ObjectChange } from '../../contract/changes.ts';
import { addressOf } from '../change/address.ts';
import { counted, fullName } from '../format.ts';
import { Icon } from '../icons.tsx';
import { Gaps } from './axis.tsx';
import type { Outage } from './gaps.ts';
import { Shape } from './glyphs.tsx';
import type { ChartCell } from './keys.ts';
import { marksOf, type Mark } from './marks.ts';
import type { TimelineRow } from './model.ts';
import type { Scale } from './range.ts';
import type { ChartSizes } from './sizes.ts';
import { changeTypeOf, describeChange, type ChangeType } from './words.ts';

export const CURSOR_ID = 'chart-cursor';

export interface Track {
  scale: Scale;
  sizes: ChartSizes;
  gaps: Outage[];
  /** The grid lines, as a path. */
  lines: string;
  /** From this time on, nothing is loaded. */
  loadedTo?: number;
  selected?: ObjectChange;
  /** The cell that has the keyboard's focus. */
  cursor?: ChartCell;
  isUnfolded: (row: TimelineRow) => boolean;
  onFold: (row: TimelineRow) => void;
  onOpen: (cell: ChartCell) => void;
}

function typeIn({ owner }: TimelineRow, change: ObjectChange): ChangeType {
  return change.root && owner === undefined ? 'folded' : changeTypeOf(change);
}

/** A line back from each mark that has no exact time, to the earliest time that it can have. */
function spansOf(marks: readonly Mark[], scale: Scale, y: number): string {
  const spans = marks.map(({ x, changes }) => {
    const earliest = changes.find((change) => change.earliest !== undefined)?.earliest;
    if (earliest === undefined) return '';
    const start = Math.round(scale.band(earliest, earliest).x) + 0.5;
    return `M${start} ${y - 3}v6m0-3H${Math.max(start, x - 7)}`;
  });
  return spans.join('');
}

export function ObjectRow({ row, index, track }: { row: TimelineRow; index: number; track: Track }): VNode {
  const { scale, sizes, gaps, lines, loadedTo, selected, onOpen } = track;
  const { object, owned, owner, changes } = row;
  const marks = useMemo(() => marksOf(changes, scale, (change) => typeIn(row, change)), [row, scale]);
  const ownGaps = useMemo(() => {
    const own = new Set(changes.map(({ resource }) => resource));
    return gaps.filter(({ resources }) => resources?.some((resource) => own.has(resource)) ?? true);
  }, [row, gaps]);
  const name = `${object.kind} ${fullName(object)}`;
  const latest = changes.findLast((change) => typeIn(row, change) !== 'folded') ?? changes.at(-1) ?? changes[0];
  const fold = `${counted(owned.length, 'object')} under ${name}`;
  return (
    <div
      class={owner === undefined ? 'row' : 'row owned'}
      role="row"
      aria-rowindex={index + 1}
      aria-selected={selected !== undefined && changes.includes(selected)}
    >
      <div class="label" role="rowheader">
        {owned.length > 0 && (
          <button
            class="fold"
            tabIndex={-1}
            aria-label={fold}
            title={fold}
            aria-expanded={track.isUnfolded(row)}
            onClick={() => track.onFold(row)}
          >
            <Icon name="later" />
          </button>
        )}
        <span class="kind">{object.kind}</span>
        <span class="name" title={name} onClick={() => onOpen({ row, change: latest })}>
          {object.namespace && owner === undefined && <span class="muted">{object.namespace}/</span>}
          {object.name}
        </span>
        {owned.length > 0 && (
          <span class="count" aria-hidden="true">
            +{owned.length}
          </span>
        )}
      </div>
      <svg height={sizes.track} role="none">
        <g aria-hidden="true">
          <path class="ticks" d={lines} />
          <Gaps gaps={ownGaps} scale={scale} />
          {loadedTo !== undefined && <rect class="unloaded" {...scale.band(loadedTo, Infinity)} height="100%" />}
          <path class="spans" d={spansOf(marks, scale, sizes.track / 2)} />
        </g>
        {/* Ticks come and go with the zoom, and a mark that is being clicked must not turn into one. */}
        {marks.map((mark) => (
          <MarkCell key={addressOf(mark.face)} mark={mark} row={row} track={track} />
        ))}
      </svg>
    </div>
  );
}

function MarkCell({
  mark: { x, changes, face, type },
  row,
  track,
}: {
  mark: Mark;
  row: TimelineRow;
  track: Track;
}): VNode {
  const { sizes, cursor, selected, onOpen } = track;
  const { width, height } = sizes.mark;
  const pointed = cursor?.row === row ? changes.find((change) => change === cursor.change) : undefined;
  const open = changes.find((change) => change === selected);
  const change = pointed ?? open ?? face;
  // Each click on a mark that stands for several changes opens the next.
  const next = open ? (changes[changes.indexOf(open) + 1] ?? changes[0]) : face;
  // The ticks that have joined a deletion do not make it several deletions.
  const count = type === 'folded' ? changes.length : changes.filter((one) => typeIn(row, one) !== 'folded').length;
  const more = changes.length > 1 ? ` (${changes.indexOf(change) + 1} of ${changes.length} here)` : '';
  return (
    <g
      id={pointed && CURSOR_ID}
      class={`mark${open ? ' open' : ''}${pointed ? ' cursor' : ''}`}
      role="gridcell"
      transform={`translate(${Math.round(x)} ${sizes.track / 2})`}
      onClick={() => onOpen({ row, change: next })}
    >
      <title>{describeChange(change) + more}</title>
      <rect class="target" x={-width / 2} y={-height / 2} width={width} height={height} />
      <rect class="ring" x="-9" y="-12" width="18" height="24" rx="5" />
      <Shape type={type} />
      {count > 1 && (
        <text x="4" y="-6">
          {count > 99 ? '99+' : count}
        </text>
      )}
    </g>
  );
}
