// A watch from a resourceVersion that the cluster has not got to yet gives no error: it stays silent. So before any
// watch resumes, the forwarder checks that this is still the same cluster, and that its versions have not gone back.
import { Unreachable, type KubeClient } from '../kube/client.ts';
import { parseJson, textIn } from '../kube/json.ts';
import { listMetadata, listPage } from '../kube/list.ts';
import { resourcePath, splitApiVersion } from '../kube/resource.ts';
import { isBefore, type Version } from '../kube/version.ts';
import type { StreamPosition } from '../wire/positions.ts';

/** The cluster's history cannot continue in this epoch, so a new one must be opened. */
export class EpochEnded extends Error {
  readonly uid: string;

  constructor(reason: string, uid: string) {
    super(reason);
    this.uid = uid;
  }
}

/** The resource's versions do not put its changes in order. An aggregated API is free to behave like that. */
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

/** Says whether kube-apiserver stores this group without a CRD. Only such resources can have a separate etcd. */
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
 * Throws `EpochEnded` if the cluster was rebuilt or restored. `positions` must have been observed before this call, or
 * a lower version from the server would not prove a restore. A resource may be stored in a separate etcd, so a stream
 * that is ahead of the list of namespaces is checked against a list of its own resource.
 *
 * Every reflector waits for this check, so it lists only built-in resources. Any other list can hang on an aggregated
 * API or a conversion webhook, and is left to the `checkStream` of that resource's own reflector.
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
    if (!isBuiltIn(splitApiVersion(position.apiVersion).group)) continue;
    await checkStream(client, uid, position, signal).catch((error: unknown) => {
      // One resource that cannot be listed must not stop all the others.
      if (error instanceof EpochEnded || error instanceof Unreachable) throw error;
    });
  }
}

/**
 * Throws if the resource's list is now older than `seen`. That ends the epoch if kube-apiserver stores the resource.
 * Any other resource is only `Unrecordable`.
 */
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

/**
 * A custom resource is in the same etcd as namespaces, so the version of its list falls between those of two namespace
 * lists made just before and after. An aggregated API's version does not.
 */
async function sharesEtcd(client: KubeClient, list: () => Promise<Version>, signal: AbortSignal): Promise<boolean> {
  const before = await identify(client, signal);
  const version = await list();
  const after = await identify(client, signal);
  return !isBefore(version, before.version) && !isBefore(after.version, version);
}
