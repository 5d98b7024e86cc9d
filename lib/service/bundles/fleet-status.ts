// The status of every bundle. It is read cluster by cluster, so that its requests do not grow with clusters × bundles,
// and only a few clusters' objects are in memory at a time.
import pMap from 'p-map';
import { authorize, visiblePauses } from '../../auth/policy.ts';
import { listBundles, type Revision } from '../../bundles/bundles.ts';
import type { Cluster } from '../../clusters/clusters.ts';
import type { FleetPage } from '../../contract/fleet-pages.ts';
import {
  objectGravity,
  troubleRank,
  type BundleStatus,
  type ClusterStatus,
  type FleetStatus,
} from '../../contract/status.ts';
import { recordsByBundle } from '../../inventory/bundle-records.ts';
import { listPlacements } from '../../inventory/placements.ts';
import type { Caller } from '../caller.ts';
import { clusterStatus, type LoadedPlacement } from './cluster-status.ts';
import { readClusterHistory } from './object-status.ts';
import { bundleStatus, Fleet, isManaged } from './status.ts';

const CONCURRENCY = 8;
const SHOWN_IN_LIST = 5;
/** A page has fewer clusters than were asked for if it would have more bundles × clusters than this. */
const CELLS_PER_PAGE = 1000;
/** The page's first screen waits for this one. */
const CELLS_ON_FIRST_PAGE = 400;

interface ClusterColumn {
  /** By bundle. One that has left the cluster has no status. */
  cells: Map<string, { loaded: LoadedPlacement; status: ClusterStatus | undefined }>;
  unrecorded: FleetStatus['unrecorded'];
}

/** Without `limit`, the reply has every cluster, as earlier releases expect. */
export async function getFleetStatus(
  caller: Caller,
  { cluster: only, limit, after = '' }: { cluster?: string; limit?: number; after?: string } = {},
): Promise<FleetPage> {
  authorize(caller.token, 'readStatus');
  const [whole, revisions] = await Promise.all([Fleet.read(caller, only), listBundles(caller.services.table)]);
  const cells = after === '' ? CELLS_ON_FIRST_PAGE : CELLS_PER_PAGE;
  const count = limit === undefined ? Infinity : Math.min(limit, Math.ceil(cells / revisions.length));
  const fleet = whole.page(after, count);
  const columns = await pMap(fleet.clusters, (cluster) => readColumn(caller, fleet, cluster, revisions), {
    concurrency: CONCURRENCY,
  });
  const summarize = async (revision: Revision): Promise<BundleStatus[]> => {
    const row = columns.flatMap(({ cells }) => cells.get(revision.bundle) ?? []);
    const [placements, found] = [row.map(({ loaded }) => loaded), row.flatMap(({ status }) => status ?? [])];
    const status = await bundleStatus(caller, fleet, revision, placements, found);
    return status === undefined ? [] : [status];
  };
  const bundles = (await pMap(revisions, summarize, { concurrency: CONCURRENCY })).flat();
  const pauses = visiblePauses(caller.token, fleet.pauses, (name) => bundles.some(({ bundle }) => bundle === name));
  const last = fleet.clusters.at(-1)?.name ?? after;
  const left = fleet.elsewhere.filter(({ name }) => name > last).length;
  const rest = left === 0 ? undefined : { after: last, clusters: left };
  return { bundles, pauses, unrecorded: columns.flatMap(({ unrecorded }) => unrecorded), rest };
}

async function readColumn(
  { services, token }: Caller,
  fleet: Fleet,
  cluster: Cluster,
  revisions: readonly Revision[],
): Promise<ClusterColumn> {
  const [stored, history] = await Promise.all([
    listPlacements(services.table, cluster.name),
    readClusterHistory(services, cluster),
  ]);
  const placements = new Map(stored.map((placement) => [placement.bundle, placement]));
  const recordsOf = recordsByBundle(services.table, cluster.name);
  const cells: ClusterColumn['cells'] = new Map();
  const readCell = async (current: Revision): Promise<void> => {
    const loaded = await fleet.place(current, cluster, placements.get(current.bundle), 0);
    if (loaded === undefined) return;
    const status = isManaged(loaded) ? await clusterStatus(services, token, loaded, history, recordsOf) : undefined;
    cells.set(current.bundle, { loaded, status: status && abridged(status) });
  };
  await pMap(revisions, readCell, { concurrency: CONCURRENCY });
  return { cells, unrecorded: history.recording.unrecorded.map((one) => ({ cluster: cluster.name, ...one })) };
}

function abridged(status: ClusterStatus): ClusterStatus {
  const troubled = status.objects
    .filter((one) => troubleRank(one) > 0)
    .sort((a, b) => objectGravity(b) - objectGravity(a));
  const left = status.dropped.toSorted((a, b) => Number(b.failed) - Number(a.failed));
  const [objects, dropped] = [troubled.slice(0, SHOWN_IN_LIST), left.slice(0, SHOWN_IN_LIST)];
  const omitted = { objects: troubled.length - objects.length, dropped: left.length - dropped.length };
  return { ...status, objects, dropped, ...(omitted.objects + omitted.dropped > 0 && { omitted }) };
}
