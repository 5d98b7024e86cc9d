import { randomUUID } from 'node:crypto';
import { checkIssuer, forgetIssuer } from '../auth/issuer-keys.ts';
import { authorize } from '../auth/policy.ts';
import { authorOf, sweepTokens } from '../auth/tokens.ts';
import { findTrustRule, listTrustRules, trustRuleKey } from '../auth/trust-rules.ts';
import { StatusError } from '../common/errors.ts';
import type { SavedTrustRule, TrustRequest, TrustRule } from '../contract/trust.ts';
import { digest } from '../kube/digest.ts';
import { toItem } from '../store/documents.ts';
import type { Services } from '../store/services.ts';
import type { Caller } from './caller.ts';

/** Each attempt to sign in reads them all. */
const MAX_RULES = 200;

export async function getTrustRules({ services, token }: Caller): Promise<TrustRule[]> {
  authorize(token, 'manageTrust');
  return listTrustRules(services.table);
}

/** Adds a rule, or replaces the one with that name. The issuer is not contacted until someone signs in. */
export async function setTrustRule(
  { services, token }: Caller,
  name: string,
  request: TrustRequest,
): Promise<SavedTrustRule> {
  authorize(token, 'manageTrust');
  const { table, log, now } = services;
  checkIssuer(services, request.issuer);
  const rules = await listTrustRules(table);
  const earlier = rules.find((rule) => rule.name === name);
  if (earlier !== undefined && meaningOf(earlier) === meaningOf(request))
    return { rule: earlier, outcome: 'unchanged' };
  if (earlier === undefined && rules.length >= MAX_RULES)
    throw new StatusError(`there can be at most ${MAX_RULES} trust rules: remove one first`, 409);

  const rule = { name, ...request, version: randomUUID(), createdAt: now(), createdBy: authorOf(token) };
  await table.put(toItem(trustRuleKey(name), rule));
  log.info('set a trust rule', { rule: name, issuer: rule.issuer, role: rule.role, author: rule.createdBy });
  if (earlier !== undefined) await cleanUpAfter(services, earlier);
  return { rule, outcome: earlier === undefined ? 'added' : 'changed' };
}

export async function removeTrustRule({ services, token }: Caller, name: string): Promise<{ name: string }> {
  authorize(token, 'manageTrust');
  const rule = await findTrustRule(services.table, name);
  if (rule === undefined) throw new StatusError(`there is no trust rule "${name}": see "tidemark trust list"`, 404);
  await services.table.delete(trustRuleKey(name));
  services.log.info('removed a trust rule', { rule: name, author: authorOf(token) });
  await cleanUpAfter(services, rule);
  return { name };
}

function meaningOf({ issuer, audience, claims, role, clusters, namespaces }: TrustRequest): string {
  const pairs = Object.entries(claims).map((pair) => JSON.stringify(pair));
  return digest([issuer, audience, role, ...[pairs, clusters, namespaces].map((list) => list?.toSorted() ?? [])]);
}

/** This only tidies. The rule's tokens have ended already, because each request checks its token's rule. */
async function cleanUpAfter({ table, now }: Services, ended: TrustRule): Promise<void> {
  await sweepTokens(table, now());
  const rules = await listTrustRules(table);
  if (!rules.some(({ issuer }) => issuer === ended.issuer)) await forgetIssuer(table, ended.issuer);
}
