import type { Call } from '../api/http.ts';
import { findBundle, unknownBundle, type Desired, type Revision } from '../bundles/bundles.ts';
import { StatusError } from '../common/errors.ts';
import { Name, validate } from '../common/validate.ts';
import type { Target } from '../contract/bundles.ts';
import type { Token } from '../contract/tokens.ts';
import type { Table } from '../store/table.ts';
import { seesCluster, seesNamespace } from './scope.ts';

/** Who asks, and what the answer may use. A request is one, and so is a worker that acts for a token. */
export type Caller = Pick<Call, 'services' | 'token'>;

export function bundleName(call: Call): string {
  return validate(Name, call.param('bundle'), "the bundle's name");
}

export function isScoped(token: Token): boolean {
  return token.clusters !== undefined || token.namespaces !== undefined;
}

/** A selector can come to match any cluster. */
export function coversTarget(token: Token, target: Target): boolean {
  return 'clusters' in target
    ? target.clusters.every((name) => seesCluster(token, name))
    : token.clusters === undefined;
}

/** Whether all that the revision reaches is within the token's scope. */
export function covers(token: Token, { target, namespaces }: Pick<Desired, 'target' | 'namespaces'>): boolean {
  return coversTarget(token, target) && (namespaces ?? [undefined]).every((name) => seesNamespace(token, name));
}

export function checkCovers(token: Token, revision: Revision | undefined): void {
  if (revision === undefined || covers(token, revision)) return;
  throw new StatusError(`the bundle "${revision.bundle}" reaches beyond this token's clusters or namespaces`, 403);
}

export async function requireBundle(table: Table, bundle: string): Promise<Revision> {
  const revision = await findBundle(table, bundle);
  if (revision === undefined) throw unknownBundle(bundle);
  return revision;
}
