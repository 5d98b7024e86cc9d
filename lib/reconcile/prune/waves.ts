import type { ObjectRecord } from '../../inventory/records.ts';
import { inInstallOrder, installRankOf } from '../order.ts';

/** Namespaces and CRDs go last whatever their wave, since they would take objects of other waves along. */
function pruneWaveOf(record: ObjectRecord): number {
  return installRankOf(record) === 0 ? -Infinity : (record.wave ?? 0);
}

/** From the highest wave down, and within a wave in the reverse of the order in which objects are written. */
export function inPruneOrder<T>(items: readonly T[], recordOf: (item: T) => ObjectRecord): T[][] {
  const waveOf = (item: T): number => pruneWaveOf(recordOf(item));
  const inWave = (wave: number): T[] => items.filter((item) => waveOf(item) === wave);
  return [...new Set(items.map(waveOf))]
    .sort((a, b) => b - a)
    .flatMap((wave) => inInstallOrder(inWave(wave), recordOf).reverse());
}

/** An object of a higher wave that could not be deleted, and that may still need this one. */
export function failedAbove(record: ObjectRecord, failed: readonly ObjectRecord[]): ObjectRecord | undefined {
  return failed.find((other) => installRankOf(other) > 0 && (other.wave ?? 0) > (record.wave ?? 0));
}
