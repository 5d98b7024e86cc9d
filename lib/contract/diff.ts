import type { JsonObject } from '../kube/json.ts';
import type { HookPhase } from '../manifests/hooks.ts';
import type { Identity } from '../manifests/manifests.ts';
import type { Operation } from '../patch/operations.ts';

/** What applying would do to one object. A Secret's values are masked. */
export interface ObjectDiff {
  object: Identity;
  /**
   * `keep` means that the object is dropped from the bundle and left running. `skip` means that it is paused, contested
   * or being deleted.
   */
  action: 'create' | 'patch' | 'delete' | 'keep' | 'skip' | 'fail';
  /** With `delete`: the object is still in the bundle, and is created again as `after` shows it. */
  recreate?: true;
  reason?: string | undefined;
  /** What the API server warned of in the dry run. */
  warnings?: string[] | undefined;
  /**
   * Up to 1,000 objects that Kubernetes would delete along with this one, starting with those that hold data. Pods and
   * the like are not listed.
   */
  cascade?: Identity[] | undefined;
  fields?: string[];
  patch?: Operation[];
  before?: JsonObject;
  after?: JsonObject;
}

/** A manifest that is stored with its revision and never written, such as a hook for tests. */
export interface LeftOut {
  object: Identity;
  reason: string;
}

/** One run of a hook. A Secret's values are masked. */
export interface HookDiff extends Pick<ObjectDiff, 'object' | 'reason' | 'cascade' | 'after'> {
  phase: HookPhase;
  /** `keep` means that its object may not be deleted and needs no change, so it is not created anew. */
  action: 'run' | 'keep' | 'fail';
  /** An object of its name exists, and is deleted before the hook is created. `cascade` is what goes with that. */
  deletesFirst?: boolean | undefined;
  /** The endings after which its object is deleted. */
  deletedAfter?: ('succeeded' | 'failed')[] | undefined;
}

export interface DiffResult {
  differences: ObjectDiff[];
  /** How many objects need no change. */
  unchanged: number;
  /** Absent in the answer of an earlier release. */
  leftOut?: LeftOut[];
  /** The hooks that will run, in order. This and `newRevision` are absent if there are none. */
  hooks?: HookDiff[];
  /** Applying would make a new revision. Otherwise `hooks` holds those that the current one has yet to run. */
  newRevision?: boolean;
  /** With `--observe`, this lists the unchanged objects that another tool manages. */
  managed?: { object: Identity; managedBy: string }[];
}
