import * as v from 'valibot';
import { Name } from '../common/validate.ts';
import { ScopeEntries } from './tokens.ts';

/** A forwarder runs for months, so a token of an hour is of no use to it. */
export const TRUST_ROLES = ['viewer', 'reviewer', 'operator', 'admin'] as const;

const MAX_CLAIMS = 20;

/** Everyone who uses an issuer can get a token with the right `iss` and `aud`, so these identify nobody. */
const SHARED_CLAIMS = ['iss', 'aud'];
/** `v.record` drops these keys in silence, which would widen the rule. */
const DROPPED_KEYS = ['__proto__', 'prototype', 'constructor'];

const Text = v.pipe(v.string(), v.nonEmpty('must not be empty'), v.maxLength(500, 'is longer than 500 characters'));

const Issuer = v.pipe(
  Text,
  v.check(
    (text) => /^https?:\/\/[^\s?#@\\]+$/.test(text) && URL.canParse(text),
    'must be an https:// URL, with no user, query or fragment',
  ),
);

const Claims = v.pipe(
  v.unknown(),
  v.check(
    (claims) => !DROPPED_KEYS.some((key) => Object.hasOwn(claims ?? {}, key)),
    `a claim cannot be named ${DROPPED_KEYS.join(', ')}`,
  ),
  v.record(
    v.pipe(
      v.string(),
      v.regex(/^[\x21-\x7e]{1,200}$/, 'is not the name of a claim'),
      v.check((key) => !SHARED_CLAIMS.includes(key), 'is set by the issuer and the audience: name another claim'),
    ),
    Text,
  ),
  v.minEntries(1, 'needs at least one, or everyone who uses the issuer could sign in'),
  v.maxEntries(MAX_CLAIMS, `a rule has at most ${MAX_CLAIMS}`),
);

export const TrustRequestSchema = v.strictObject({
  issuer: Issuer,
  audience: Text,
  claims: Claims,
  role: v.picklist(TRUST_ROLES),
  ...ScopeEntries,
});
export type TrustRequest = v.InferOutput<typeof TrustRequestSchema>;

/** Says whose ID tokens may be exchanged for a Tidemark token, and what that token may do. */
export interface TrustRule extends TrustRequest {
  name: string;
  /** Random, and new with each change. A token is valid only while its rule has the version that made it. */
  version: string;
  createdAt: number;
  createdBy: string;
}

export interface SavedTrustRule {
  rule: TrustRule;
  outcome: 'added' | 'changed' | 'unchanged';
}

export const SignInRequestSchema = v.strictObject({ rule: v.optional(Name) });
export type SignInRequest = v.InferOutput<typeof SignInRequestSchema>;
