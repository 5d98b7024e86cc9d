import pMap from 'p-map';
import { StatusError } from '../../common/errors.ts';
import { listSome } from '../../common/text.ts';
import { rfc3339 } from '../../common/time.ts';
import type { Target } from '../../contract/bundles.ts';
import type { ClusterReport } from '../../contract/clusters.ts';
import type { StartedJobs } from '../../contract/jobs.ts';
import type { Capabilities } from '../../kube/capabilities.ts';
import { matchesLabels, parseLabelSelector } from '../../kube/labels.ts';
import { route, type ApiClient } from '../api-client.ts';
import { awaitResult } from '../bundles/jobs.ts';

export interface SharedCapabilities {
  capabilities: Pick<Capabilities, 'version' | 'apiVersions' | 'resources'>;
  warnings: string[];
}

type ClusterCapabilities = Capabilities & { cluster: string };

const WAY_OUT = 'To render without asking, pipe "helm template" to "-f -"';

/** Asks each cluster of the target through Tidemark. A guess could add or drop objects, so each must have answered once. */
export async function capabilitiesOf(api: ApiClient, target: Target, timeout: number): Promise<SharedCapabilities> {
  const ask = async (cluster: string): Promise<ClusterCapabilities> => {
    const { jobs } = await api.send<StartedJobs>('POST', route`/v1/clusters/${cluster}/capabilities`);
    const outcome = jobs[0] ? await awaitResult<Capabilities>(api, jobs[0], timeout) : { error: 'no job was started' };
    if ('result' in outcome) return { ...outcome.result, cluster };
    throw new StatusError(
      `a chart is rendered for the version and APIs of ${cluster}, which could not be asked: ${outcome.error}. ${WAY_OUT}`,
    );
  };
  return sharedBy(await pMap(await clustersOf(api, target), ask, { concurrency: 8 }));
}

async function clustersOf(api: ApiClient, target: Target): Promise<string[]> {
  if ('clusters' in target) return target.clusters;
  const selector = parseLabelSelector(target.selector);
  const { clusters } = await api.get<{ clusters: ClusterReport[] }>('/v1/clusters');
  return clusters.filter(({ labels }) => matchesLabels(selector, labels)).map(({ name }) => name);
}

/** Returns the lowest version, and the APIs that every cluster has. */
export function sharedBy(clusters: readonly ClusterCapabilities[]): SharedCapabilities {
  const numbers = ({ version }: Capabilities): string => version.replace(/^v/, '');
  const [lowest] = clusters.toSorted((a, b) => numbers(a).localeCompare(numbers(b), 'en', { numeric: true }));
  if (lowest === undefined) {
    throw new StatusError(`no cluster matches the selector, so there is no version to render a chart for. ${WAY_OUT}`);
  }
  const warnings = clusters
    .filter(({ failed }) => failed.length > 0)
    .map(
      ({ cluster, failed }) =>
        `${cluster} could not list the kinds of ${listSome(failed)}, so charts see only those it had before`,
    );
  for (const { cluster, stale } of clusters) {
    if (stale === undefined) continue;
    warnings.push(
      `charts are rendered for ${cluster} as it was at ${rfc3339(stale.at)}, since it could not be asked: ${stale.error}`,
    );
  }
  if (clusters.some(({ version }) => version !== lowest.version)) {
    warnings.push(
      `the clusters' versions differ, so charts are rendered for the lowest: ${lowest.version}, of ${lowest.cluster}`,
    );
  }
  const sets = clusters.map(({ apiVersions }) => new Set(apiVersions));
  const isShared = (api: string): boolean => sets.every((set) => set.has(api));
  const partial = [...new Set(clusters.flatMap(({ apiVersions }) => apiVersions))].filter((api) => !isShared(api));
  if (partial.length > 0) {
    warnings.push(`charts are rendered without the APIs that only some clusters have: ${listSome(partial.sort())}`);
  }
  const resources = clusters.find(({ stale }) => stale === undefined)?.resources ?? [];
  return {
    capabilities: { version: lowest.version, apiVersions: lowest.apiVersions.filter(isShared), resources },
    warnings,
  };
}
