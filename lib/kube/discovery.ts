import pMap from 'p-map';
import * as v from 'valibot';
import { messageOf, StatusError } from '../common/errors.ts';
import { validate } from '../common/validate.ts';
import { getJson, ApiServerError, type KubeClient } from './client.ts';
import { groupVersionPath, splitApiVersion, type Resource } from './resource.ts';

const Strings = v.nullish(v.array(v.string()), []);
const GroupVersion = v.object({ groupVersion: v.string() });
const Group = v.object({ versions: v.array(GroupVersion), preferredVersion: GroupVersion });
const GroupList = v.object({ groups: v.array(Group) });
const ResourceList = v.object({
  resources: v.nullish(
    v.array(
      v.object({
        name: v.string(),
        singularName: v.nullish(v.string(), ''),
        kind: v.string(),
        namespaced: v.boolean(),
        verbs: Strings,
        shortNames: Strings,
        categories: Strings,
      }),
    ),
    [],
  ),
});

export interface Discovery {
  /** Each resource appears once, at the most preferred version that serves it. */
  resources: Resource[];
  /** The groups whose discovery failed, each with the reason. Do not treat their resources as removed. */
  failed: Map<string, string>;
}

/** Returns the resources of one apiVersion, without subresources. The list is empty if the server does not serve it. */
export async function discoverVersion(
  client: KubeClient,
  apiVersion: string,
  signal?: AbortSignal,
): Promise<Resource[]> {
  // A server that is starting lists an apiVersion whole or not at all, so only an empty answer is in doubt.
  const resources = await resourcesAt(client, apiVersion, signal);
  if (resources.length > 0) return resources;
  await checkStarted(client, signal);
  return resourcesAt(client, apiVersion, signal);
}

async function resourcesAt(client: KubeClient, apiVersion: string, signal?: AbortSignal): Promise<Resource[]> {
  const at = splitApiVersion(apiVersion);
  try {
    const reply = await getJson(client, { path: groupVersionPath(at), signal });
    const { resources } = validate(ResourceList, reply, `discovery of ${apiVersion}`);
    return resources.filter(({ name }) => !name.includes('/')).map((entry) => ({ ...at, ...entry }));
  } catch (error) {
    if (error instanceof ApiServerError && error.status === 404) return [];
    throw error;
  }
}

/** Returns a group's apiVersions, with the preferred one first. */
function apiVersionsOf({ preferredVersion, versions }: v.InferOutput<typeof Group>): string[] {
  return [...new Set([preferredVersion, ...versions].map(({ groupVersion }) => groupVersion))];
}

/** Repeats discovery for one resource, which must not be in the core group. */
export async function discoverAgain(
  client: KubeClient,
  { group, name }: Resource,
  signal: AbortSignal,
): Promise<Resource | undefined> {
  await checkStarted(client, signal);
  const reply = await getJson(client, { path: `/apis/${group}`, signal });
  for (const apiVersion of apiVersionsOf(validate(Group, reply, `discovery of ${group}`))) {
    const found = (await resourcesAt(client, apiVersion, signal)).find((resource) => resource.name === name);
    if (found !== undefined) return found;
  }
  return undefined;
}

/** The lines of `/readyz` that fail only while the server starts, such as `[-]poststarthook/crd-informer-synced failed`. */
const STARTING = /^\[-\](poststarthook\/|autoregister-completion )/m;

/**
 * For a moment after it starts, kube-apiserver answers `/apis` with a 200 and only some of its groups. The others would
 * be taken for removed: history would answer 404 for them, and pruning would not see what a deletion takes with it.
 * Any other answer of `/readyz` is ignored, since an unready server or a proxy that hides the path still has all groups.
 */
async function checkStarted(client: KubeClient, signal?: AbortSignal): Promise<void> {
  const { status, body } = await client.send({ path: '/readyz', signal });
  if (status === 500 && STARTING.test(body.toString())) throw new StatusError('the API server is still starting', 503);
}

/** Lists every resource. A resource that is missing, in a group that has not `failed`, is surely not served. */
export async function discover(client: KubeClient, signal?: AbortSignal): Promise<Discovery> {
  await checkStarted(client, signal);
  const { groups } = validate(GroupList, await getJson(client, { path: '/apis', signal }), 'discovery');
  const failed = new Map<string, string>();
  const perGroup = await pMap(
    [['v1'], ...groups.map(apiVersionsOf)],
    async (apiVersions) => {
      const found = new Map<string, Resource>();
      for (const apiVersion of apiVersions) {
        try {
          for (const resource of await resourcesAt(client, apiVersion, signal)) {
            if (!found.has(resource.name)) found.set(resource.name, resource);
          }
        } catch (error) {
          // Stop here, or a resource would be reported at a less preferred version just because this one failed.
          failed.set(splitApiVersion(apiVersion).group, messageOf(error));
          break;
        }
      }
      return [...found.values()];
    },
    { concurrency: 8 },
  );
  return { resources: perGroup.flat(), failed };
}

/** Lists every apiVersion. One has no `resources` if the server answers 503 for it, as when an aggregated API is down. */
export async function discoverAllVersions(
  client: KubeClient,
): Promise<{ apiVersion: string; resources: Resource[] | undefined }[]> {
  await checkStarted(client);
  const { groups } = validate(GroupList, await getJson(client, { path: '/apis' }), 'discovery');
  const unavailable = (error: unknown): undefined => {
    if (error instanceof ApiServerError && error.status === 503) return undefined;
    throw error;
  };
  return pMap(
    ['v1', ...groups.flatMap(apiVersionsOf)],
    async (apiVersion) => ({ apiVersion, resources: await resourcesAt(client, apiVersion).catch(unavailable) }),
    { concurrency: 8 },
  );
}
