import type { VNode } from 'preact';
import { CHANGE_TYPES, type ChangeType } from './words.ts';

const SHAPES: Record<ChangeType, string> = {
  modified: 'M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0',
  created: 'M-5 0H5M0-5V5',
  deleted: 'M-4.2-4.2 4.2 4.2M4.2-4.2-4.2 4.2',
  drift: 'M0-6 6.2 5H-6.2Z',
  repair: 'M0-6.5 6.5 0 0 6.5-6.5 0Z',
  applied: 'M-4-4H4V4H-4Z',
  folded: 'M0-3.5V3.5',
};

const MEANINGS: Record<ChangeType, string> = {
  modified: 'An object was changed',
  created: 'An object was created, or replaced by another of its name',
  deleted: 'An object was deleted',
  drift: 'A change away from a bundle, which Tidemark undid',
  repair: 'Tidemark undid drift',
  applied: "Tidemark carried out a bundle's revision",
  folded: 'A controller changed something that this object owns',
};

/** The path is centred on the origin. */
export function Shape({ type }: { type: ChangeType }): VNode {
  return <path class={`shape ${type}`} d={SHAPES[type]} />;
}

export function Glyph({ type }: { type: ChangeType }): VNode {
  return (
    <svg class="glyph" viewBox="-8 -8 16 16" aria-hidden="true">
      <Shape type={type} />
    </svg>
  );
}

export function Legend(): VNode {
  return (
    <ul class="legend" aria-label="Legend">
      {(Object.keys(CHANGE_TYPES) as ChangeType[]).map((type) => (
        <li title={MEANINGS[type]}>
          <Glyph type={type} />
          {CHANGE_TYPES[type]}
        </li>
      ))}
      <li title="Changes in this time have no exact time, and some may be missing">
        <svg class="glyph" aria-hidden="true">
          <pattern id="hatch" width="8" height="8" patternUnits="userSpaceOnUse">
            <path d="M-1 1 1-1M0 8 8 0M7 9 9 7" />
          </pattern>
          <rect class="gap" width="16" height="16" rx="2" />
        </svg>
        Gap
      </li>
    </ul>
  );
}
