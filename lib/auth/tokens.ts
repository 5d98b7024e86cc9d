import { createHash, randomBytes } from 'node:crypto';
import { collect } from '../common/streams.ts';
import type { NewToken, Token, TokenRequest } from '../contract/tokens.ts';
import { queryDocs, readDoc, writeDoc } from '../store/documents.ts';
import type { Key, Table } from '../store/table.ts';
import { isSpent, listTrustRules } from './trust-rules.ts';

const PARTITION = 'tokens';
const ID_LENGTH = 12;

// Only the hash of a token's secret is stored. The secret is 256 random bits, so a fast hash is enough.
function keyOf(secret: string): Key {
  return { pk: PARTITION, sk: createHash('sha256').update(secret).digest('hex') };
}

export function newSecret(): string {
  return `tmk_${randomBytes(32).toString('base64url')}`;
}

export async function storeToken(table: Table, secret: string, details: Omit<Token, 'id'>): Promise<Token> {
  const key = keyOf(secret);
  const token = { id: key.sk.slice(0, ID_LENGTH), ...details };
  await writeDoc(table, key, token, undefined);
  return token;
}

export async function createToken(
  table: Table,
  { expiresInMs, ...details }: TokenRequest & Pick<Token, 'trust'>,
  createdBy: string,
  now: number,
): Promise<NewToken> {
  const secret = newSecret();
  const expiresAt = expiresInMs === undefined ? undefined : now + expiresInMs;
  return { secret, token: await storeToken(table, secret, { ...details, createdAt: now, createdBy, expiresAt }) };
}

export async function findToken(table: Table, secret: string): Promise<Token | undefined> {
  return (await readDoc<Token>(table, keyOf(secret)))?.value;
}

export async function listTokens(table: Table): Promise<Token[]> {
  return (await collect(queryDocs<Token>(table, { pk: PARTITION }))).map(({ value }) => value);
}

export async function revokeToken(table: Table, id: string): Promise<boolean> {
  return id.length === ID_LENGTH && (await table.deleteAll({ pk: PARTITION, prefix: id })) > 0;
}

/** Deletes the tokens from trust rules that are of no more use, and returns all the others. */
export async function sweepTokens(table: Table, now: number): Promise<Token[]> {
  // The rules are read second. Otherwise the token of a rule that was added in between would seem to have none.
  const docs = await collect(queryDocs<Token>(table, { pk: PARTITION }));
  const rules = await listTrustRules(table);
  await table.deleteMany(docs.filter(({ value }) => isSpent(value, rules, now)).map(({ key }) => key));
  return docs.map(({ value }) => value).filter((token) => !isSpent(token, rules, now));
}

/**
 * Names a token in revisions, pauses and logs, as in `ci (3f9a1c07b2e4)`. One from a trust rule has the rule's name,
 * and its subject follows: `shop-main (3f9a1c07b2e4) for repo:acme/shop:ref:refs/heads/main`.
 */
export function authorOf({ name, id, trust }: Token): string {
  return `${name} (${id})${trust === undefined ? '' : ` for ${trust.subject}`}`;
}
