import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import type { GapItem, ObjectChange } from '../../contract/changes.ts';
import { fullName } from '../format.ts';
import { Gaps } from './axis.tsx';
import { Shape } from './glyphs.tsx';
import { describeChange, marksOf, type TimelineRow } from './model.ts';
import type { Scale } from './range.ts';

export const ROW_HEIGHT = 32;

export interface Track {
  scale: Scale;
  gaps: GapItem[];
  /** The grid lines, as a path. */
  lines: string;
  /** From this time on, nothing is loaded. */
  loadedTo?: number;
  selected?: ObjectChange;
  /** The change that has the keyboard's focus. */
  cursor?: ObjectChange;
  onOpen: (change: ObjectChange) => void;
}

export function cellId(change: ObjectChange): string {
  return `change-${change.epoch}-${change.version}-${encodeURIComponent(`${change.resource}/${fullName(change)}`)}`;
}

export function ObjectRow({ row, index, track }: { row: TimelineRow; index: number; track: Track }): VNode {
  const { scale, gaps, lines, loadedTo, selected, cursor, onOpen } = track;
  const [first] = row.changes;
  const marks = useMemo(() => marksOf(row.changes, scale), [row, scale]);
  const ownGaps = useMemo(() => gaps.filter(({ resource }) => (resource ?? first.resource) === first.resource), [gaps]);
  const among = (changes: ObjectChange[], one?: ObjectChange): ObjectChange | undefined =>
    changes.find((change) => change === one);
  return (
    <div class="row" role="row" aria-rowindex={index + 1} aria-selected={Boolean(among(row.changes, selected))}>
      <div class="label" role="rowheader" onClick={() => onOpen(row.changes.at(-1) ?? first)}>
        <span class="kind">{first.kind}</span>
        <span class="name" title={`${first.kind} ${fullName(first)}`}>
          {first.namespace && <span class="muted">{first.namespace}/</span>}
          {first.name}
        </span>
      </div>
      <svg height={ROW_HEIGHT} role="none">
        <g aria-hidden="true">
          <path class="ticks" d={lines} />
          <Gaps gaps={ownGaps} scale={scale} />
          {loadedTo !== undefined && <rect class="unloaded" {...scale.band(loadedTo, Infinity)} height="100%" />}
        </g>
        {marks.map(({ x, type, changes }) => {
          const [pointed, open] = [among(changes, cursor), among(changes, selected)];
          const change = pointed ?? open ?? changes[0];
          // Each click on a mark that stands for several changes opens the next.
          const next = changes[open ? changes.indexOf(open) + 1 : 0] ?? changes[0];
          const more = changes.length > 1 ? ` (${changes.indexOf(change) + 1} of ${changes.length} here)` : '';
          return (
            <g
              id={cellId(change)}
              class={`mark${open ? ' open' : ''}${pointed ? ' cursor' : ''}`}
              role="gridcell"
              transform={`translate(${Math.round(x)} ${ROW_HEIGHT / 2})`}
              onClick={() => onOpen(next)}
            >
              <title>{describeChange(change) + more}</title>
              <rect x="-9" y="-12" width="18" height="24" rx="5" />
              <Shape type={type} />
              {changes.length > 1 && (
                <text x="4" y="-6">
                  {changes.length > 99 ? '99+' : changes.length}
                </text>
              )}
            </g>
          );
        })}
      </svg>
    </div>
  );
}
