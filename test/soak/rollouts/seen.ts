import type { Body } from '../objects.ts';
import { releaseOf, type ClusterName } from './releases.ts';

/** A write that an API server's audit log shows to have succeeded. */
export interface Seen {
  cluster: ClusterName;
  /** When the server received it, in milliseconds with their fraction. Both servers have the machine's clock. */
  at: number;
  by: 'tidemark' | 'controller' | 'hand';
  /** `healthy` and `failed` are a controller's reports. */
  did: 'create' | 'patch' | 'delete' | 'healthy' | 'failed';
  name: string;
  /** Whose content the object had afterwards. */
  release: string | undefined;
}

export function seenIn(cluster: ClusterName, event: Body): Seen {
  const { verb, userAgent, objectRef, responseObject, requestReceivedTimestamp: time } = event;
  const isReport = objectRef.subresource === 'status';
  const { availableReplicas, succeeded } = responseObject?.status ?? {};
  const isByController = isReport || objectRef.resource === 'jobs';
  return {
    cluster,
    // Date.parse drops the microseconds.
    at: Date.parse(time) + Number(time.slice(23, 26)) / 1000,
    by: userAgent === 'tidemark' ? 'tidemark' : isByController ? 'controller' : 'hand',
    did: isReport ? (availableReplicas || succeeded ? 'healthy' : 'failed') : verb === 'update' ? 'patch' : verb,
    name: objectRef.name,
    release: verb === 'delete' ? undefined : releaseOf(responseObject),
  };
}

export function describeSeen({ at, cluster, by, did, name, release = '' }: Seen): string {
  return `${new Date(at).toISOString().slice(11, 23)} ${cluster}: ${by} ${did} ${name} ${release}`.trim();
}
