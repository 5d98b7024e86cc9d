import type { Identity } from '../manifests/manifests.ts';

/** What history held of a failed rollout in one cluster. It is stored with the revision, so it outlives the pods. */
export interface RolloutEvidence {
  /** What the revision wrote. */
  changes: { object: Identity }[];
}
