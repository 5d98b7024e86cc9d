// The replies of the changes, history and export routes. Times are milliseconds since 1970.
import { SECOND } from '../common/time.ts';
import type { Json, JsonObject } from '../kube/json.ts';
import type { GitSource } from './git.ts';

/** Changes of these sorts are hidden unless the request asks for them. */
export const NOISES = ['status', 'events', 'stamps'] as const;
export type Noise = (typeof NOISES)[number];

/** How the error ends for a cluster that has no history at all. */
export const NO_FORWARDER_YET = 'no forwarder has connected';

export interface FieldChange {
  /** Such as `spec.template.spec.containers[name=web].image`. */
  path: string;
  /** Absent when the field was added. */
  old?: Json;
  /** Absent when the field was removed. */
  new?: Json;
  /** The value is long, so `old` and `new` hold only the text around the first difference. */
  truncated?: true;
  /**
   * The field manager that wrote the field. It names a program, not a person. Kubernetes does not record who removed a
   * field.
   */
  manager?: string;
}

/** Who made a change, by the cluster's audit log. `likely` means that no other write to the object was near in time. */
export interface ChangeUser {
  name: string;
  certainty: 'exact' | 'likely';
  /** Who was signed in, if they acted as `name`, as with `kubectl --as`. */
  impersonatedBy?: string;
}

/** Such as `ann`, `probably ann` or `root as ann`. The names are untrusted text. */
export function describeUser({ name, certainty, impersonatedBy }: ChangeUser): string {
  return `${certainty === 'likely' ? 'probably ' : ''}${impersonatedBy === undefined ? '' : `${impersonatedBy} as `}${name}`;
}

/** `ann` and `root as ann` are two people. */
export function isSameUser(one: ChangeUser | undefined, other: ChangeUser | undefined): boolean {
  return one?.name === other?.name && one?.impersonatedBy === other?.impersonatedBy;
}

/** The object at the top of a chain of controller references, such as the Deployment of a Pod. */
export interface RootOwner {
  /** Absent if the owner's resource is not recorded. */
  resource?: string;
  apiVersion: string;
  kind: string;
  namespace?: string;
  name: string;
}

export interface ObjectChange {
  type: 'change';
  time: number;
  epoch: number;
  /** `version` is the resourceVersion after the change. The earlier state can be read at `beforeVersion`. */
  version: string;
  beforeVersion?: string;
  /** A resource's id, such as `apps/deployments`. */
  resource: string;
  apiVersion: string;
  kind: string;
  namespace?: string;
  name: string;
  uid?: string;
  /**
   * `existing` shows the object as it was when its history begins. `replaced` means that it has a new uid, which can be
   * seen across a gap or with `net`.
   */
  action: 'created' | 'modified' | 'deleted' | 'replaced' | 'existing';
  /** It happened at some time in the gap that ends at `time`, perhaps in several steps. */
  inGap?: true;
  /**
   * It happened at some time from `earliest` to `time`: in a gap, or while the forwarder was away. If this is absent,
   * `time` is exact.
   */
  earliest?: number;
  /** Values of the version before it were purged, so `fields` may lack some that changed, or have some that did not. */
  purged?: true;
  managers: string[];
  /** Absent if the cluster has no audit source, if its event has not come yet, or if two users could have made it. */
  user?: ChangeUser;
  /** With `roots=true`: a controller made this change on behalf of that object. */
  root?: RootOwner;
  /** With `roots=true`: the object has this root owner, but someone other than its controller may have made the change. */
  ownedBy?: RootOwner;
  /** By default these are the first 50. `fields=false` gives none, and `fields=full` gives all without truncation. */
  fields: FieldChange[];
  fieldCount: number;
  /**
   * Tidemark made this change, to carry out a revision or to undo the drift at `undoes`. `git` is the commit of a
   * revision that was carried out, if the token sees all of that revision. `revisionDeleted` says that the commit is
   * unknown, because `--revision-history-limit` has deleted the revision.
   */
  write?: {
    cause: 'revision' | 'repair';
    bundle: string;
    revision: number;
    undoes?: string;
    /** Who made the drift that a repair undid. */
    driftedBy?: ChangeUser;
    git?: GitSource;
    revisionDeleted?: true;
  };
  /** This change was drift, and Tidemark undid it. */
  drift?: { bundle: string; repairedVersion: string; repairedAt: number };
}

/** A time in which changes were not recorded one by one. */
export interface GapItem {
  type: 'gap';
  time: number;
  until: number;
  /** Absent when the gap affects the whole cluster. */
  resource?: string;
  reason: 'watch expired' | 'new epoch' | 'before history';
}

export type TimelineItem = ObjectChange | GapItem;

/** A watch may take this long to catch up after the forwarder was away. */
export const CATCH_UP = 10 * SECOND;

/** A period in which the forwarder was away. Its changes are dated at its end. Without `to`, it has not ended. */
export interface Absence {
  from: number;
  to?: number;
}

export interface TimelinePage {
  /** Oldest first from `changes`, newest first from `history`. A page can be empty and still have `continue`. */
  items: TimelineItem[];
  continue?: string;
  /** What the answer may lack, such as resources that are not recorded. */
  warnings: string[];
  /** On the first page of `changes`: those that overlap the range and may have delayed a change, oldest first. */
  absences?: Absence[];
}

/** How to make a deleted object again. */
export interface Restoration {
  /** What `export` gives. It is absent if the object has values that are never recorded. */
  manifest?: JsonObject;
  /** With this `at`, `export` gives the same. It is absent for an earlier epoch, which no version can name. */
  at?: string;
}

/** One change in full. `before` or `after` is absent if the object did not exist then. */
export interface ChangeDetail {
  before?: JsonObject;
  after?: JsonObject;
  fields: FieldChange[];
  /** Present if the change is a deletion. */
  restoration?: Restoration;
}

export interface ExportPage {
  objects: JsonObject[];
  leftOut: { kind: string; name: string; reason: string }[];
  continue?: string;
  warnings: string[];
}
