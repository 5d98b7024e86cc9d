import pMap from 'p-map';
import * as v from 'valibot';
import { json, type ApiResponse, type Call } from '../../api/http.ts';
import { bundleName, covers, requireBundle } from '../../auth/policy.ts';
import { checkCluster, seesCluster, seesNamespace } from '../../auth/scope.ts';
import { isActiveIn, listBundles, unknownBundle, type Revision } from '../../bundles/bundles.ts';
import { readRevisionIndex } from '../../bundles/contents.ts';
import { pauseOver, readPauses } from '../../bundles/pauses.ts';
import { listClusters, requireCluster, type Cluster } from '../../clusters/clusters.ts';
import { SECOND } from '../../common/time.ts';
import { validate } from '../../common/validate.ts';
import { backoff, sleep } from '../../common/wait.ts';
import type { Pause } from '../../contract/pauses.ts';
import {
  worstOf,
  type BundleDetails,
  type BundleStatus,
  type ClusterStatus,
  type FleetStatus,
} from '../../contract/status.ts';
import { clusterHealth, type RecordingHealth } from '../../history/read/health.ts';
import { placementsOf } from '../../inventory/placements.ts';
import { identityOf } from '../../manifests/manifests.ts';
import { clusterStatus, isAtRest, type LoadedPlacement } from './cluster-status.ts';
import { visiblePauses } from './pauses.ts';

const CONCURRENCY = 4;
const SHOWN_IN_LIST = 5;
const LONG_POLL = 1.5 * SECOND;

const AskedAt = v.nullable(
  v.pipe(v.string(), v.regex(/^\d{1,15}$/, 'must be a time in milliseconds'), v.transform(Number)),
);

/** The clusters that one request can see, and the pauses in force. */
class Fleet {
  readonly clusters: Cluster[];
  readonly pauses: Pause[];
  readonly #call: Call;
  readonly #health = new Map<string, Promise<RecordingHealth>>();

  constructor(call: Call, clusters: readonly Cluster[], pauses: Pause[]) {
    const only = call.query.get('cluster');
    this.#call = call;
    this.clusters = clusters.filter(({ name }) => seesCluster(call.token, name) && (only ?? name) === name);
    this.pauses = pauses;
  }

  static async read(call: Call): Promise<Fleet> {
    // A misspelled cluster must not look like one in which all is well.
    const only = call.query.get('cluster');
    if (only !== null) {
      checkCluster(call.token, only);
      await requireCluster(call.services.table, only);
    }
    return new Fleet(call, ...(await Promise.all([listClusters(call.services.table), readPauses(call.services)])));
  }

  async health(cluster: string): Promise<RecordingHealth> {
    const health = this.#health.get(cluster) ?? clusterHealth(this.#call.services, cluster);
    this.#health.set(cluster, health);
    return health;
  }

  async unrecorded(clusters: readonly string[]): Promise<FleetStatus['unrecorded']> {
    const list = async (cluster: string): Promise<FleetStatus['unrecorded']> =>
      (await this.health(cluster)).unrecorded.map((one) => ({ cluster, ...one }));
    return (await pMap(clusters, list, { concurrency: CONCURRENCY })).flat();
  }

  /** Where the bundle is wanted, or still has records. */
  async standings(revision: Revision, askedAt: number): Promise<LoadedPlacement[]> {
    const placements = await placementsOf(
      this.#call.services.table,
      revision.bundle,
      this.clusters.map(({ name }) => name),
    );
    return this.clusters.flatMap((cluster) => {
      const [active, placement] = [isActiveIn(revision, cluster), placements.get(cluster.name)];
      const pause = pauseOver(this.pauses, cluster.name, revision.bundle);
      return active || placement ? { cluster: cluster.name, revision, active, placement, pause, askedAt } : [];
    });
  }
}

function isManaged({ active, placement }: LoadedPlacement): boolean {
  return active || placement?.leftAt === undefined;
}

