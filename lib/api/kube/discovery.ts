import type { JsonObject } from '../../kube/json.ts';
import { apiVersionOf, type Resource } from '../../kube/resource.ts';
import { notFound } from '../../kube/status-errors.ts';
import { json, type ApiResponse } from '../http.ts';
import { jsonRanges } from './accept.ts';
import type { DiscoveryPath } from './paths.ts';

export const READ_VERBS = ['get', 'list', 'watch'];
const AGGREGATED = { g: 'apidiscovery.k8s.io', v: 'v2', as: 'APIGroupDiscoveryList' };

interface Group {
  name: string;
  /** The preferred version is first. */
  versions: { version: string; resources: Resource[] }[];
}

/** Discovery lists only the recorded resources, each at its recorded apiVersion and with only the read verbs. */
export function discoveryReply(
  path: DiscoveryPath,
  resources: readonly Resource[],
  accept: string | undefined,
): ApiResponse {
  const groups = groupsOf(resources);
  if (path.type === 'groups') {
    const wanted = groups.filter(({ name }) => (name === '') === path.core);
    if (wantsAggregated(accept)) return aggregatedReply(wanted);
    if (path.core) return json({ kind: 'APIVersions', versions: ['v1'], serverAddressByClientCIDRs: [] });
    return json({ kind: 'APIGroupList', apiVersion: 'v1', groups: wanted.map(describeGroup) });
  }
  const group = groups.find(({ name }) => name === path.group);
  if (group === undefined) throw notFound(`no resource of the group "${path.group}" is recorded`);
  if (path.type === 'group') return json({ kind: 'APIGroup', apiVersion: 'v1', ...describeGroup(group) });

  const served = group.versions.find(({ version }) => version === path.version);
  if (served === undefined) throw notFound(`no resource is recorded at ${apiVersionOf(path)}`);
  const entries = served.resources.map((resource) => {
    const { name, singularName, namespaced, kind } = resource;
    return { name, singularName, namespaced, kind, ...namesOf(resource) };
  });
  return json({ kind: 'APIResourceList', apiVersion: 'v1', groupVersion: apiVersionOf(path), resources: entries });
}

function namesOf({ shortNames, categories }: Resource): JsonObject {
  return {
    verbs: READ_VERBS,
    ...(shortNames.length > 0 && { shortNames }),
    ...(categories.length > 0 && { categories }),
  };
}

function describeGroup({ name, versions }: Group): JsonObject {
  const listed = versions.map(({ version }) => ({ groupVersion: apiVersionOf({ group: name, version }), version }));
  return { name, versions: listed, preferredVersion: listed[0] ?? null };
}

function wantsAggregated(accept: string | undefined): boolean {
  const isAggregated = (range: Map<string, string>): boolean =>
    Object.entries(AGGREGATED).every(([name, value]) => range.get(name) === value);
  return (
    jsonRanges(accept)
      .find((range) => isAggregated(range) || !range.has('as'))
      ?.has('as') ?? false
  );
}

/** Aggregated discovery takes two requests and not one for each group. On Lambda, each request is an invocation. */
function aggregatedReply(groups: Group[]): ApiResponse {
  const items = groups.map(({ name, versions }) => ({
    metadata: name === '' ? {} : { name },
    versions: versions.map(({ version, resources }) => ({
      version,
      resources: resources.map((resource) => ({
        resource: resource.name,
        responseKind: { group: name, version, kind: resource.kind },
        scope: resource.namespaced ? 'Namespaced' : 'Cluster',
        singularResource: resource.singularName,
        ...namesOf(resource),
      })),
      freshness: 'Current',
    })),
  }));
  const { g, v, as } = AGGREGATED;
  const reply = json({ kind: as, apiVersion: `${g}/${v}`, metadata: {}, items });
  return { ...reply, headers: { 'content-type': `application/json;g=${g};v=${v};as=${as}` } };
}

/** kubectl resolves an ambiguous name to the first group that has it, so the built-in groups come first. */
function groupsOf(resources: readonly Resource[]): Group[] {
  const rank = (group: string): number => (!group.includes('.') ? 0 : group.endsWith('.k8s.io') ? 1 : 2);
  const names = [...new Set(['', ...resources.map(({ group }) => group)])].sort().sort((a, b) => rank(a) - rank(b));
  return names.map((name) => {
    const inGroup = resources.filter(({ group }) => group === name).sort((a, b) => (a.name < b.name ? -1 : 1));
    const versions = [...new Set(name === '' ? ['v1'] : inGroup.map(({ version }) => version))].sort(byPreference);
    return {
      name,
      versions: versions.map((version) => ({
        version,
        resources: inGroup.filter((resource) => resource.version === version),
      })),
    };
  });
}

/** Sorts in the order of Kubernetes: `v2`, `v1`, `v1beta2`, `v1beta1`, `v1alpha1`, then any other name. */
function byPreference(a: string, b: string): number {
  const weigh = (version: string): number => {
    const match = /^v(\d{1,4})(?:(alpha|beta)(\d{1,4}))?$/.exec(version);
    if (match === null) return 0;
    const stability = match[2] === undefined ? 3 : match[2] === 'beta' ? 2 : 1;
    return stability * 1e8 + Number(match[1]) * 1e4 + Number(match[3] ?? 0);
  };
  return weigh(b) - weigh(a) || (a < b ? -1 : 1);
}
