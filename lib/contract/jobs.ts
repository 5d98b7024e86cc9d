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

export interface StartedDiffs extends StartedJobs, Notices {
  /** The stages of the rollout, if the revision would have one. */
  stages?: Stage[] | undefined;
}
