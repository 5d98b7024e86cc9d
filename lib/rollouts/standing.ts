import { stageOf } from '../bundles/assignment.ts';
import { targets, type RevisionWithRollout, type Rollout } from '../bundles/bundles.ts';
import { pauseOver, readPauses } from '../bundles/pauses.ts';
import { findCluster, listClusters, type Cluster } from '../clusters/clusters.ts';
import { describePause, type Pause } from '../contract/pauses.ts';
import { isFailing, type Holdup } from '../contract/rollouts.ts';
import { placementsOf, type Placement } from '../inventory/placements.ts';
import type { Services } from '../store/services.ts';

/** How one cluster stands at the revision that is being rolled out. */
export interface Standing {
  cluster: string;
  /** Counted from 1. */
  stage: number;
  /** Empty if it has passed every step, and was healthy when it was last checked. */
  holdups: Holdup[];
  /** Since when it has been healthy, or else since when it has been waiting at its step. */
  since: number;
  /** When a check last looked. */
  seenAt: number;
  /** When it passed its last step. */
  doneAt?: number | undefined;
}

/** Reads the clusters of the stages that have been reached. One that was removed, or is no longer a target, has none. */
export async function readStandings(
  services: Services,
  revision: RevisionWithRollout,
  only?: readonly string[],
): Promise<Standing[]> {
  const { table } = services;
  const [found, pauses] = await Promise.all([
    only === undefined ? listClusters(table) : Promise.all(only.map((name) => findCluster(table, name))),
    readPauses(services),
  ]);
  const reached = found.flatMap((cluster: Cluster | undefined) => {
    const stage = cluster && targets(revision.target, cluster) ? stageOf(revision.rollout, cluster.name) : undefined;
    return cluster && stage !== undefined && stage <= revision.rollout.stage ? { cluster: cluster.name, stage } : [];
  });
  const placements = await placementsOf(
    table,
    revision.bundle,
    reached.map(({ cluster }) => cluster),
  );
  return reached.map(({ cluster, stage }) => ({
    cluster,
    stage,
    ...standingOf(revision, placements.get(cluster), pauseOver(pauses, cluster, revision.bundle)),
  }));
}

export function standingOf(
  { number, rollout }: RevisionWithRollout,
  placement: Placement | undefined,
  pause: Pause | undefined,
): Pick<Standing, 'holdups' | 'since' | 'seenAt' | 'doneAt'> {
  // Progress at another revision says nothing about this one.
  const progress = placement?.progress?.revision === number ? placement.progress : undefined;
  const { since = rollout.stageStartedAt, seenAt = 0, holdups = [], doneAt } = progress ?? {};
  const isHealthy = progress?.done === true && holdups.length === 0;
  if (pause !== undefined) {
    const paused: Holdup = { health: 'Unknown', reason: describePause(pause) };
    return { holdups: [paused], since: isHealthy ? Math.max(since, pause.since) : since, seenAt, doneAt };
  }
  if (isHealthy || holdups.length > 0) return { holdups, since, seenAt, doneAt };
  return { holdups: [{ health: 'Progressing', reason: `revision ${number} is being written` }], since, seenAt };
}

/** The clusters that must be healthy for the current stage to end: its own, and any earlier one whose pods now fail. */
export function answerable({ stage }: Pick<Rollout, 'stage'>, standings: readonly Standing[]): Standing[] {
  return standings.filter((one) => one.stage === stage || one.holdups.some(isFailing));
}

export function isDegraded({ holdups }: Pick<Standing, 'holdups'>): boolean {
  return holdups.some(({ health }) => health === 'Degraded');
}
