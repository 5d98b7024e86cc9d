// Describes in RBAC terms what a token may do through the Kubernetes read API. Only self-reviews use this: the checks
// themselves are in routes.ts.
import { seesNamespace } from '../../auth/scope.ts';
import type { Token } from '../../contract/tokens.ts';
import type { JsonObject } from '../../kube/json.ts';
import type { Resource } from '../../kube/resource.ts';
import { READ_VERBS } from './discovery.ts';

export const SELF_REVIEWS = {
  selfsubjectaccessreviews: { group: 'authorization.k8s.io', kind: 'SelfSubjectAccessReview' },
  selfsubjectrulesreviews: { group: 'authorization.k8s.io', kind: 'SelfSubjectRulesReview' },
  selfsubjectreviews: { group: 'authentication.k8s.io', kind: 'SelfSubjectReview' },
};

export type ResourceAttributes = Partial<Record<'namespace' | 'verb' | 'group' | 'resource' | 'subresource', string>>;
export type NonResourceAttributes = Partial<Record<'path' | 'verb', string>>;

const READ_ONLY = 'Tidemark serves a read-only history of whole objects';
const URLS = ['/api', '/api/*', '/apis', '/apis/*', '/openapi/v3', '/openapi/v3/*', '/version', '/version/'];

/** Returns why the request would be denied, or undefined if the token may make it. */
export function resourceDenial(
  token: Token,
  { namespace, verb = '', group = '', resource, subresource }: ResourceAttributes,
  recorded: readonly Resource[],
): string | undefined {
  if (subresource || resource?.includes('/')) return READ_ONLY;
  const isSelfReview = Object.entries(SELF_REVIEWS).some(([name, is]) => name === resource && is.group === group);
  if (isSelfReview && verb === 'create') return undefined;
  if (!READ_VERBS.includes(verb)) return READ_ONLY;
  // kubectl names its current namespace even when it asks about nodes.
  const isClusterScoped = recorded.some(
    (known) => !known.namespaced && known.name === resource && [known.group, '*'].includes(group),
  );
  if (seesNamespace(token, isClusterScoped ? undefined : namespace)) return undefined;
  return `this token is limited to the namespaces ${token.namespaces?.join(', ')}`;
}

export function nonResourceDenial({ path = '', verb }: NonResourceAttributes): string | undefined {
  if (verb !== 'get') return READ_ONLY;
  const isServed = URLS.some((url) => (url.endsWith('*') ? path.startsWith(url.slice(0, -1)) : path === url));
  return isServed ? undefined : 'Tidemark does not serve this path';
}

/** Resources are named one by one, because in RBAC `*` would promise subresources such as `pods/log` too. */
export function rulesIn(token: Token, namespace: string, recorded: readonly Resource[]): JsonObject {
  const readable = recorded.filter(({ namespaced }) => seesNamespace(token, namespaced ? namespace : undefined));
  const rule = (verbs: string[], group: string, name: string): JsonObject => ({
    verbs,
    apiGroups: [group],
    resources: [name],
  });
  return {
    resourceRules: [
      ...Object.entries(SELF_REVIEWS).map(([name, { group }]) => rule(['create'], group, name)),
      ...readable.map(({ group, name }) => rule(READ_VERBS, group, name)),
    ],
    nonResourceRules: [{ verbs: ['get'], nonResourceURLs: URLS }],
    incomplete: false,
  };
}
