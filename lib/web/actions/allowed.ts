// Which buttons a token gets. The server decides for itself, in auth/policy.ts: this only spares a user its refusal.
import type { PauseScope } from '../../contract/pauses.ts';
import type { BundleStatus } from '../../contract/status.ts';
import type { Token } from '../../contract/tokens.ts';
import { urlOf, useGet } from '../api.ts';

export function useToken(): Token | undefined {
  return useGet<Token>(urlOf(['whoami']), { isFixed: true }).data;
}

/** Status leaves out the target unless the token covers the current revision. */
export function seesAll(status: BundleStatus | undefined): boolean {
  return status?.target !== undefined;
}

function isWriter(token: Token | undefined): token is Token {
  return token?.role === 'operator' || token?.role === 'admin';
}

export function mayWrite(token: Token | undefined, status: BundleStatus): boolean {
  return isWriter(token) && seesAll(status);
}

/** Also whether it may resume. `status` is that of the scope's bundle. */
export function mayPause(token: Token | undefined, { cluster, bundle }: PauseScope, status?: BundleStatus): boolean {
  if (!isWriter(token)) return false;
  const hasCluster = token.clusters === undefined || (cluster !== undefined && token.clusters.includes(cluster));
  if (hasCluster && token.namespaces === undefined) return true;
  return bundle !== undefined && seesAll(status) && (cluster === undefined || hasCluster);
}
