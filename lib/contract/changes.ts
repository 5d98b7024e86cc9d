// What the changes, history and export routes answer. Times are milliseconds since 1970.
import type { Json, JsonObject } from '../kube/json.ts';

/** Hidden unless asked for. */
export const NOISES = ['status', 'events', 'stamps'] as const;
export type Noise = (typeof NOISES)[number];

export interface FieldChange {
  /** Such as `spec.template.spec.containers[name=web].image`. */
  path: string;
  /** Absent when the field was added. */
  old?: Json;
  /** Absent when the field was removed. */
  new?: Json;
  /** `old` and `new` are only the part of a long value around the first difference, as text. */
  truncated?: true;
  /** The field manager that wrote it: a program's name for itself, not a person. Nothing records who removed a field. */
  manager?: string;
}

export interface ObjectChange {
  type: 'change';
  time: number;
  epoch: number;
  /** The stream's version after the change, and one at which the state before it can be read. */
  version: string;
  beforeVersion?: string;
  /** A resource's id, such as `apps/deployments`. */
  resource: string;
  apiVersion: string;
  kind: string;
  namespace?: string;
  name: string;
  uid?: string;
  /** `existing` is how the object was when its history begins; `replaced` has a new uid, across a gap or with `net`. */
  action: 'created' | 'modified' | 'deleted' | 'replaced' | 'existing';
  /** It happened at some time in the gap that ends at `time`, perhaps in several steps. */
  inGap?: true;
  managers: string[];
  /** The first 50; none with `fields=false`; all, and none truncated, with `fields=full`. */
  fields: FieldChange[];
  fieldCount: number;
  /** Tidemark made this change, to carry out a revision or to undo the drift at `undoes`. */
  write?: { cause: 'revision' | 'repair'; bundle: string; revision: number; undoes?: string };
  /** This change was drift, and Tidemark undid it. */
  drift?: { bundle: string; repairedVersion: string; repairedAt: number };
}

/** A time in which changes were not recorded one by one. */
export interface GapItem {
  type: 'gap';
  time: number;
  until: number;
  /** Absent when it is the whole cluster's. */
  resource?: string;
  reason: 'watch expired' | 'new epoch' | 'before history';
}

export type TimelineItem = ObjectChange | GapItem;

export interface TimelinePage {
  /** Oldest first from `changes`, newest first from `history`. A page can be empty and still have `continue`. */
  items: TimelineItem[];
  continue?: string;
  /** What the answer may lack, such as resources that are not recorded. */
  warnings: string[];
}

/** One change in full. An object that did not exist is absent. */
export interface ChangeDetail {
  before?: JsonObject;
  after?: JsonObject;
  fields: FieldChange[];
}

export interface ExportPage {
  objects: JsonObject[];
  leftOut: { kind: string; name: string; reason: string }[];
  continue?: string;
  warnings: string[];
}
