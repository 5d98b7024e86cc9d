import type { RefObject } from 'preact';
import { useLayoutEffect, useState } from 'preact/hooks';

/** In pixels. styles/timeline.css gives a row the same height, under the same media queries. */
export interface ChartSizes {
  row: number;
  /** The height of the part of a row that has the marks. */
  track: number;
  mark: { width: number; height: number };
}

const FOR_MOUSE: ChartSizes = { row: 32, track: 32, mark: { width: 18, height: 24 } };
const FOR_FINGER: ChartSizes = { row: 44, track: 44, mark: { width: 44, height: 44 } };
/** On a phone, an object's name stands above its marks. */
const FOR_PHONE: ChartSizes = { ...FOR_FINGER, row: 64 };

/** The chart is drawn again whenever its size changes, so this needs no listener. */
export function chartSizes(): ChartSizes {
  if (matchMedia('(width < 800px)').matches) return FOR_PHONE;
  return matchMedia('(pointer: coarse)').matches ? FOR_FINGER : FOR_MOUSE;
}

export function useSize(element: RefObject<HTMLElement | null>): { width: number; height: number } {
  const [size, setSize] = useState({ width: 0, height: 0 });
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([entry]) => entry && setSize(entry.contentRect));
    if (element.current) observer.observe(element.current);
    return () => observer.disconnect();
  }, []);
  return size;
}
