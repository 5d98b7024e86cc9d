import type { Version } from '../kube/version.ts';
import type { Applied } from '../patch/applied.ts';
import type { HandoverDigests } from '../patch/ignored-fields.ts';

/** What is kept of one object between calls: plain JSON, with no bigint. Only `uid` is for others to read. */
export interface LastApplied {
  /** The object that Tidemark created or adopted. Absent until it has. */
  uid?: string;
  /** The digest of the manifest last applied, without its nulls. */
  manifest?: string;
  /** Its digest with them, or empty if it has none. Absent if it was applied by the first release, which dropped them. */
  nulls?: string;
  /** The fields of that manifest, and of every later one that may have been written. */
  applied?: Applied;
  /** Fields of recent manifests, which a late write could put back. */
  dropped?: Dropped[];
  /** A write was about to be sent, and its result is not known. */
  intent?: true;
  lent?: HandoverDigests;
  predecessors?: string[];
  settled?: { uid: string; pairs: string[] };
  theirs?: Theirs;
  /** What the server warned of when the manifest with this digest was sent. */
  warnings?: { manifest: string; texts: string[] };
  /** Our last write. History that has not reached it is of no use. */
  written?: { epoch: string; version: Version };
  /** Of a Secret, or an object that it holds in another version, history shows only that it has not changed. */
  inSync?: { situation: string; findings: Findings };
  /** A Job that the cluster removes once it has finished. */
  expires?: true;
  failure?: Failure;
  contests?: Contest[];
}

/** What others set in one object, where managedFields will not go on saying so. */
export interface Theirs {
  uid: string;
  /** The keys that they added to atomic maps, by `pathId`, with their managers. */
  keys?: Record<string, string>;
  /** The controller that last scaled it. */
  scaler?: string;
}

export interface Dropped {
  fields: Applied;
  until: number;
}

/** Fields that are not ours to write, as people write them: `spec.containers[name=web].image`. At most 20 of each. */
export interface Findings {
  /** Set by others, and not in the manifest. */
  extra: { path: string; manager: string }[];
  /** In the manifest with another value, and left alone. */
  yielded: { path: string; reason: string }[];
}

export interface Failure {
  /** A digest of the manifest and the object. The failure stands while both stay the same. */
  situation: string;
  count: number;
  code: number;
  message: string;
  retryAt: number;
}

/** A field that was repaired lately. */
export interface Contest {
  path: string;
  manager: string;
  /** A digest of the difference last repaired. */
  pair?: string;
  /** How often in a row that same difference was back at once. */
  echoes: number;
  /** Repairs, less those forgiven by the time of the last one. */
  level: number;
  repairedAt: number;
  /** How often the breaker has opened. */
  trips: number;
  /** No repair before this time. */
  retryAt: number;
}
