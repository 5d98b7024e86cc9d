import * as v from 'valibot';
import { resourceId, ResourceIdSchema } from '../../kube/resource.ts';
import { notFound } from '../../kube/status-errors.ts';

export interface ObjectsPath {
  type: 'objects';
  group: string;
  version: string;
  resource: string;
  namespace: string | undefined;
  name: string | undefined;
  subresource: string | undefined;
  /** Whether the path has the deprecated form of a watch, `/api/v1/watch/pods`. */
  watch: boolean;
}

export type DiscoveryPath =
  | { type: 'groups'; core: boolean }
  | { type: 'group'; group: string }
  | { type: 'resources'; group: string; version: string };

export interface OpenApiPath {
  type: 'openapi';
  /** This is absent in a request for the index of group versions. */
  at?: { group: string; version: string };
}

export type KubePath = ObjectsPath | DiscoveryPath | OpenApiPath | { type: 'version' };

/** Parses the Kubernetes path that follows `/clusters/NAME` or `/clusters/NAME/at/WHEN`. */
export function parsePath(segments: readonly string[]): KubePath {
  const [root, ...rest] = segments;
  if (root === 'version' && rest.length === 0) return { type: 'version' };
  if (root === 'openapi') return parseOpenApiPath(rest);
  if (root !== 'api' && root !== 'apis') throw notFound('Tidemark serves /api, /apis, /openapi/v3 and /version');
  if (rest.length === 0) return { type: 'groups', core: root === 'api' };

  const [group = '', version, ...remaining] = root === 'api' ? ['', ...rest] : rest;
  if (version === undefined) return { type: 'group', group };
  if (remaining.length === 0) return { type: 'resources', group, version };

  const watch = remaining[0] === 'watch' && remaining.length > 1;
  const scoped = remaining.slice(Number(watch));
  const inNamespace =
    scoped[0] === 'namespaces' && scoped.length > 2 && !['status', 'finalize'].includes(scoped[2] ?? '');
  const [resource = '', name, subresource] = scoped.slice(inNamespace ? 2 : 0);
  const namespace = inNamespace ? scoped[1] : undefined;
  // Keys have the form `namespace/name`, so an encoded slash could otherwise address another object.
  if ([namespace, name, resource].some((part) => part?.includes('/'))) throw notFound('a name may not contain "/"');
  if (!v.is(ResourceIdSchema, resourceId({ group, name: resource })))
    throw notFound('that is not the name of a resource');
  return { type: 'objects', group, version, resource, namespace, name, subresource, watch };
}

function parseOpenApiPath([release, ...rest]: readonly string[]): OpenApiPath {
  // kubectl asks for v2 to validate a manifest that it is about to write.
  if (release !== 'v3') {
    throw notFound('Tidemark is a read-only history, and serves only OpenAPI v3. To write, use the cluster itself');
  }
  if (rest.length === 0) return { type: 'openapi' };
  const [root, group, version, ...remaining] = rest[0] === 'api' ? ['apis', '', ...rest.slice(1)] : rest;
  if (root !== 'apis' || group === undefined || version === undefined || remaining.length > 0) {
    throw notFound('/openapi/v3 lists the documents that Tidemark serves');
  }
  return { type: 'openapi', at: { group, version } };
}
