import type { Json } from '../kube/json.ts';

/**
 * Whether the API server by itself would store `sent` as `stored`. Any other change is taken to be a webhook's.
 *
 *   0.5 → '500m'     false → nothing     '' → '10.0.0.7'
 */
export function isRoutine(sent: Json, stored: Json | undefined): boolean {
  if (sent === '') return true;
  if (stored === undefined || stored === null) {
    return !sent || (typeof sent === 'object' && Object.keys(sent).length === 0);
  }
  const [a, b] = [quantity(sent), quantity(stored)];
  return Math.abs(a - b) <= Math.abs(a) * 1e-12;
}

const QUANTITY = /^([+-]?[\d.]+(?:[eE][+-]?\d+)?)(?:([KMGTPE])i|([numkMGTPE]))?$/;

/** NaN if the value is no quantity. */
function quantity(value: Json): number {
  const [, number, binary, decimal] = (typeof value !== 'object' && QUANTITY.exec(String(value))) || [];
  if (binary) return Number(number) * 1024 ** ('KMGTPE'.indexOf(binary) + 1);
  return Number(number) * (decimal ? 1000 ** ('num kMGTPE'.indexOf(decimal) - 3) : 1);
}
