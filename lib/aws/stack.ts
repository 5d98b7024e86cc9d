import { CloudFormationClient, DescribeStacksCommand } from '@aws-sdk/client-cloudformation';
import * as v from 'valibot';
import { messageOf, StatusError } from '../common/errors.ts';
import { validate } from '../common/validate.ts';
import { CLIENT_SETTINGS } from './deployed.ts';

const OutputsSchema = v.object({
  ApiUrl: v.string(),
  TableName: v.string(),
  /** A stack of the first release has no bucket. */
  BucketName: v.optional(v.string()),
  BusArn: v.string(),
  KeysSecretArn: v.string(),
  /** `reconcile` and `sync` may read the secrets whose names start with this. */
  ClusterSecretPrefix: v.string(),
  ReconcileRoleArn: v.string(),
  SyncRoleArn: v.string(),
});
export type StackOutputs = v.InferOutput<typeof OutputsSchema>;

/** Reads a deployed stack's outputs with the user's own AWS credentials and region. */
export async function stackOutputs(StackName: string): Promise<StackOutputs> {
  const client = new CloudFormationClient(CLIENT_SETTINGS);
  const { Stacks } = await client.send(new DescribeStacksCommand({ StackName })).catch((error: unknown) => {
    throw new StatusError(
      `cannot read the stack "${StackName}": ${messageOf(error)}. Check AWS_PROFILE, AWS_REGION and --stack`,
    );
  });
  const outputs = (Stacks?.[0]?.Outputs ?? []).map(({ OutputKey, OutputValue }) => [OutputKey, OutputValue]);
  return validate(OutputsSchema, Object.fromEntries(outputs), `the outputs of the stack "${StackName}"`);
}
