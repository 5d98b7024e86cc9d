import * as v from 'valibot';
import { Name, NamespaceName } from '../common/validate.ts';
import { ClusterName } from './clusters.ts';

export const ROLES = ['viewer', 'reviewer', 'operator', 'forwarder', 'audit', 'admin'] as const;
export type Role = (typeof ROLES)[number];

export interface Token {
  /** The start of the hash of the token's secret. It is safe to show, and is enough to revoke the token. */
  id: string;
  name: string;
  role: Role;
  /** When this is absent, the token is for every cluster. */
  clusters?: string[];
  /** When this is absent, the token is for every namespace and for cluster-scoped objects. */
  namespaces?: string[];
  createdAt: number;
  createdBy: string;
  expiresAt?: number;
  /** Present if a trust rule gave the token in exchange for an ID token. `subject` is that token's `sub` claim. */
  trust?: { rule: string; version: string; subject: string };
}

// An empty list is refused, so that it can never be taken to mean that there is no limit.
const scopeOf = <S extends v.GenericSchema>(item: S): v.GenericSchema<unknown, v.InferOutput<S>[]> =>
  v.pipe(v.array(item), v.minLength(1, 'must not be empty'), v.maxLength(100));

export const ScopeEntries = {
  clusters: v.optional(scopeOf(ClusterName)),
  namespaces: v.optional(scopeOf(NamespaceName)),
};

export const TokenRequestSchema = v.pipe(
  v.strictObject({
    name: Name,
    role: v.picklist(ROLES),
    ...ScopeEntries,
    expiresInMs: v.optional(v.pipe(v.number(), v.safeInteger(), v.minValue(1), v.maxValue(1e12))),
  }),
  v.check(
    ({ role, clusters, namespaces }) => role !== 'forwarder' || (clusters !== undefined && namespaces === undefined),
    "a forwarder's token needs a cluster, and cannot be limited to namespaces",
  ),
  v.check(
    ({ role, clusters, namespaces }) => role !== 'audit' || (clusters?.length === 1 && namespaces === undefined),
    'an audit token needs exactly one cluster, and cannot be limited to namespaces',
  ),
);
export type TokenRequest = v.InferOutput<typeof TokenRequestSchema>;

export interface NewToken {
  /** The secret is not stored, so it can never be shown again. */
  secret: string;
  token: Token;
}
