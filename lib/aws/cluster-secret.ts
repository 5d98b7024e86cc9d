import { CreateSecretCommand, PutSecretValueCommand, SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { CLIENT_SETTINGS } from './deployed.ts';

/** Creates or replaces a secret with the user's own AWS credentials, and returns its ARN. */
export async function storeClusterSecret(Name: string, SecretString: string): Promise<string> {
  const client = new SecretsManagerClient(CLIENT_SETTINGS);
  const Description = 'The kubeconfig with which Tidemark writes to a cluster';
  const { ARN } = await client
    .send(new CreateSecretCommand({ Name, SecretString, Description }))
    .catch((error: unknown) => {
      if (!(error instanceof Error && error.name === 'ResourceExistsException')) throw error;
      return client.send(new PutSecretValueCommand({ SecretId: Name, SecretString }));
    });
  return ARN ?? Name;
}
