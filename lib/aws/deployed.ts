// This folder adapts the AWS SDK to the interfaces in store, wire and clusters, and holds the command's own calls to
// AWS. Besides those three folders it may import only the pure ones, such as common and kube. Only the entry points
// (functions, local and cli) import it. This file puts together the services of a deployed function.
import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { HttpsAgent } from '../common/https-agent.ts';
import { MINUTE, SECOND } from '../common/time.ts';
import { Keyring } from '../store/keyring.ts';
import type { Queues, Services } from '../store/services.ts';
import { DynamoTable } from './dynamodb.ts';
import { lazyBucket } from './lazy-bucket.ts';
import type { ReadSecret } from './secrets.ts';
import { powertools, type Telemetry } from './telemetry.ts';

/** Every client needs these, because by default the SDK has no timeouts and ignores HTTPS_PROXY. */
export const CLIENT_SETTINGS = {
  maxAttempts: 5,
  requestHandler: {
    connectionTimeout: 2 * SECOND,
    requestTimeout: 10 * SECOND,
    throwOnRequestTimeout: true,
    httpsAgent: new HttpsAgent({ keepAlive: true, maxSockets: 50 }),
  },
};

/** This must match the schedule in serverless.yml. */
export const SYNC_EVERY = MINUTE;

export type DeployedServices = Services & Telemetry & { readSecret: ReadSecret };

export function setting(name: string): string {
  const value = process.env[name];
  if (!value) throw new Error(`the environment variable ${name} is not set`);
  return value;
}

/** Defers loading code that many invocations never need, so that a cold start does not wait for it. */
export function onFirstUse<T>(load: () => Promise<T>): () => Promise<T> {
  let loaded: Promise<T> | undefined;
  return () => (loaded ??= load());
}

/**
 * Builds a function's services. The address of a queue or of the keys is read only on use, because the stack sets it
 * only for functions whose role may use it.
 */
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
  const bucket = onFirstUse(async () => {
    const { S3Bucket, s3Client } = await import('./s3.ts');
    return new S3Bucket(s3Client(CLIENT_SETTINGS), setting('TIDEMARK_BUCKET'));
  });
  const send: Queues['send'] = async (queue, messages) => {
    if (messages.length > 0) await (await sqs()).send(queue, messages);
  };
  return {
    ...powertools(setting('TIDEMARK_STACK')),
    table: new DynamoTable(new DynamoDBClient(CLIENT_SETTINGS), setting('TIDEMARK_TABLE'), lazyBucket(bucket)),
    queues: { send },
    keyring: new Keyring(async (wanted) => (await secrets()).keys(wanted)),
    readSecret: async (id, options) => (await secrets()).read(id, options),
    now: () => Date.now(),
    syncEveryMs: SYNC_EVERY,
    stack: setting('TIDEMARK_STACK'),
  };
}
