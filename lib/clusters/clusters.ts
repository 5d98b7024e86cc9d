// lib/clusters stores the registered clusters: their labels and values, their retention and how to connect to them.
// It may import store and the pure folders.
import { randomBytes } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import * as v from 'valibot';
import { StatusError } from '../common/errors.ts';
import { collect } from '../common/streams.ts';
import { DAY } from '../common/time.ts';
import { ClusterName } from '../contract/clusters.ts';
import type { KubeClient } from '../kube/client.ts';
import type { FieldPath } from '../kube/field-path.ts';
import { parseRedactionRule, redactedPaths } from '../kube/redaction-rules.ts';
import { changeDoc, queryDocs, readDoc } from '../store/documents.ts';
import type { Services } from '../store/services.ts';
import type { Key, Table } from '../store/table.ts';

/** How the `reconcile` and `sync` functions connect to a cluster. With `none`, the cluster is only recorded. */
export type Access =
  | { type: 'none' }
  | { type: 'local'; server: string }
  | { type: 'secret'; secretId: string }
  /** `uid` is that of the cluster's `kube-system`, and `startedAt` is when a forwarder last began to relay. */
  | { type: 'relay'; uid?: string | undefined; startedAt?: number }
  | { type: 'eks'; eksName: string; region: string; server: string; ca: string };

export interface Cluster {
  name: string;
  labels: Record<string, string>;
  /** What `${cluster.values.KEY}` stands for. They are not secret, and are stored as they are. */
  values?: Record<string, string> | undefined;
  /** When its labels or values last changed. */
  variablesChangedAt?: number | undefined;
  access: Access;
  retentionMs: number;
  /** The redaction rules, each as `KIND[/NAME]:PATH`. It is absent if there are none. */
  redact?: string[] | undefined;
  /** The HMAC key for the digests that replace redacted values in history. It is stored encrypted. */
  digestKey: string;
  /**
   * The ids of the resources in which a bundle has ever owned an object. `ingest` looks up the owner of a changed
   * object only for these resources.
   */
  managed: string[];
  /** Why the forwarder last failed to reach the API server. It holds from `at` to `until`, or to the next heartbeat. */
  unreachable?: { reason: string; at: number; until: number };
  /** This is set while the cluster's stored items are being deleted. All other code treats the cluster as gone. */
  removedAt?: number;
}

/** The services of `reconcile` and `sync`, the only two functions that connect to clusters. */
export interface ClusterServices extends Services {
  /**
   * Returns a shared client, which the caller must not close. Throws a `StatusError` if the cluster is only recorded.
   */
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

export type ClusterSettings = Partial<Pick<Cluster, 'labels' | 'values' | 'access' | 'retentionMs' | 'redact'>>;

/**
 * Adds the cluster, or changes the settings that are given. Pass a function if the new settings depend on the stored
 * ones: it is called again after a write conflict.
 */
export async function putCluster(
  services: Services,
  name: string,
  given: ClusterSettings | ((current: Cluster | undefined) => ClusterSettings),
): Promise<Cluster> {
  return changeDoc<Cluster>(services.table, clusterKey(name), async (stored) => {
    const current = stored?.removedAt === undefined ? stored : undefined;
    const settings = typeof given === 'function' ? given(current) : given;
    const [labels, values] = [settings.labels ?? current?.labels ?? {}, settings.values ?? current?.values];
    const isSame = isDeepStrictEqual([{ ...labels }, { ...values }], [{ ...current?.labels }, { ...current?.values }]);
    const redact = settings.redact ?? current?.redact;
    return {
      name,
      labels,
      values,
      variablesChangedAt: isSame ? current?.variablesChangedAt : services.now(),
      access: settings.access ?? current?.access ?? { type: 'none' },
      retentionMs: settings.retentionMs ?? current?.retentionMs ?? DEFAULT_RETENTION,
      redact: redact?.length ? redact : undefined,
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

/**
 * Call this before first reading an object of these resources. Otherwise `ingest` could ignore a change that comes just
 * after the read.
 */
export async function markManaged(table: Table, cluster: Cluster, resources: readonly string[]): Promise<void> {
  if (resources.every((id) => cluster.managed.includes(id))) return;
  await changeCluster(table, cluster.name, (current) => ({
    ...current,
    managed: [...new Set([...current.managed, ...resources])].sort(),
  }));
}

/** The paths that the cluster's rules hide in an object. */
export function redactedPathsIn(cluster: Cluster, object: { kind: string; name: string }): FieldPath[] {
  return redactedPaths((cluster.redact ?? []).map(parseRedactionRule), object);
}

export async function digestKeyOf(services: Services, cluster: Cluster): Promise<Buffer> {
  return services.keyring.open(cluster.digestKey, digestContext(cluster.name));
}

function digestContext(name: string): string {
  return `the digest key of ${name}`;
}
