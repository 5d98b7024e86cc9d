// The status of a large fleet is read a few clusters to a request. The page and the CLI put it together here.
import { worstHealth } from '../health/health.ts';
import { scopeId } from './pauses.ts';
import { worstOf, type BundleStatus, type FleetStatus } from './status.ts';

export const MAX_CLUSTERS_PER_PAGE = 10;

/** What it says of a bundle holds only for the page's clusters. A bundle that is in none of them is left out. */
export interface FleetPage extends FleetStatus {
  /** Absent on the last page. The next one starts `after` this cluster, and `clusters` is how many are left. */
  rest?: { after: string; clusters: number } | undefined;
}

export type FleetPageQuery = { limit: string; after: string | undefined };

/** Reads one page at a time. `onProgress` gets all that has been read, after each page but the last. */
export async function readFleet(
  get: (query: FleetPageQuery) => Promise<FleetPage>,
  onProgress?: (soFar: FleetPage) => void,
): Promise<FleetStatus> {
  const limit = String(MAX_CLUSTERS_PER_PAGE);
  let fleet = await get({ limit, after: undefined });
  while (fleet.rest !== undefined) {
    onProgress?.(fleet);
    fleet = joinPages(fleet, await get({ limit, after: fleet.rest.after }));
  }
  return fleet;
}

export function joinPages(earlier: FleetPage, later: FleetPage): FleetPage {
  const bundles = new Map(earlier.bundles.map((one) => [one.bundle, one]));
  for (const one of later.bundles) {
    const known = bundles.get(one.bundle);
    bundles.set(one.bundle, known === undefined ? one : joinBundle(known, one));
  }
  // A scoped token is shown a bundle's pause only on a page that has the bundle.
  const pauses = new Map([...earlier.pauses, ...later.pauses].map((one) => [scopeId(one), one]));
  return {
    bundles: [...bundles.values()].sort((a, b) => (a.bundle < b.bundle ? -1 : 1)),
    pauses: [...pauses].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, one]) => one),
    unrecorded: [...earlier.unrecorded, ...later.unrecorded],
    rest: later.rest,
  };
}

function joinBundle(earlier: BundleStatus, later: BundleStatus): BundleStatus {
  // If a revision was made between two pages, nothing shows that the earlier clusters have it.
  const isMixed = earlier.revision !== later.revision;
  return {
    ...later,
    state: worstOf([earlier.state, later.state, isMixed ? 'Pending' : 'InSync']),
    health: worstHealth([earlier.health, later.health, isMixed ? 'Progressing' : 'Healthy']),
    reason: later.reason ?? earlier.reason,
    cause: later.cause ?? earlier.cause,
    partial: later.partial ?? earlier.partial,
    clusters: [...earlier.clusters, ...later.clusters],
    leftBehind: [...(earlier.leftBehind ?? []), ...(later.leftBehind ?? [])],
  };
}