/** Undefined if the bundle is gone, or the token sees nothing of it. */
async function bundleStatus(
  call: Call,
  fleet: Fleet,
  revision: Revision,
  standings: readonly LoadedPlacement[],
): Promise<BundleStatus | undefined> {
  const { services, token } = call;
  const whole = covers(token, revision);
  const deleted = revision.action === 'delete';
  const read = async (standing: LoadedPlacement): Promise<ClusterStatus> =>
    clusterStatus(services, token, standing, await fleet.health(standing.cluster));
  const found = await pMap(standings.filter(isManaged), read, { concurrency: CONCURRENCY });
  const clusters = found.filter(({ objects, dropped }) => whole || objects.length + dropped.length > 0);
  const leftBehind = standings.flatMap(({ cluster, active, placement }) =>
    whole && !deleted && !active && placement?.leftAt !== undefined
      ? { cluster, revision: placement.revision, since: placement.leftAt }
      : [],
  );
  const filtered = call.query.has('cluster');
  if (clusters.length + leftBehind.length === 0 && (deleted || !whole || filtered)) return undefined;

  const named = whole && !deleted && !filtered && 'clusters' in revision.target ? revision.target.clusters : [];
  const removed = named.filter((name) => !clusters.some(({ cluster }) => cluster === name));
  const reason =
    removed.length > 0
      ? `there is no cluster ${removed.join(', ')} any more`
      : clusters.length === 0
        ? filtered
          ? 'it no longer targets this cluster'
          : 'no cluster matches its selector'
        : undefined;
  const unplaced = reason === undefined ? 'InSync' : removed.length > 0 ? 'Unknown' : 'Pending';
  const { bundle, number, author, createdAt, target, options } = revision;
  const state = worstOf([unplaced, ...clusters.map((cluster) => cluster.state)]);
  return {
    bundle,
    revision: number,
    state,
    reason,
    author,
    createdAt,
    target: whole ? target : undefined,
    observe: options.observe,
    deleted,
    clusters,
    leftBehind,
  };
}

/** With `askedAt` from a commit, it waits a moment for the check that the commit queued. */
export async function getBundleStatus(call: Call): Promise<ApiResponse> {
  const askedAt = validate(AskedAt, call.query.get('askedAt'), 'askedAt');
  const [fleet, revision] = await Promise.all([Fleet.read(call), requireBundle(call.services.table, bundleName(call))]);
  const end = performance.now() + (askedAt === null ? 0 : LONG_POLL);
  let standings = await fleet.standings(revision, askedAt ?? 0);
  for (let attempt = 0; performance.now() < end && !standings.filter(isManaged).every(isAtRest); attempt++) {
    await sleep(backoff(attempt, 20, 100));
    standings = await fleet.standings(revision, askedAt ?? 0);
  }
  const status = await bundleStatus(call, fleet, revision, standings);
  if (status === undefined) throw unknownBundle(revision.bundle);
  const unrecorded = await fleet.unrecorded(status.clusters.map(({ cluster }) => cluster));
  return json({ ...status, leftOut: await leftOutOf(call, revision), unrecorded } satisfies BundleDetails);
}

/** If the index cannot be read, each cluster's status says so. */
async function leftOutOf({ services, token }: Call, revision: Revision): Promise<BundleDetails['leftOut']> {
  const index = await readRevisionIndex(services, revision).catch(() => undefined);
  return (index?.leftOut ?? [])
    .filter(({ namespace }) => seesNamespace(token, namespace))
    .map((entry) => ({ object: identityOf(entry), reason: entry.leftOut }));
}

export async function getFleetStatus(call: Call): Promise<ApiResponse> {
  const [fleet, revisions] = await Promise.all([Fleet.read(call), listBundles(call.services.table)]);
  const summarize = async (revision: Revision): Promise<BundleStatus[]> => {
    const status = await bundleStatus(call, fleet, revision, await fleet.standings(revision, 0));
    return status === undefined ? [] : [{ ...status, clusters: status.clusters.map(abridged) }];
  };
  const bundles = (await pMap(revisions, summarize, { concurrency: CONCURRENCY })).flat();
  const pauses = visiblePauses(call.token, fleet.pauses, (name) => bundles.some(({ bundle }) => bundle === name));
  const unrecorded = await fleet.unrecorded(fleet.clusters.map(({ name }) => name));
  return json({ bundles, pauses, unrecorded } satisfies FleetStatus);
}

function abridged(status: ClusterStatus): ClusterStatus {
  const objects = status.objects.filter(({ state, lastKnown }) => (lastKnown ?? state) !== 'InSync');
  return { ...status, objects: objects.slice(0, SHOWN_IN_LIST), dropped: status.dropped.slice(0, SHOWN_IN_LIST) };
}
