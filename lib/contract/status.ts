import type { Revision, Target } from '../bundles/bundles.ts';
import type { Pause } from '../bundles/pauses.ts';
import type { Pruned } from '../inventory/placements.ts';
import { STATES, type Repair, type State, type Verdict } from '../inventory/records.ts';
import type { Identity } from '../manifests/manifests.ts';
import type { LeftOut } from './diff.ts';

export interface ObjectStatus extends Identity, Verdict {
  /** What the last look found, when `state` is `Unknown` or `Paused` for the whole cluster. */
  lastKnown?: State | undefined;
  lastRepair?: Repair | undefined;
}

/** An object that the bundle no longer names, and that is still running. */
export interface DroppedObject extends Identity {
  failed: boolean;
  reason: string;
}

export interface ClusterStatus {
  cluster: string;
  state: State;
  reason?: string | undefined;
  /** The revision that the cluster is to have. */
  revision: number;
  /** When the last check ended. */
  checkedAt?: number | undefined;
  /** Every object of the current revision has been written or has failed. */
  finished: boolean;
  /** The bundle is paused here, or the cluster could not be worked on. */
  blocked: boolean;
  /** Nothing more will happen for now: the check that was asked about has ended, or the bundle is paused. */
  atRest: boolean;
  counts: Partial<Record<State, number>>;
  /** In the list of all bundles, only those that are not in sync, and at most a few. */
  objects: ObjectStatus[];
  dropped: DroppedObject[];
  /** What the check that was asked about deleted. */
  pruned?: Pruned | undefined;
}

export interface BundleStatus extends Pick<Revision, 'author' | 'createdAt'> {
  bundle: string;
  revision: number;
  state: State;
  reason?: string | undefined;
  /** Absent for a token that sees only a part of the bundle. */
  target?: Target | undefined;
  observe: boolean;
  deleted: boolean;
  clusters: ClusterStatus[];
  /** Absent in the answer of an earlier release, as `leftOut` is. */
  leftBehind?: LeftCluster[];
}

/** A cluster that the bundle no longer targets. What it wrote there goes on running, and is no longer repaired. */
export interface LeftCluster {
  cluster: string;
  /** The last revision that targeted it. */
  revision?: number | undefined;
  since: number;
}

export interface FleetStatus {
  bundles: BundleStatus[];
  pauses: Pause[];
  /** Clusters of which something is not being recorded. */
  unrecorded: { cluster: string; resource: string; reason: string }[];
}

export interface BundleDetails extends BundleStatus, Pick<FleetStatus, 'unrecorded'> {
  leftOut?: LeftOut[];
}

export function worstOf(states: readonly State[]): State {
  return STATES.findLast((state) => states.includes(state)) ?? 'InSync';
}
