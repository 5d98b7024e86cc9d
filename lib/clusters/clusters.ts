import { randomBytes } from 'node:crypto';
import * as v from 'valibot';
import { StatusError } from '../common/errors.ts';
import { collect } from '../common/streams.ts';
import { DAY } from '../common/time.ts';
import { ClusterName } from '../contract/clusters.ts';
import type { KubeClient } from '../kube/client.ts';
import { changeDoc, queryDocs, readDoc } from '../store/documents.ts';
import type { Services } from '../store/services.ts';
import type { Key, Table } from '../store/table.ts';

/** How `reconcile` and `sync` reach a cluster. */
export type Access =
  | { type: 'none' }
  | { type: 'local'; server: string }
  | { type: 'secret'; secretId: string }
  | { type: 'eks'; eksName: string; region: string; server: string; ca: string };

export interface Cluster {
  name: string;
  labels: Record<string, string>;
  access: Access;
  retentionMs: number;
  /** Sealed. The key of the digests that stand for Secret values in history. */
  digestKey: string;
  /** Ids of the resources in which a bundle owns an object. `ingest` looks for owners in these alone. */
  managed: string[];
  /** Set while the cluster's items are being deleted. To everything else it is already gone. */
  removedAt?: number;
}

/** What the two functions that reach clusters are given. */
export interface ClusterServices extends Services {
  /** A kept-alive client that the caller does not close. Throws a `Refusal` for a cluster that is only recorded. */
  connect: (cluster: Cluster) => Promise<KubeClient>;
}

const DEFAULT_RETENTION = 30 * DAY;

const PARTITION = 'clusters';

export function clusterKey(name: string): Key {
  return { pk: PARTITION, sk: name };
}

export async function findCluster(table: Table, name: string): Promise<Cluster | undefined> {
  if (!v.is(ClusterName, name)) return undefined;
  const cluster = (await readDoc<Cluster>(table, clusterKey(name)))?.value;
  return cluster?.removedAt === undefined ? cluster : undefined;
}

export async function requireCluster(table: Table, name: string): Promise<Cluster> {
  const cluster = await findCluster(table, name);
  if (cluster === undefined) throw unknownCluster(name);
  return cluster;
}

export function unknownCluster(name: string): StatusError {
  return new StatusError(`there is no cluster "${name}": see "tidemark cluster list"`, 404);
}

export async function listClusters(table: Table, { removed } = { removed: false }): Promise<Cluster[]> {
  const docs = await collect(queryDocs<Cluster>(table, { pk: PARTITION }));
  return docs.map(({ value }) => value).filter((cluster) => removed || cluster.removedAt === undefined);
}

export type ClusterSettings = Partial<Pick<Cluster, 'labels' | 'access' | 'retentionMs'>>;

/**
 * Adds the cluster, or changes the settings that are given. Settings that depend on the stored ones come from a
 * function, which is called again if another writer comes first.
 */
export async function putCluster(
  services: Services,
  name: string,
  given: ClusterSettings | ((current: Cluster | undefined) => ClusterSettings),
): Promise<Cluster> {
  return changeDoc<Cluster>(services.table, clusterKey(name), async (stored) => {
    const current = stored?.removedAt === undefined ? stored : undefined;
    const settings = typeof given === 'function' ? given(current) : given;
    return {
      name,
      labels: settings.labels ?? current?.labels ?? {},
      access: settings.access ?? current?.access ?? { type: 'none' },
      retentionMs: settings.retentionMs ?? current?.retentionMs ?? DEFAULT_RETENTION,
      digestKey: current?.digestKey ?? (await services.keyring.seal(randomBytes(32), digestContext(name))),
      managed: current?.managed ?? [],
    };
  });
}

export async function changeCluster(
  table: Table,
  name: string,
  change: (cluster: Cluster) => Cluster,
): Promise<Cluster> {
  return changeDoc<Cluster>(table, clusterKey(name), (cluster) => {
    if (cluster === undefined || cluster.removedAt !== undefined) throw unknownCluster(name);
    return change(cluster);
  });
}

/** Call it before first looking at an object of these resources, so that no later change to it goes unnoticed. */
export async function markManaged(table: Table, cluster: Cluster, resources: readonly string[]): Promise<void> {
  if (resources.every((id) => cluster.managed.includes(id))) return;
  await changeCluster(table, cluster.name, (current) => ({
    ...current,
    managed: [...new Set([...current.managed, ...resources])].sort(),
  }));
}

export async function digestKeyOf(services: Services, cluster: Cluster): Promise<Buffer> {
  return services.keyring.open(cluster.digestKey, digestContext(cluster.name));
}

function digestContext(name: string): string {
  return `the digest key of ${name}`;
}
