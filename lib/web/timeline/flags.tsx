import type { VNode } from 'preact';
import { hashOf, type PageState } from '../view.ts';
import { absoluteRange, around, type Scale } from './range.ts';
import type { RevisionMark } from './revisions.ts';

const LONGEST_NAME = 16;
const MOST_DESCRIBED = 10;

interface Flag {
  x: number;
  marks: [RevisionMark, ...RevisionMark[]];
}

function isOfOneBundle({ marks }: Flag): boolean {
  return marks.every(({ bundle }) => bundle === marks[0].bundle);
}

function labelOf(flag: Flag): string {
  const [{ bundle, number }, ...rest] = flag.marks;
  if (!isOfOneBundle(flag)) return `${flag.marks.length} revisions`;
  const name = bundle.length > LONGEST_NAME ? `${bundle.slice(0, LONGEST_NAME - 1)}…` : bundle;
  return `${name} ${number}${rest.length > 0 ? `–${rest.at(-1)?.number}` : ''}`;
}

/** The label is set in a monospace font, so its width is known before it is drawn. */
function boxOf(flag: Flag, scale: Scale): { left: number; width: number } {
  const width = Math.max(44, Math.ceil(labelOf(flag).length * 6.7) + 12);
  return { left: Math.max(0, Math.min(flag.x, scale.width - width)), width };
}

/** Revisions whose labels would overlap share one. */
function flagsOf(marks: readonly RevisionMark[], scale: Scale): Flag[] {
  const flags: Flag[] = [];
  for (const mark of marks) {
    let flag: Flag = { x: Math.round(scale.x(Math.min(mark.time, scale.range.to))), marks: [mark] };
    for (let last; (last = flags.at(-1)); flags.pop()) {
      const { left, width } = boxOf(last, scale);
      if (left + width + 2 <= boxOf(flag, scale).left) break;
      flag = { x: last.x, marks: [...last.marks, ...flag.marks] };
    }
    flags.push(flag);
  }
  return flags;
}

interface FlagsProps {
  marks: readonly RevisionMark[];
  scale: Scale;
  height: number;
  view: PageState;
}

/** Draws the revisions under the time axis. Each leads to its bundle. A flag of several bundles zooms in on them. */
export function Flags({ marks, scale, height, view }: FlagsProps): VNode {
  const linkOf = (flag: Flag): PageState => {
    const [from, to] = [flag.marks[0].time, flag.marks.at(-1)?.time ?? 0];
    if (isOfOneBundle(flag)) return { view: 'bundle', bundle: flag.marks[0].bundle };
    return { ...view, ...absoluteRange(around((from + to) / 2, 1.5 * (to - from), Infinity)) };
  };
  const top = (height - 18) / 2;
  return (
    <svg class="flags" height={height} role="group" aria-label="Revisions">
      <path d={marks.map(({ time }) => `M${Math.round(scale.x(time)) + 0.5} 0V${top + 4}`).join('')} />
      {flagsOf(marks, scale).map((flag) => {
        const { left, width } = boxOf(flag, scale);
        const lines = flag.marks.slice(0, MOST_DESCRIBED).map(({ description }) => description);
        const more = flag.marks.length - lines.length;
        return (
          <a href={hashOf(linkOf(flag))}>
            <title>{[...lines, ...(more > 0 ? [`and ${more} more`] : [])].join('\n')}</title>
            <rect class="target" x={left} width={width} height={height} />
            <rect class="flag" x={left} y={top} width={width} height="18" rx="4" />
            <text x={left + width / 2} y={top + 13}>
              {labelOf(flag)}
            </text>
          </a>
        );
      })}
    </svg>
  );
}
