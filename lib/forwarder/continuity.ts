// A watch from a version that the cluster has not reached just stays silent. So before any watch resumes, the
// forwarder makes sure that this is still the same cluster, and that its versions have not gone back.
import { Unreachable, type KubeClient } from '../kube/client.ts';
import { parseJson, textIn } from '../kube/json.ts';
import { listMetadata, listPage } from '../kube/list.ts';
import { resourcePath, splitApiVersion } from '../kube/resource.ts';
import { isBefore, type Version } from '../kube/version.ts';
import type { StreamPosition } from '../wire/positions.ts';

/** The record cannot go on in this epoch. */
export class EpochEnded extends Error {
  readonly uid: string;

  constructor(reason: string, uid: string) {
    super(reason);
    this.uid = uid;
  }
}

/** A resource whose versions do not order its changes, as an aggregated API's need not. */
export class Unrecordable extends Error {
  constructor(detail: string) {
    super(`its resourceVersions cannot be relied on: ${detail}`);
  }
}

const BUILT_IN_PREFIXES = [
  'admissionregistration',
  'apiextensions',
  'apiregistration',
  'certificates',
  'coordination',
  'discovery',
  'events',
  'flowcontrol.apiserver',
  'internal.apiserver',
  'networking',
  'node',
  'rbac.authorization',
  'resource',
  'scheduling',
  'storage',
  'storagemigration',
];
const BUILT_IN_GROUPS = new Set([
  '',
  'apps',
  'autoscaling',
  'batch',
  'policy',
  ...BUILT_IN_PREFIXES.map((name) => `${name}.k8s.io`),
]);

/** Whether kube-apiserver stores this group's resources without a CRD. Only these can have an etcd of their own. */
export function isBuiltIn(group: string): boolean {
  return BUILT_IN_GROUPS.has(group);
}

export async function identify(client: KubeClient, signal?: AbortSignal): Promise<{ uid: string; version: Version }> {
  const query = { fieldSelector: 'metadata.name=kube-system' };
  const { items, version } = await listPage(client, { path: '/api/v1/namespaces', query, signal });
  const uid = textIn(parseJson(items[0] ?? '{}'), 'metadata', 'uid');
  if (uid === undefined) throw new Error('the cluster has no kube-system namespace');
  return { uid, version };
}

/**
 * `positions` must have been seen before this call: only then can a lower answer mean a restore. A resource may count
 * in an etcd of its own, so a stream that is ahead of the namespaces is judged by its own list.
 */
export async function checkCluster(
  client: KubeClient,
  uid: string,
  positions: readonly StreamPosition[],
  signal: AbortSignal,
): Promise<void> {
  const now = await identify(client, signal);
  if (now.uid !== uid) throw new EpochEnded('the cluster was rebuilt', now.uid);
  for (const position of positions.filter(({ version }) => isBefore(now.version, version))) {
    await checkStream(client, uid, position, signal).catch((error: unknown) => {
      // One resource that cannot be listed must not stop all the others.
      if (error instanceof EpochEnded || error instanceof Unreachable) throw error;
    });
  }
}

/** Only a resource that kube-apiserver stores can end an epoch. Any other whose versions go back is `Unrecordable`. */
export async function checkStream(
  client: KubeClient,
  uid: string,
  seen: StreamPosition,
  signal: AbortSignal,
): Promise<void> {
  const resource = { ...splitApiVersion(seen.apiVersion), name: seen.resource.replace(/^.*\//, '') };
  const list = async (): Promise<Version> =>
    (await listMetadata(client, resourcePath(resource), { limit: '1' }, signal)).version;
  const version = await list();
  if (!isBefore(version, seen.version)) return;
  const wentBack = `went back from ${seen.version} to ${version}`;
  if (isBuiltIn(resource.group) || (await sharesEtcd(client, list, signal)))
    throw new EpochEnded(`resourceVersions ${wentBack}`, uid);
  throw new Unrecordable(`they ${wentBack}`);
}

/** A custom resource counts with the namespaces, so its list falls between two of theirs. An aggregated API's does not. */
async function sharesEtcd(client: KubeClient, list: () => Promise<Version>, signal: AbortSignal): Promise<boolean> {
  const before = await identify(client, signal);
  const version = await list();
  const after = await identify(client, signal);
  return !isBefore(version, before.version) && !isBefore(after.version, version);
}
