// Trust rules: how they are stored, and which ID tokens each accepts.
import { collect } from '../common/streams.ts';
import type { Token } from '../contract/tokens.ts';
import type { TrustRule } from '../contract/trust.ts';
import { queryDocs, readDoc } from '../store/documents.ts';
import type { Key, Table } from '../store/table.ts';

export const TRUST_PARTITION = 'trust';
const PREFIX = 'rule#';

export function trustRuleKey(name: string): Key {
  return { pk: TRUST_PARTITION, sk: PREFIX + name };
}

export async function findTrustRule(table: Table, name: string): Promise<TrustRule | undefined> {
  return (await readDoc<TrustRule>(table, trustRuleKey(name)))?.value;
}

export async function listTrustRules(table: Table): Promise<TrustRule[]> {
  const docs = await collect(queryDocs<TrustRule>(table, { pk: TRUST_PARTITION, prefix: PREFIX }));
  return docs.map(({ value }) => value);
}

/** Whether a token came from a trust rule, and has since expired or lost that rule. */
export function isSpent({ trust, expiresAt = 0 }: Token, rules: readonly TrustRule[], now: number): boolean {
  return trust !== undefined && (expiresAt <= now || !rules.some(({ version }) => version === trust.version));
}

/** Names the claims that keep the rule from accepting a verified ID token. There are none if it accepts it. */
export function mismatches(rule: TrustRule, claims: Record<string, unknown>): string[] {
  const wrong = Object.entries(rule.claims).filter(([key, value]) => textOf(claims[key]) !== value);
  return [...([claims['aud']].flat().includes(rule.audience) ? [] : ['aud']), ...wrong.map(([key]) => key)];
}

/** One issuer sends `"ref_protected": "true"` and another `true`. A list or an object equals no text. */
function textOf(claim: unknown): string | undefined {
  if (typeof claim === 'string') return claim;
  return typeof claim === 'boolean' || Number.isSafeInteger(claim) ? JSON.stringify(claim) : undefined;
}

/** Of rules that all accept a token, returns those with the most claims. */
export function mostSpecific(rules: readonly TrustRule[]): TrustRule[] {
  const size = ({ claims }: TrustRule): number => Object.keys(claims).length;
  const most = Math.max(...rules.map(size));
  return rules.filter((rule) => size(rule) === most);
}
