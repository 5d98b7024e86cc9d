import * as v from 'valibot';

const Segment = v.pipe(v.string(), v.regex(/^[A-Za-z0-9][A-Za-z0-9.-]{0,252}$/));

/** One discovery entry, at one version. The core group is `''`. */
export const ResourceSchema = v.object({
  group: v.union([v.literal(''), Segment]),
  version: Segment,
  name: Segment,
  singularName: v.string(),
  kind: v.string(),
  namespaced: v.boolean(),
  verbs: v.array(v.string()),
  shortNames: v.array(v.string()),
  categories: v.array(v.string()),
});
export type Resource = v.InferOutput<typeof ResourceSchema>;

/** Returns the id of a resource in keys, events and messages, such as `pods` or `apps/deployments`. */
export function resourceId({ group, name }: Pick<Resource, 'group' | 'name'>): string {
  return group === '' ? name : `${group}/${name}`;
}

export const ResourceIdSchema = v.pipe(v.string(), v.regex(/^([A-Za-z0-9.-]{1,253}\/)?[A-Za-z0-9.-]{1,253}$/));

export function apiVersionOf({ group, version }: Pick<Resource, 'group' | 'version'>): string {
  return group === '' ? version : `${group}/${version}`;
}

export function splitApiVersion(apiVersion: string): { group: string; version: string } {
  const slash = apiVersion.indexOf('/');
  return { group: apiVersion.slice(0, Math.max(slash, 0)), version: apiVersion.slice(slash + 1) };
}

export function isSecret({ apiVersion, kind }: { apiVersion?: unknown; kind?: unknown }): boolean {
  return kind === 'Secret' && typeof apiVersion === 'string' && splitApiVersion(apiVersion).group === '';
}

export function groupVersionPath(at: Pick<Resource, 'group' | 'version'>): string {
  return `/${at.group === '' ? 'api' : 'apis'}/${apiVersionOf(at)}`;
}

/** Returns the path of a collection or, if `name` is given, of one object. */
export function resourcePath(
  resource: Pick<Resource, 'group' | 'version' | 'name'>,
  namespace?: string,
  name?: string,
): string {
  const scope = namespace ? `/namespaces/${encodeURIComponent(namespace)}` : '';
  return `${groupVersionPath(resource)}${scope}/${resource.name}${name ? `/${encodeURIComponent(name)}` : ''}`;
}

/** Returns `namespace/name`, or only the name for a cluster-scoped object. etcd keys and sorts objects the same way. */
export function objectKey(namespace: string | undefined, name: string): string {
  return namespace ? `${namespace}/${name}` : name;
}

export function splitObjectKey(key: string): { namespace: string | undefined; name: string } {
  const slash = key.indexOf('/');
  return { namespace: slash < 0 ? undefined : key.slice(0, slash), name: key.slice(slash + 1) };
}

/**
 * Finds a resource by its id or by any name that kubectl takes: `deploy`, `Deployment`, `deployments.apps`. If several
 * match, the core group wins, then other built-in groups.
 */
export function findResource<R extends Resource>(resources: readonly R[], text: string): R | undefined {
  const wanted = text.toLowerCase();
  const matches = resources.filter(
    (resource) =>
      resourceId(resource) === wanted ||
      [resource.name, resource.singularName, resource.kind.toLowerCase(), ...resource.shortNames].some((name) =>
        [name, `${name}.${resource.group}`, `${name}.${resource.version}.${resource.group}`].includes(wanted),
      ),
  );
  const rank = ({ group }: Resource): number => (group === '' ? 0 : /^[^.]+$|\.k8s\.io$/.test(group) ? 1 : 2);
  return matches.toSorted((a, b) => rank(a) - rank(b))[0];
}
