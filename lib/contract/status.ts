import type { HealthState } from '../health/health.ts';
import type { Version } from '../kube/version.ts';
import type { Identity } from '../manifests/manifests.ts';
import { ABSENCE } from '../patch/drift-reason.ts';
import type { Target } from './bundles.ts';
import type { ChangeUser, FieldChange } from './changes.ts';
import type { LeftOut } from './diff.ts';
import type { GitSource } from './git.ts';
import type { Pause } from './pauses.ts';
import type { ClusterRollout, RolloutInfo } from './rollouts.ts';

export interface ObjectStatus extends Identity, SyncStatus {
  health: HealthState;
  healthReason: string;
  /** The object is a hook of a rollout. It is run once for each revision, and is never compared or repaired. */
  hook?: true | undefined;
  /** The state that was last observed, when `state` has been overridden with `Unknown` or `Paused`. */
  lastKnown?: SyncState | undefined;
  /** `driftedBy` is who made the drift that it undid. Only the status of a single bundle has it. */
  lastRepair?: (Repair & { driftedBy?: ChangeUser | undefined }) | undefined;
}

/** An object that the bundle no longer names, and that is still running. */
export interface DroppedObject extends Identity {
  failed: boolean;
  reason: string;
}

export interface ClusterStatus {
  cluster: string;
  state: SyncState;
  reason?: string | undefined;
  /** When a worker found the problem that makes the state `Unknown`. It may have ended since: the next check tells. */
  foundAt?: number | undefined;
  /** The worst health of its objects. */
  health: HealthState;
  /** The revision that the cluster is to have. It is 0 while the cluster waits for its first. */
  revision: number;
  /** The commit of that revision, if the token sees all of the revision. */
  git?: GitSource | undefined;
  rollout?: ClusterRollout | undefined;
  /** When the last check ended. */
  checkedAt?: number | undefined;
  /** Every object of the current revision has been written or has failed. */
  finished: boolean;
  /** The bundle is paused here, or the cluster could not be worked on. */
  blocked: boolean;
  /** Nothing more will happen for now: the check that was asked about has ended, or the bundle is paused. */
  atRest: boolean;
  counts: Partial<Record<SyncState, number>>;
  /** In the list of all bundles, this holds only the worst few of the objects that are not in sync or not healthy. */
  objects: ObjectStatus[];
  dropped: DroppedObject[];
  /** How many more of each the list of all bundles has cut. */
  omitted?: { objects: number; dropped: number };
  /** What the check that was asked about deleted. */
  pruned?: Pruned | undefined;
}

export interface BundleStatus {
  bundle: string;
  revision: number;
  author: string;
  createdAt: number;
  state: SyncState;
  reason?: string | undefined;
  /** What `reason` says, for a program to tell apart. */
  cause?: 'clusterMissing' | 'rollingOut' | 'rolloutFailed' | undefined;
  /** The worst health of its clusters. */
  health: HealthState;
  /** The bundle reaches beyond the token's scope, so all this is said only of the part within it. */
  partial?: true | undefined;
  /** This and the next three are absent for a token that sees only a part of the bundle. */
  target?: Target | undefined;
  git?: GitSource | undefined;
  rollout?: RolloutInfo | undefined;
  /** The failed rollout that the current revision rolled back. */
  rolledBack?: RolloutInfo | undefined;
  observe: boolean;
  deleted: boolean;
  clusters: ClusterStatus[];
  /** An earlier release sends neither this nor `leftOut`. */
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
  /** The resources that are not being recorded, with their clusters. */
  unrecorded: { cluster: string; resource: string; reason: string }[];
}

export interface BundleDetails extends BundleStatus, Pick<FleetStatus, 'unrecorded'> {
  leftOut?: LeftOut[];
  /** The pauses that stop it in some cluster. An earlier release sends none. */
  pauses?: Pause[];
}

export function worstOf(states: readonly SyncState[]): SyncState {
  return SYNC_STATES.findLast((state) => states.includes(state)) ?? 'InSync';
}

