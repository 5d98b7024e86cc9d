// An issuer's public keys. Anyone can ask to sign in, and so make Tidemark want them. The keys and the count of fetches
// are therefore in the table, where every instance of `api` shares them.
import * as v from 'valibot';
import { messageOf, StatusError } from '../common/errors.ts';
import { MINUTE } from '../common/time.ts';
import { digest } from '../kube/digest.ts';
import { changeDoc, readDoc, toItem } from '../store/documents.ts';
import type { Services } from '../store/services.ts';
import type { Key, Table } from '../store/table.ts';
import { fetchJson, isLoopbackHttp } from './fetch-json.ts';
import { TRUST_PARTITION } from './trust-rules.ts';

/** A key that the issuer has withdrawn is accepted for at most this long. */
const KEYS_LIFETIME = 5 * MINUTE;
export const MAX_FETCHES_PER_MINUTE = 6;

const DiscoverySchema = v.object({ issuer: v.string(), jwks_uri: v.pipe(v.string(), v.url()) });
const KeySetSchema = v.object({ keys: v.pipe(v.array(v.looseObject({ kty: v.string() })), v.maxLength(100)) });
export type KeySet = v.InferOutput<typeof KeySetSchema>;

interface StoredKeys extends KeySet {
  fetchedAt: number;
}

interface FetchCount {
  since: number;
  count: number;
}

function keyOf(item: 'keys' | 'fetches', issuer: string): Key {
  return { pk: TRUST_PARTITION, sk: `${item}#${digest(issuer)}` };
}

export function checkIssuer({ stack }: Services, issuer: string): void {
  const url = new URL(issuer);
  if (url.protocol === 'https:' || (stack === undefined && isLoopbackHttp(url))) return;
  throw new StatusError('the issuer must be an https:// URL. Plain http is only for loopback, in local mode');
}

export async function storedKeys({ table, now }: Services, issuer: string): Promise<KeySet | undefined> {
  const stored = (await readDoc<StoredKeys>(table, keyOf('keys', issuer)))?.value;
  // The distance counts in both directions, so that a clock that was ahead cannot make keys last longer.
  return stored && Math.abs(now() - stored.fetchedAt) < KEYS_LIFETIME ? stored : undefined;
}

/** `issuer` must come from a trust rule. Returns undefined if this minute's fetches are used up. */
export async function refreshKeys(services: Services, issuer: string): Promise<KeySet | undefined> {
  const { table, log, now } = services;
  checkIssuer(services, issuer);
  if (!(await countFetch(services, issuer))) return undefined;
  const fetchedAt = now();
  const { keys } = await fetchKeys(issuer).catch((error: unknown) => {
    log.warn("could not fetch an issuer's keys", { issuer, reason: messageOf(error) });
    throw new StatusError(`cannot get the issuer's keys: ${messageOf(error)}`, 502);
  });
  await table.put(toItem(keyOf('keys', issuer), { keys, fetchedAt } satisfies StoredKeys));
  return { keys };
}

export async function forgetIssuer(table: Table, issuer: string): Promise<void> {
  await table.deleteMany([keyOf('keys', issuer), keyOf('fetches', issuer)]);
}

async function countFetch({ table, now }: Services, issuer: string): Promise<boolean> {
  const counted = await changeDoc<FetchCount, FetchCount | undefined>(table, keyOf('fetches', issuer), (seen) => {
    if (seen === undefined || Math.abs(now() - seen.since) >= MINUTE) return { since: now(), count: 1 };
    return seen.count < MAX_FETCHES_PER_MINUTE ? { ...seen, count: seen.count + 1 } : undefined;
  });
  return counted !== undefined;
}

async function fetchKeys(issuer: string): Promise<KeySet> {
  const discoveryUrl = new URL(`${issuer.replace(/\/$/, '')}/.well-known/openid-configuration`);
  const discovery = await fetchJson(discoveryUrl, DiscoverySchema);
  if (discovery.issuer !== issuer) throw new Error(`${discoveryUrl.href} names another issuer`);
  const keysUrl = new URL(discovery.jwks_uri);
  if (keysUrl.origin !== discoveryUrl.origin) throw new Error(`its jwks_uri is not on ${discoveryUrl.origin}`);
  return fetchJson(keysUrl, KeySetSchema);
}
