import type { TargetedPointerEvent, VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import type { ObjectChange } from '../../contract/changes.ts';
import { describeOutage, type Outage } from './gaps.ts';
import type { TimelineModel } from './model.ts';
import type { TimeRange, Scale } from './range.ts';

const HEIGHT = 56;
const BAR = { width: 6, tallest: 26 };
const SHORTEST_DRAG = 5;

/** Gaps that touch on the screen are drawn as one, since every resource can have its own. */
export function Gaps({ gaps, scale }: { gaps: readonly Outage[]; scale: Scale }): VNode {
  const bands: { x: number; width: number; first: Outage; others: number }[] = [];
  for (const gap of gaps.toSorted((a, b) => a.time - b.time)) {
    const [band, last] = [scale.band(gap.time, gap.until), bands.at(-1)];
    if (last === undefined || band.x > last.x + last.width) bands.push({ ...band, first: gap, others: 0 });
    else Object.assign(last, { width: Math.max(last.width, band.x + band.width - last.x), others: last.others + 1 });
  }
  return (
    <>
      {bands.map(({ x, width, first, others }) => (
        <rect class="gap" x={x} width={width} height="100%">
          <title>{`${describeOutage(first)}${others > 0 ? `, and ${others} more` : ''}`}</title>
        </rect>
      ))}
    </>
  );
}

function barsOf(changes: readonly ObjectChange[], scale: Scale): string {
  const counts = new Map<number, number>();
  for (const { time } of changes) {
    const slot = Math.floor(scale.x(Math.min(time, scale.range.to)) / BAR.width);
    counts.set(slot, (counts.get(slot) ?? 0) + 1);
  }
  const most = Math.max(4, ...counts.values());
  const heightOf = (count: number): number => Math.max(3, Math.round(BAR.tallest * Math.sqrt(count / most)));
  return [...counts]
    .map(([slot, n]) => `M${slot * BAR.width} ${HEIGHT}v-${heightOf(n)}h${BAR.width - 1}V${HEIGHT}`)
    .join('');
}

interface AxisProps {
  model: TimelineModel;
  scale: Scale;
  ticks: { time: number; label: string }[];
  onZoom: (range: TimeRange) => void;
}

/** Draws the time axis, with a histogram of the changes. Dragging across it zooms. */
export function Axis({ model, scale, ticks, onZoom }: AxisProps): VNode {
  const [drag, setDrag] = useState<[start: number, end: number]>();
  const bars = useMemo(() => barsOf(model.changes, scale), [model, scale]);
  const xOf = ({ clientX, currentTarget }: TargetedPointerEvent<SVGSVGElement>): number =>
    Math.min(Math.max(clientX - currentTarget.getBoundingClientRect().left, 0), scale.width);
  const start = (event: TargetedPointerEvent<SVGSVGElement>): void => {
    if (event.button !== 0) return;
    event.currentTarget.setPointerCapture(event.pointerId);
    setDrag([xOf(event), xOf(event)]);
  };
  const end = (event: TargetedPointerEvent<SVGSVGElement>): void => {
    const ends = [drag?.[0] ?? xOf(event), xOf(event)];
    const [left, right] = [Math.min(...ends), Math.max(...ends)];
    if (right - left >= SHORTEST_DRAG) onZoom({ from: scale.time(left), to: scale.time(right) });
    setDrag(undefined);
  };
  const labelled = ticks.filter(({ time }) => scale.x(time) > 32 && scale.x(time) < scale.width - 32);
  return (
    <svg
      class="axis"
      height={HEIGHT}
      onPointerDown={start}
      onPointerMove={(event) => drag && setDrag([drag[0], xOf(event)])}
      onPointerUp={end}
      onPointerCancel={() => setDrag(undefined)}
    >
      <title>Drag to zoom</title>
      <svg y="24" height={HEIGHT - 24}>
        <Gaps
          gaps={[...model.outages, ...model.gaps.filter(({ reason }) => reason === 'before history')]}
          scale={scale}
        />
      </svg>
      {labelled.map(({ time, label }) => (
        <text x={scale.x(time)} y="17">
          {label}
        </text>
      ))}
      <path class="ticks" d={ticks.map(({ time }) => `M${Math.round(scale.x(time)) + 0.5} 23V${HEIGHT}`).join('')} />
      <path class="bars" d={bars} />
      {drag && <rect class="brush" x={Math.min(...drag)} width={Math.abs(drag[1] - drag[0])} height="100%" />}
    </svg>
  );
}
