// A token's scope is the clusters and namespaces that it is limited to. policy.ts says which check each action needs.
import { StatusError } from '../common/errors.ts';
import type { Token } from '../contract/tokens.ts';

export function isScoped(token: Token): boolean {
  return token.clusters !== undefined || token.namespaces !== undefined;
}

export function seesCluster(token: Token, cluster: string): boolean {
  return token.clusters?.includes(cluster) ?? true;
}

/**
 * An undefined namespace stands for a cluster-scoped object, or for all namespaces at once. A token that is limited to
 * namespaces sees neither.
 */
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

/** Guards an action that affects every cluster or every namespace. */
export function checkUnscoped(token: Token, action: string = 'this'): void {
  if (!isScoped(token)) return;
  throw new StatusError(`${action} needs a token that is not limited to clusters or namespaces`, 403);
}