/** From mild to grave. */
const TROUBLES: readonly (SyncState | HealthState)[] = [
  'Pending',
  'Progressing',
  'Unknown',
  'Paused',
  'Drifted',
  'Contested',
  'Degraded',
  'Failed',
];

/** Orders objects by how much they need a person. It is 0 for one that was in sync when last seen, and is not unhealthy. */
export function troubleRank({
  state,
  lastKnown,
  health,
}: Pick<ObjectStatus, 'state' | 'lastKnown' | 'health'>): number {
  return 1 + Math.max(TROUBLES.indexOf(lastKnown ?? state), health === 'Unknown' ? -1 : TROUBLES.indexOf(health));
}

export function isMissing({ state, lastKnown, reason }: ObjectStatus): boolean {
  return (lastKnown ?? state) === 'Drifted' && reason?.startsWith(ABSENCE.missing) === true;
}

/** It has been deleted, and a finalizer or its grace period still holds it. */
export function isTerminating({ state, lastKnown, reason }: ObjectStatus): boolean {
  return (lastKnown ?? state) === 'Pending' && reason?.startsWith(ABSENCE.terminating) === true;
}

/** Within one rank, an object that is gone or going comes first, and one that only awaits its write comes last. */
export function objectGravity(object: ObjectStatus): number {
  if (isMissing(object) || isTerminating(object)) return troubleRank(object) + 0.5;
  return troubleRank(object) - ((object.lastKnown ?? object.state) === 'Pending' ? 0.25 : 0);
}

/** In each field, `old` is the live value and `new` the wanted one. Values that are secret or not recorded are left out. */
export interface DriftedFields {
  fields: FieldChange[];
}

/** One write to a cluster. */
export interface WriteRecord {
  at: number;
  bundle: string;
  revision: number;
  /** `repair` undid drift; `revision` carried out a change to the bundle. */
  cause: 'repair' | 'revision';
  action: 'create' | 'patch';
  /** The version that was written over, or at which the object was seen to be deleted. */
  driftedVersion?: Version | undefined;
  writtenVersion: Version;
}

/** From best to worst. */
export const SYNC_STATES = ['InSync', 'Pending', 'Paused', 'Drifted', 'Contested', 'Failed', 'Unknown'] as const;
export type SyncState = (typeof SYNC_STATES)[number];

/** What the last reconcile of an object found. */
export interface SyncStatus {
  state: SyncState;
  reason?: string | undefined;
  retryAt?: number | undefined;
  /** The write was refused for a reason that waiting will not change. */
  permanent?: true | undefined;
  /** This object's deletion waits until the object named here, and in `reason`, has been written. */
  waitsFor?: Identity | undefined;
  /** How often in a row its deletion has failed. */
  failures?: number | undefined;
  /** Its deletion would have taken other objects with it, and waits until a user asks again. */
  held?: true | undefined;
  /**
   * The object was dropped from the bundle, and this revision decided to leave it running after reading it at this
   * resourceVersion.
   */
  keptAt?: { revision: number; version: string } | undefined;
  /** What the API server warned of when the manifest was written. */
  warnings?: string[] | undefined;
  /** The other tool that manages an object which the bundle only observes. */
  managedBy?: string | undefined;
  /** Fields that others set, and that the manifest does not name. */
  extra?: { path: string; manager: string }[] | undefined;
  /** Fields that the manifest sets, but that Tidemark ignores because another writer is meant to own them. */
  yielded?: { path: string; reason: string }[] | undefined;
}

export interface Repair extends Omit<WriteRecord, 'bundle' | 'cause'> {
  fields: string[];
  /** The JSON Patch as text, with a Secret's values masked. If `truncated` is set, this is only its start. */
  patch: string;
  truncated: boolean;
  /** The size of the patch that was sent. */
  bytes: number;
}

export interface Pruned {
  count: number;
  first: Identity[];
}

/** The reason of a `Pending` object to which a check or a repair is sending a write. */
export const BEING_WRITTEN = 'it is being written';
