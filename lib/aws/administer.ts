// These operations use the AWS account's own credentials, so they need no Tidemark token.
import { randomBytes } from 'node:crypto';
import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { GetSecretValueCommand, PutSecretValueCommand, SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import * as v from 'valibot';
import { validate } from '../common/validate.ts';
import { parseJson } from '../kube/json.ts';
import type { Table } from '../store/table.ts';
import { CLIENT_SETTINGS } from './deployed.ts';
import { DynamoTable } from './dynamodb.ts';
import { lazyBucket } from './lazy-bucket.ts';
import type { StackOutputs } from './stack.ts';

/** The table without its bucket, since the command never reads history this way. */
export function tableOf({ TableName }: StackOutputs): Table {
  const noBucket = lazyBucket(() => Promise.reject(new Error("the command does not use the stack's bucket")));
  return new DynamoTable(new DynamoDBClient(CLIENT_SETTINGS), TableName, noBucket);
}

/** Adds a key to the stack's secret, and returns its id. */
export async function addDeployedKey({ KeysSecretArn: SecretId }: StackOutputs): Promise<string> {
  const client = new SecretsManagerClient(CLIENT_SETTINGS);
  const { SecretString = '' } = await client.send(new GetSecretValueCommand({ SecretId }));
  const keys = validate(v.record(v.string(), v.string()), parseJson(SecretString), 'the secret that holds the keys');
  const id = `k${Math.max(0, ...Object.keys(keys).map((name) => Number(name.slice(1)))) + 1}`;
  const next = JSON.stringify({ ...keys, [id]: randomBytes(48).toString('base64url') });
  // The request token becomes the id of the secret's new version. So if two rotations run at once, the second fails
  // instead of replacing the first one's key.
  const ClientRequestToken = `tidemark-key-${id}`.padEnd(32, '-');
  await client.send(new PutSecretValueCommand({ SecretId, SecretString: next, ClientRequestToken }));
  return id;
}
