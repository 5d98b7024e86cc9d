import type { Version } from '../kube/version.ts';

export interface Mismatch {
  key: string;
  problem: 'missing from history' | 'only in history' | 'differs';
}

export interface ResourceCheck {
  resource: string;
  version: Version;
  objects: number;
  differenceCount: number;
  /** Only the first few differences are listed. */
  differences: Mismatch[];
  /** Why history could not be compared with the live cluster. */
  error?: string;
}

export interface Verification {
  cluster: string;
  /** Every recorded resource was compared, and is equal. */
  ok: boolean;
  resources: ResourceCheck[];
  unrecorded: { resource: string; reason: string }[];
}
