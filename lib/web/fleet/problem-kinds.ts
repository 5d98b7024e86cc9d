import type { Pause } from '../../contract/pauses.ts';
import type { BundleStatus, DroppedObject, ObjectStatus } from '../../contract/status.ts';
import type { PageState } from '../view.ts';

/** Each kind's label and tone, worst first. A `plain` one is worth knowing, but nothing is wrong. */
export const PROBLEM_KINDS = {
  'API server down': 'bad',
  'Forwarder silent': 'bad',
  'Recording behind': 'bad',
  'Rollout failed': 'bad',
  Failed: 'bad',
  Degraded: 'bad',
  'Not pruned': 'bad',
  'State unknown': 'warn',
  Contested: 'warn',
  Drifted: 'warn',
  'Being deleted': 'warn',
  'Rolled back': 'warn',
  'Never connected': 'warn',
  'Cluster missing': 'warn',
  Paused: 'warn',
  'Awaiting promotion': 'warn',
  'Not healthy yet': 'warn',
  'Rolling out': 'plain',
  Pending: 'plain',
  'Health unknown': 'plain',
  'Left behind': 'plain',
} as const;

export interface PlacedObject {
  cluster: string;
  object: ObjectStatus | DroppedObject;
}

export interface FleetProblem {
  kind: keyof typeof PROBLEM_KINDS;
  subject: string;
  link?: PageState | undefined;
  cause: string;
  step: string;
  command: string[];
  /** The bundle and the pause that it is about, for its action. */
  status?: BundleStatus | undefined;
  pause?: Pause | undefined;
  /** The objects that the reply names, worst first, and how many there are in all. */
  objects?: { bundle: string; isPartial: boolean; worst: PlacedObject[]; count: number };
}

export function isWrong({ kind }: FleetProblem): boolean {
  return PROBLEM_KINDS[kind] !== 'plain';
}
