// Which revision each cluster is to have. That is the bundle's current one, except during a rollout in stages.
import pMap from 'p-map';
import type { Cluster } from '../clusters/clusters.ts';
import { hasEnded } from '../contract/rollouts.ts';
import type { Table } from '../store/table.ts';
import {
  findBundle,
  findRevision,
  needsNoStages,
  listBundles,
  targets,
  type Revision,
  type Rollout,
} from './bundles.ts';

export interface Assignment {
  /** The bundle's newest revision. */
  current: Revision;
  /** The revision that the cluster is to have. Absent while the cluster waits for its first. */
  revision: Revision | undefined;
  /** The rollout of `revision` failed or was replaced. The cluster keeps what it has, and takes no further step. */
  halted: boolean;
  /** The rollout of `revision` is under way, and depends on this cluster's health. */
  underWay: boolean;
}

/** The stage that a cluster is in, counted from 1. A cluster that joined later is in none. */
export function stageOf({ stages }: Pick<Rollout, 'stages'>, cluster: string): number | undefined {
  return stages.findIndex(({ clusters }) => clusters.includes(cluster)) + 1 || undefined;
}

/**
 * This one rule keeps P9. Say that revision 4 finished, and that 5 has reached the first of two stages:
 *
 *   canary   in stage 1                     →  5
 *   prod     in stage 2                     →  4, which it had when 5 was made
 *   new      joined after 5 was made        →  4, the last revision that finished
 *   old      no longer a target of 5        →  5, which tells it that the bundle has left
 *
 * Returns 0 for a cluster that is to have nothing yet.
 */
export function assignedNumber(current: Revision, cluster: Cluster): number {
  const { rollout } = current;
  if (rollout === undefined || needsNoStages(current) || !targets(current.target, cluster)) return current.number;
  const stage = stageOf(rollout, cluster.name);
  if (stage === undefined) return rollout.lastFinished;
  if (stage <= rollout.stage) return current.number;
  return rollout.earlier.find(({ clusters }) => clusters.includes(cluster.name))?.revision ?? 0;
}

export async function assignmentOf(table: Table, current: Revision, cluster: Cluster): Promise<Assignment> {
  const number = assignedNumber(current, cluster);
  const revision = number === 0 ? undefined : await findRevision(table, current, number);
  if (revision === undefined && number !== 0) {
    throw new Error(`the bundle ${current.bundle} is damaged: revision ${number} is missing`);
  }
  const { rollout } = current;
  const isUnderWay = revision === current && rollout !== undefined && !hasEnded(rollout);
  return {
    current,
    revision,
    halted: revision !== undefined && !isUnderWay && !needsNoStages(revision),
    underWay: isUnderWay && stageOf(rollout, cluster.name) !== undefined,
  };
}

export async function readAssignment(table: Table, bundle: string, cluster: Cluster): Promise<Assignment | undefined> {
  const current = await findBundle(table, bundle);
  return current && assignmentOf(table, current, cluster);
}

export async function listAssignments(table: Table, cluster: Cluster): Promise<Assignment[]> {
  return pMap(await listBundles(table), (current) => assignmentOf(table, current, cluster), { concurrency: 8 });
}
