// Which requests are of use to the join. The audit policy asks the API server for just these, and events.ts drops all
// others, since a cluster may have a policy of its own.
import type { JsonObject } from '../kube/json.ts';

export const WRITE_VERBS = ['create', 'update', 'patch', 'delete', 'deletecollection'];

/** The subresources through which an object is written. Others, such as `exec` and `token`, change none. */
export const SUBRESOURCES = [
  'status',
  'scale',
  'binding',
  'eviction',
  'finalize',
  'approval',
  'ephemeralcontainers',
  'resize',
];

/** Noise, and requests that store nothing. A group with no resources stands for all of its own. */
const IGNORED: { group: string; resources?: string[] }[] = [
  { group: '', resources: ['events'] },
  { group: 'events.k8s.io' },
  { group: 'coordination.k8s.io' },
  { group: 'authentication.k8s.io' },
  { group: 'authorization.k8s.io' },
];

/** The first has a token in its reply, and the others a command or a whole request in their URL. */
const NEVER_LOGGED = [
  'serviceaccounts/token',
  'pods/exec',
  'pods/attach',
  'pods/portforward',
  'pods/proxy',
  'services/proxy',
  'nodes/proxy',
];

export function isIgnored(group: string, resource: string): boolean {
  return IGNORED.some((one) => one.group === group && (one.resources?.includes(resource) ?? true));
}

/** A reply is the only place where the API server logs the version that a write made, so replies are asked for. */
export const AUDIT_POLICY: JsonObject = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['RequestReceived', 'ResponseStarted'],
  omitManagedFields: true,
  rules: [
    { level: 'None', resources: [...IGNORED, { group: '', resources: NEVER_LOGGED }] },
    { level: 'Metadata', verbs: WRITE_VERBS, resources: [{ group: '', resources: ['secrets'] }] },
    { level: 'RequestResponse', verbs: WRITE_VERBS },
    { level: 'None' },
  ],
};
