import type { Notices } from './bundles.ts';
import type { Stage } from './rollouts.ts';

export interface StartedJob {
  id: string;
  cluster: string;
  bundle?: string | undefined;
}

export type JobReply<T> = { state: 'running' } | { state: 'failed'; error: string } | { state: 'done'; result: T };

export interface StartedJobs {
  jobs: StartedJob[];
}

/** How many clusters a dry run can be narrowed to. So many names fit in a body that `tidemark ui` passes on. */
export const MAX_DIFF_CLUSTERS = 200;

export interface StartedDiffs extends StartedJobs, Notices {
  /** The stages of the rollout, if the revision would have one. */
  stages?: Stage[] | undefined;
}
