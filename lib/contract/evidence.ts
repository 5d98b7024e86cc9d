import type { Identity } from '../manifests/manifests.ts';

/** What history held of a failed rollout in one cluster. It is stored with the revision, so it outlives the pods. */
export interface RolloutEvidence {
  /** What the revision wrote, with the failing objects first. */
  changes: EvidenceChange[];
  pods: EvidencePod[];
  /** Those of the failing objects, their ReplicaSets and their pods, with warnings first. */
  events: EvidenceEvent[];
  /** What was cut, or is not recorded. */
  notes: string[];
}

export interface EvidenceChange {
  object: Identity;
  action: 'created' | 'changed';
  /** The values are text, and may be cut. A Secret's fields have none. */
  fields: { path: string; old?: string | undefined; new?: string | undefined }[];
  /** How many more fields changed. */
  moreFields: number;
}

export interface EvidencePod {
  namespace: string;
  name: string;
  reason: string;
  /** `tidemark kubectl --at` shows the pod as it was at this version. */
  resourceVersion: string;
}

export interface EvidenceEvent {
  object: Omit<Identity, 'apiVersion'>;
  type: string;
  reason: string;
  message: string;
  count: number;
  /** When it last happened, or 0 if it does not say. */
  time: number;
}
