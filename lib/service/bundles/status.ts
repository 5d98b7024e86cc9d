import pMap from 'p-map';
import { authorize, covers } from '../../auth/policy.ts';
import { checkCluster, seesCluster, seesNamespace } from '../../auth/scope.ts';
import { assignedNumber, assignmentOf, type Assignment } from '../../bundles/assignment.ts';
import { isActiveIn, requireBundle, unknownBundle, type Revision } from '../../bundles/bundles.ts';
import { readRevisionIndex } from '../../bundles/contents.ts';
import { pauseOver, readPauses } from '../../bundles/pauses.ts';
import { listClusters, requireCluster, type Cluster } from '../../clusters/clusters.ts';
import { SECOND } from '../../common/time.ts';
import { backoff, sleep } from '../../common/wait.ts';
import type { Pause } from '../../contract/pauses.ts';
import {
  worstOf,
  type BundleDetails,
  type BundleStatus,
  type ClusterStatus,
  type FleetStatus,
} from '../../contract/status.ts';
import { worstHealth } from '../../health/health.ts';
import { readBundleRecords } from '../../inventory/bundle-records.ts';
import { placementsOf, type Placement } from '../../inventory/placements.ts';
import { identityOf } from '../../manifests/manifests.ts';
import type { Services } from '../../store/services.ts';
import type { Caller } from '../caller.ts';
import { clusterStatus, isAtRest, type LoadedPlacement } from './cluster-status.ts';
import { withDriftUsers } from './drift-users.ts';
import { readClusterHistory } from './object-status.ts';
import { awaitingFirstRevision, rolloutsOf, rolloutState } from './rollout-status.ts';

const CONCURRENCY = 4;
const LONG_POLL = 1.5 * SECOND;

/** The clusters that one caller can see, and the pauses in force. */
export class Fleet {
  readonly clusters: Cluster[];
  readonly pauses: Pause[];
  /** Set when the caller asked about one cluster only. */
  readonly filtered: boolean;
  /** The clusters that are on other pages of the reply. */
  readonly elsewhere: Cluster[];
  readonly #services: Services;
  /** During a rollout many clusters have the same earlier revision, which is read once. */
  readonly #assigned = new Map<string, Promise<Pick<Assignment, 'revision' | 'halted'>>>();

  constructor(services: Services, clusters: Cluster[], pauses: Pause[], filtered: boolean, elsewhere: Cluster[] = []) {
    this.elsewhere = elsewhere;
    this.#services = services;
    this.clusters = clusters;
    this.pauses = pauses;
    this.filtered = filtered;
  }

  static async read({ services, token }: Caller, only: string | undefined): Promise<Fleet> {
    // A misspelled cluster must not look like one in which all is well.
    if (only !== undefined) {
      checkCluster(token, only);
      await requireCluster(services.table, only);
    }
    const [clusters, pauses] = await Promise.all([listClusters(services.table), readPauses(services)]);
    const visible = clusters.filter(({ name }) => seesCluster(token, name) && (only ?? name) === name);
    return new Fleet(services, visible, pauses, only !== undefined);
  }

