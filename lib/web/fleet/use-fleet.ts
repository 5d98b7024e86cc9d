import { useEffect, useState } from 'preact/hooks';
import { MINUTE, SECOND } from '../../common/time.ts';
import { readFleet, type FleetPage } from '../../contract/fleet-pages.ts';
import { get, urlOf, useGet, type Fetched } from '../api.ts';

const OFTEN = 10 * SECOND;

interface FleetReading extends FleetPage {
  startedAt: number;
  tookMs: number;
}

/** A refresh reads every managed object's record, so a large fleet is refreshed less often: see docs/page.md. */
function periodFor(fleet: FleetPage | undefined): number {
  if (fleet === undefined || fleet.rest !== undefined) return OFTEN;
  const counts = fleet.bundles.flatMap(({ clusters }) => clusters.flatMap((cell) => Object.values(cell.counts)));
  const objects = counts.reduce((sum, count) => sum + count, 0);
  return Math.min(Math.max(OFTEN, 5 * objects), 2 * MINUTE);
}

async function read(signal: AbortSignal, show: (part: FleetReading) => void): Promise<FleetReading> {
  const startedAt = Date.now();
  const timed = (fleet: FleetPage): FleetReading => ({ ...fleet, startedAt, tookMs: Date.now() - startedAt });
  const fleet = await readFleet(
    (query) => get<FleetPage>(urlOf(['bundles'], query), signal),
    (soFar) => show(timed(soFar)),
  );
  return timed(fleet);
}

/** The status of every bundle, and the pause between two readings. The first reading is shown as it grows. */
export function useFleet(): [fetched: Fetched<FleetPage>, period: number] {
  const [period, setPeriod] = useState(OFTEN);
  const fetched = useGet<FleetReading>('fleet', {
    every: period,
    parts: { read, isWhole: ({ rest }) => rest === undefined },
  });
  const { data } = fetched;
  useEffect(() => setPeriod(periodFor(data)), [data]);
  // A reading is as old as its first page. The next is due after the rest of this one, the pause, and its own length.
  return [{ ...fetched, at: data?.startedAt, every: period + 2 * (data?.tookMs ?? 0) }, period];
}
