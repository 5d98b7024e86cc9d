import * as v from 'valibot';
import { validate } from '../common/validate.ts';
import { getJson, type KubeClient } from './client.ts';
import { discoverAllVersions } from './discovery.ts';
import type { Resource } from './resource.ts';

/** What a chart can ask about a cluster, as `.Capabilities`. */
export interface Capabilities {
  /** As the server gives it, such as `v1.34.1-eks-abc`. */
  version: string;
  /** Each is GROUP/VERSION or GROUP/VERSION/KIND. */
  apiVersions: string[];
  resources: Resource[];
  /** The apiVersions that the server lists, but whose kinds it could not give. */
  failed: string[];
  /** The cluster could not be asked because of `error`, so this is the answer that it gave at the time `at`. */
  stale?: { at: number; error: string };
}

const ServerVersion = v.object({ gitVersion: v.pipe(v.string(), v.regex(/^v?\d+\.\d+[\w.+-]{0,200}$/)) });

export async function fetchCapabilities(client: KubeClient): Promise<Capabilities> {
  const { gitVersion } = validate(ServerVersion, await getJson(client, { path: '/version' }), "the server's version");
  const served = await discoverAllVersions(client);
  const apiVersions = served.flatMap(({ apiVersion, resources = [] }) => [
    apiVersion,
    ...resources.map(({ kind }) => `${apiVersion}/${kind}`),
  ]);
  return {
    version: gitVersion,
    apiVersions: [...new Set(apiVersions)].sort(),
    resources: served.flatMap(({ resources = [] }) => resources),
    failed: served.filter(({ resources }) => resources === undefined).map(({ apiVersion }) => apiVersion),
  };
}
