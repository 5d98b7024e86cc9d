import type { JsonObject } from '../kube/json.ts';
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

export interface DiffResult {
  differences: ObjectDiff[];
  /** How many objects need no change. */
  unchanged: number;
  /** Absent in the answer of an earlier release. */
  leftOut?: LeftOut[];
  /** With `--observe`, this lists the unchanged objects that another tool manages. */
  managed?: { object: Identity; managedBy: string }[];
}
