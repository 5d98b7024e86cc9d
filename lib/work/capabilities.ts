import type { Capabilities } from '../kube/capabilities.ts';
import { changeDoc, readDoc } from '../store/documents.ts';
import type { Key, Table } from '../store/table.ts';
import { jobsPartition } from './jobs.ts';

type LastCapabilities = Pick<Capabilities, 'version' | 'apiVersions'> & { at: number };

/** This key sorts after the id of every job, so it does not expire with them. It goes when the cluster is removed. */
function keyOf(cluster: string): Key {
  return { pk: jobsPartition(cluster), sk: 'last#capabilities' };
}

/**
 * Stores what a cluster answered. An API that is down keeps the kinds that it had before, since a chart that no longer
 * sees them would drop their objects.
 */
export async function rememberCapabilities(
  table: Table,
  cluster: string,
  answer: Capabilities,
  at: number,
): Promise<Capabilities> {
  const isDown = (api: string): boolean => answer.failed.some((apiVersion) => api.startsWith(`${apiVersion}/`));
  const { apiVersions } = await changeDoc<LastCapabilities>(table, keyOf(cluster), (last) => ({
    version: answer.version,
    apiVersions: [...answer.apiVersions, ...(last?.apiVersions.filter(isDown) ?? [])],
    at,
  }));
  return { ...answer, apiVersions };
}

/** Returns the last answer of a cluster that cannot be asked now because of `error`, if it ever gave one. */
export async function recallCapabilities(
  table: Table,
  cluster: string,
  error: string,
): Promise<Capabilities | undefined> {
  const last = (await readDoc<LastCapabilities>(table, keyOf(cluster)))?.value;
  if (last === undefined) return undefined;
  const { version, apiVersions, at } = last;
  return { version, apiVersions, resources: [], failed: [], stale: { at, error } };
}
