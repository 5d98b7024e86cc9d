// The one use case that has no caller: it exchanges an OIDC ID token for a Tidemark token.
import { claimedIssuer, refusedIdToken, verifyIdToken, type IdClaims } from '../auth/id-token.ts';
import { authorOf, createToken, sweepTokens } from '../auth/tokens.ts';
import { listTrustRules, mismatches, mostSpecific } from '../auth/trust-rules.ts';
import { StatusError } from '../common/errors.ts';
import { oneLine } from '../common/text.ts';
import { HOUR } from '../common/time.ts';
import type { NewToken } from '../contract/tokens.ts';
import type { SignInRequest, TrustRule } from '../contract/trust.ts';
import type { Services } from '../store/services.ts';

/** An ID token can be exchanged again and again until it expires. This bounds what that stores. */
export const MAX_TOKENS_PER_RULE = 1000;
const MAX_QUOTED_LENGTH = 255;

export async function signIn(services: Services, idToken: string, request: SignInRequest): Promise<NewToken> {
  const { table, log, now } = services;
  const issuer = claimedIssuer(idToken);
  const rules = (await listTrustRules(table)).filter((rule) => rule.issuer === issuer);
  if (rules.length === 0) throw refusedIdToken(`no trust rule names its issuer, ${quote(issuer)}`);
  const claims = await verifyIdToken(services, idToken, issuer);
  const { name, version, role, clusters, namespaces } = chooseRule(services, rules, claims, request.rule);

  const live = await sweepTokens(table, now());
  if (live.filter(({ trust }) => trust?.version === version).length >= MAX_TOKENS_PER_RULE)
    throw new StatusError(`the trust rule "${name}" has made ${MAX_TOKENS_PER_RULE} tokens in the last hour`, 429);
  const trust = { rule: name, version, subject: quote(claims.sub) };
  const details = { name, role, clusters, namespaces, trust, expiresInMs: HOUR };
  const made = await createToken(table, details, `trust rule ${name}`, now());
  log.info('signed in with an ID token', { token: authorOf(made.token), role, issuer });
  return made;
}

function chooseRule({ log }: Services, rules: TrustRule[], claims: IdClaims, asked: string | undefined): TrustRule {
  const candidates = rules.filter(({ name }) => asked === undefined || name === asked);
  const [rule, ...others] = mostSpecific(candidates.filter((one) => mismatches(one, claims).length === 0));
  if (rule !== undefined && others.length === 0) return rule;
  if (rule !== undefined) {
    const names = [rule, ...others].map(({ name }) => name).join(', ');
    throw new StatusError(`several trust rules accept the ID token: pass --rule, with one of ${names}`, 409);
  }
  // Anyone with an account at the issuer can get this far, so only the log says what the rules ask for.
  const differing = candidates.map((one) => `${one.name}: ${mismatches(one, claims).join(', ')}`).join('; ');
  log.warn('no trust rule accepts an ID token', { subject: quote(claims.sub), differing });
  const none = `no trust rule${asked === undefined ? '' : ` named "${asked}"`} accepts`;
  throw refusedIdToken(
    rules.every((one) => mismatches(one, claims).includes('aud'))
      ? `${none} its audience, ${quote(JSON.stringify(claims.aud ?? null))}`
      : `${none} the claims of ${quote(claims.sub)}. Tidemark's log names those that differ`,
  );
}

function quote(text: string): string {
  return oneLine(text.slice(0, MAX_QUOTED_LENGTH));
}
