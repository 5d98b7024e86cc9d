import * as v from 'valibot';
import { scopeOf } from '../auth/tokens.ts';
import { Name, NamespaceName } from '../common/validate.ts';
import { ClusterName } from './clusters.ts';

export const ROLES = ['viewer', 'operator', 'forwarder', 'admin'] as const;
export type Role = (typeof ROLES)[number];

export interface Token {
  /** The start of the token's hash: safe to show, and enough to revoke it. */
  id: string;
  name: string;
  role: Role;
  /** Absent: every cluster. */
  clusters?: string[];
  /** Absent: every namespace, and cluster-scoped objects. */
  namespaces?: string[];
  createdAt: number;
  createdBy: string;
  expiresAt?: number;
}

export const TokenRequestSchema = v.pipe(
  v.strictObject({
    name: Name,
    role: v.picklist(ROLES),
    clusters: v.optional(scopeOf(ClusterName)),
    namespaces: v.optional(scopeOf(NamespaceName)),
    expiresInMs: v.optional(v.pipe(v.number(), v.safeInteger(), v.minValue(1), v.maxValue(1e12))),
  }),
  v.check(
    ({ role, clusters, namespaces }) => role !== 'forwarder' || (clusters !== undefined && namespaces === undefined),
    "a forwarder's token needs a cluster, and cannot be limited to namespaces",
  ),
);
export type TokenRequest = v.InferOutput<typeof TokenRequestSchema>;

export interface NewToken {
  /** Not stored, so never shown again. */
  secret: string;
  token: Token;
}
