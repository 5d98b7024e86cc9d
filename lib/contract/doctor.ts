// The replies of the doctor routes, and what `tidemark doctor -o json` prints. This file imports nothing.

/** The links behind the `api` function, in order. A queue's link includes its worker. Local mode has no `bus`. */
export const SERVER_LINKS = [
  'table',
  'bucket',
  'sync',
  'reconcile',
  'compact',
  'notify',
  'bus',
  'ingest',
  'repair',
] as const;
export type ServerLink = (typeof SERVER_LINKS)[number];

/** The links of each cluster. `stamps` is the right to write stamps, and is listed only if there are stamp rules. */
export type ClusterLink = 'forwarder' | 'cluster' | 'rights' | 'stamps';

export type Link = 'url' | 'token' | 'names' | ServerLink | ClusterLink;

export interface LinkCheck {
  link: Link;
  cluster?: string | undefined;
  /** `NotNeeded` is no fault: a cluster that is only recorded does not have to be reached. */
  state: 'OK' | 'Failed' | 'NotChecked' | 'NotNeeded';
  /** How long the check took. Absent if it did not run. */
  ms?: number | undefined;
  detail: string;
  /** Present if it failed. */
  remedy?: string | undefined;
}

export interface ChecksReply {
  checks: LinkCheck[];
}

/** What reached the server of the path after `/v1/doctor/echo`, and of the query parameter `name`. */
export interface EchoReply {
  segments: string[];
  name: string | null;
}

export interface DoctorReport extends ChecksReply {
  /** No link failed, and none was left unchecked. */
  ok: boolean;
}

/** The longest wait for one link. A worker is given half of it, which fits in the timeout of `sync`. */
export const MAX_TIMEOUT_MS = 120_000;
export const DEFAULT_TIMEOUT_MS = 30_000;
