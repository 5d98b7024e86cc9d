import { StatusError } from '../common/errors.ts';
import type { Token } from '../contract/tokens.ts';

export function seesCluster(token: Token, cluster: string): boolean {
  return token.clusters?.includes(cluster) ?? true;
}

/** No namespace means a cluster-scoped object, or all namespaces at once: both are beyond a namespace scope. */
export function seesNamespace(token: Token, namespace: string | undefined): boolean {
  return token.namespaces === undefined || (namespace !== undefined && token.namespaces.includes(namespace));
}

export function checkCluster(token: Token, cluster: string): void {
  if (!seesCluster(token, cluster)) throw new StatusError(`this token has no access to the cluster "${cluster}"`, 403);
}

export function checkNamespace(token: Token, namespace: string | undefined): void {
  if (seesNamespace(token, namespace)) return;
  throw new StatusError(`this token is limited to the namespaces ${token.namespaces?.join(', ')}`, 403);
}

/** For what affects every cluster or namespace. */
export function checkUnscoped(token: Token, action: string = 'this'): void {
  if (token.clusters === undefined && token.namespaces === undefined) return;
  throw new StatusError(`${action} needs a token that is not limited to clusters or namespaces`, 403);
}