  /** The first `count` clusters whose names sort after `after`. */
  page(after: string, count: number): Fleet {
    const own = this.clusters.filter(({ name }) => name > after).slice(0, count);
    const elsewhere = this.clusters.filter((one) => !own.includes(one));
    return new Fleet(this.#services, own, this.pauses, this.filtered, elsewhere);
  }

  /** Returns undefined unless the bundle targets the cluster, or still has records there. */
  async place(
    current: Revision,
    cluster: Cluster,
    placement: Placement | undefined,
    askedAt: number,
  ): Promise<LoadedPlacement | undefined> {
    const key = `${current.bundle}#${current.number}#${assignedNumber(current, cluster)}`;
    const assigned = this.#assigned.get(key) ?? assignmentOf(this.#services.table, current, cluster);
    this.#assigned.set(key, assigned);
    const { revision, halted } = await assigned;
    if (revision === undefined) return undefined;
    const active = isActiveIn(revision, cluster);
    if (!active && placement === undefined) return undefined;
    const pause = pauseOver(this.pauses, cluster.name, current.bundle);
    return { cluster: cluster.name, variables: cluster, current, revision, halted, active, placement, pause, askedAt };
  }

  /** Loads the bundle's placement in each cluster that it targets, or in which it still has records. */
  async loadPlacements(current: Revision, askedAt: number): Promise<LoadedPlacement[]> {
    const { table } = this.#services;
    const placements = await placementsOf(
      table,
      current.bundle,
      this.clusters.map(({ name }) => name),
    );
    const load = async (cluster: Cluster): Promise<LoadedPlacement | undefined> =>
      this.place(current, cluster, placements.get(cluster.name), askedAt);
    return (await pMap(this.clusters, load, { concurrency: 4 * CONCURRENCY })).filter((one) => one !== undefined);
  }
}

export function isManaged({ active, placement }: LoadedPlacement): boolean {
  return active || placement?.leftAt === undefined;
}

/** Returns undefined if the bundle is gone, or if the token sees nothing of it. */
export async function bundleStatus(
  caller: Caller,
  fleet: Fleet,
  revision: Revision,
  placements: readonly LoadedPlacement[],
  found: readonly ClusterStatus[],
): Promise<BundleStatus | undefined> {
  const seesAll = covers(caller.token, revision);
  const deleted = revision.action === 'delete';
  const managed = new Set(found.map(({ cluster }) => cluster));
  const empty = fleet.clusters
    .filter((one) => isActiveIn(revision, one) && !managed.has(one.name))
    .map(({ name }) => name);
  const clusters = [...found, ...empty.map((name) => awaitingFirstRevision(revision, name))]
    .filter(({ counts, dropped }) => seesAll || Object.keys(counts).length + dropped.length > 0)
    .sort((a, b) => (a.cluster < b.cluster ? -1 : 1));
  const leftBehind = placements.flatMap(({ cluster, active, placement }) =>
    seesAll && !deleted && !active && placement?.leftAt !== undefined && !empty.includes(cluster)
      ? { cluster, revision: placement.revision, since: placement.leftAt }
      : [],
  );
  const { filtered, elsewhere } = fleet;
  const isElsewhere = elsewhere.some((one) => isActiveIn(revision, one));
  if (clusters.length + leftBehind.length === 0 && (deleted || !seesAll || filtered || isElsewhere)) return undefined;

  const named = seesAll && !deleted && !filtered && 'clusters' in revision.target ? revision.target.clusters : [];
  const present = new Set([...clusters.map(({ cluster }) => cluster), ...elsewhere.map(({ name }) => name)]);
  const removed = named.filter((name) => !present.has(name));
  const reason =
    removed.length > 0
      ? `there is no cluster ${removed.join(', ')} any more`
      : clusters.length === 0 && !isElsewhere
        ? filtered
          ? 'it no longer targets this cluster'
          : 'no cluster matches its selector'
        : undefined;
  const targetState = reason === undefined ? 'InSync' : removed.length > 0 ? 'Unknown' : 'Pending';
  const { bundle, number, author, createdAt, target, options } = revision;
  const rolling = rolloutState(revision, clusters);
  const state = worstOf([targetState, rolling?.state ?? 'InSync', ...clusters.map((cluster) => cluster.state)]);
  return {
    bundle,
    revision: number,
    state,
    reason: reason ?? rolling?.reason,
    cause: reason === undefined ? rolling?.cause : 'clusterMissing',
    health: worstHealth([reason === undefined ? 'Healthy' : 'Unknown', ...clusters.map(({ health }) => health)]),
    author,
    createdAt,
    partial: !seesAll || undefined,
    target: seesAll ? target : undefined,
    git: seesAll ? revision.git : undefined,
    ...(await rolloutsOf(caller, revision)),
    observe: options.observe,
    deleted,
    clusters,
    leftBehind,
  };
}

/** Given the `askedAt` of a commit, this waits briefly for the check that the commit queued. */
export async function getBundleStatus(
  caller: Caller,
  bundle: string,
  { cluster: only, askedAt }: { cluster?: string; askedAt?: number },
): Promise<BundleDetails> {
  authorize(caller.token, 'readStatus');
  const [fleet, revision] = await Promise.all([Fleet.read(caller, only), requireBundle(caller.services.table, bundle)]);
  const end = performance.now() + (askedAt === undefined ? 0 : LONG_POLL);
  let placements = await fleet.loadPlacements(revision, askedAt ?? 0);
  for (let attempt = 0; performance.now() < end && !placements.filter(isManaged).every(isAtRest); attempt++) {
    await sleep(backoff(attempt, 20, 100));
    placements = await fleet.loadPlacements(revision, askedAt ?? 0);
  }
  const { services, token } = caller;
  const unrecordedIn = new Map<string, FleetStatus['unrecorded']>();
  const read = async (loaded: LoadedPlacement): Promise<ClusterStatus> => {
    const { cluster } = loaded;
    const history = await readClusterHistory(services, loaded.variables);
    unrecordedIn.set(
      cluster,
      history.recording.unrecorded.map((one) => ({ cluster, ...one })),
    );
    const own = await clusterStatus(services, token, loaded, history, (name) =>
      readBundleRecords(services.table, cluster, name),
    );
    return withDriftUsers(services.table, own, history.objects);
  };
  const found = await pMap(placements.filter(isManaged), read, { concurrency: CONCURRENCY });
  const status = await bundleStatus(caller, fleet, revision, placements, found);
  if (status === undefined) throw unknownBundle(revision.bundle);
  const unrecorded = status.clusters.flatMap(({ cluster }) => unrecordedIn.get(cluster) ?? []);
  const pauses = fleet.pauses.filter(
    (pause) =>
      (pause.bundle ?? bundle) === bundle &&
      (pause.cluster === undefined || status.clusters.some(({ cluster }) => cluster === pause.cluster)),
  );
  return { ...status, leftOut: await leftOutOf(caller, revision), unrecorded, pauses };
}

/** An unreadable index is not an error here, because each cluster's status reports it. */
async function leftOutOf({ services, token }: Caller, revision: Revision): Promise<BundleDetails['leftOut']> {
  const index = await readRevisionIndex(services, revision).catch(() => undefined);
  return (index?.leftOut ?? [])
    .filter(({ namespace }) => seesNamespace(token, namespace))
    .map((entry) => ({ object: identityOf(entry), reason: entry.leftOut }));
}
