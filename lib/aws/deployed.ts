import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { HttpsAgent } from '../common/https-agent.ts';
import { MINUTE, SECOND } from '../common/time.ts';
import { Keyring } from '../store/keyring.ts';
import type { Queues, Services } from '../store/services.ts';
import { DynamoTable } from './dynamodb.ts';
import type { ReadSecret } from './secrets.ts';
import { powertools, type Telemetry } from './telemetry.ts';

/** The SDK has no timeouts of its own, and ignores HTTPS_PROXY. */
export const CLIENT_SETTINGS = {
  maxAttempts: 5,
  requestHandler: {
    connectionTimeout: 2 * SECOND,
    requestTimeout: 10 * SECOND,
    throwOnRequestTimeout: true,
    httpsAgent: new HttpsAgent({ keepAlive: true, maxSockets: 50 }),
  },
};

/** The schedule in serverless.yml. */
export const SYNC_EVERY = MINUTE;

export type DeployedServices = Services & Telemetry & { readSecret: ReadSecret };

export function setting(name: string): string {
  const value = process.env[name];
  if (!value) throw new Error(`the environment variable ${name} is not set`);
  return value;
}

/** For code that many invocations never need, and that a cold start should not wait for. */
export function onFirstUse<T>(load: () => Promise<T>): () => Promise<T> {
  let loaded: Promise<T> | undefined;
  return () => (loaded ??= load());
}

/** A function's services. The stack gives it the address of a queue or of the keys only if its role may use them. */
export function deployedServices(): DeployedServices {
  const sqs = onFirstUse(async () => {
    const { sqsClient, sqsQueues } = await import('./sqs.ts');
    return sqsQueues(sqsClient(CLIENT_SETTINGS), (queue) => setting(`TIDEMARK_${queue.toUpperCase()}_QUEUE`));
  });
  const secrets = onFirstUse(async () => {
    const { keysFromSecret, secretReader, secretsClient } = await import('./secrets.ts');
    const read = secretReader(secretsClient(CLIENT_SETTINGS));
    return { read, keys: (wanted?: string) => keysFromSecret(read, setting('TIDEMARK_KEYS'))(wanted) };
  });
  const send: Queues['send'] = async (queue, messages) => {
    if (messages.length > 0) await (await sqs()).send(queue, messages);
  };
  return {
    ...powertools(setting('TIDEMARK_STACK')),
    table: new DynamoTable(new DynamoDBClient(CLIENT_SETTINGS), setting('TIDEMARK_TABLE')),
    queues: { send },
    keyring: new Keyring(async (wanted) => (await secrets()).keys(wanted)),
    readSecret: async (id, options) => (await secrets()).read(id, options),
    now: () => Date.now(),
    syncEveryMs: SYNC_EVERY,
    stack: setting('TIDEMARK_STACK'),
  };
}
