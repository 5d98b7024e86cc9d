import { createHash } from 'node:crypto';
import {
  GetSecretValueCommand,
  SecretsManagerClient,
  type SecretsManagerClientConfig,
} from '@aws-sdk/client-secrets-manager';
import { LRUCache } from 'lru-cache';
import * as v from 'valibot';
import { MINUTE } from '../common/time.ts';
import { validate } from '../common/validate.ts';
import { parseJson } from '../kube/json.ts';
import type { Keys, KeySource } from '../store/keyring.ts';

export type ReadSecret = (id: string, options?: { fresh: boolean }) => Promise<string>;

/** Callers import this file lazily instead of the SDK, because a dynamic import of the SDK bundles all its commands. */
export function secretsClient(settings: SecretsManagerClientConfig): SecretsManagerClient {
  return new SecretsManagerClient(settings);
}

export function secretReader(client: SecretsManagerClient): ReadSecret {
  const cache = new LRUCache<string, string>({
    max: 1000,
    ttl: 5 * MINUTE,
    fetchMethod: async (SecretId) => (await client.send(new GetSecretValueCommand({ SecretId }))).SecretString ?? '',
  });
  return (id, options) => cache.forceFetch(id, { forceRefresh: options?.fresh });
}

const KeysSecret = v.record(v.pipe(v.string(), v.regex(/^k\d+$/)), v.pipe(v.string(), v.minLength(43)));

/** The secret is `{"k1": "<random text>", "k2": …}`, and the highest number is the newest key. */
export function keysFromSecret(read: ReadSecret, secretId: string): KeySource {
  const load = async (fresh: boolean): Promise<Keys> =>
    Object.entries(validate(KeysSecret, parseJson(await read(secretId, { fresh })), 'the secret that holds the keys'))
      .map(([id, text]) => ({ id, secret: createHash('sha256').update(text).digest() }))
      .sort((a, b) => Number(a.id.slice(1)) - Number(b.id.slice(1)));
  return async (wanted) => {
    const keys = await load(false);
    return wanted === undefined || keys.some(({ id }) => id === wanted) ? keys : load(true);
  };
}
