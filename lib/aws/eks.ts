import { DescribeClusterCommand, EKSClient } from '@aws-sdk/client-eks';
import { messageOf, StatusError } from '../common/errors.ts';
import { CLIENT_SETTINGS } from './deployed.ts';

/** Reads an EKS cluster's endpoint, and its CA as PEM, with the user's own AWS credentials. */
export async function describeEks(name: string, region: string): Promise<{ server: string; ca: string }> {
  const client = new EKSClient({ ...CLIENT_SETTINGS, region });
  const { cluster } = await client.send(new DescribeClusterCommand({ name })).catch((error: unknown) => {
    throw new StatusError(`cannot describe the EKS cluster "${name}" in ${region}: ${messageOf(error)}`);
  });
  const ca = cluster?.certificateAuthority?.data;
  if (!cluster?.endpoint || !ca)
    throw new StatusError(`the EKS cluster "${name}" has no endpoint: is it still being made?`);
  return { server: cluster.endpoint, ca: Buffer.from(ca, 'base64').toString() };
}
