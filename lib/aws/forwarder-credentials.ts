// How `api` gives a forwarder credentials of AWS. All forwarders share one role, and a session policy narrows it to one
// cluster: a session may do only what both allow.
import { AssumeRoleCommand, STSClient, type STSClientConfig } from '@aws-sdk/client-sts';
import { MINUTE, SECOND } from '../common/time.ts';
import type { RelayServices } from '../store/relay.ts';
import { SOURCE_PREFIX } from '../wire/messages.ts';
import { forwarderSessionName, relayQueueName } from './relay-names.ts';

/** The least that STS allows. Credentials outlast their token's revocation by up to this long. */
const LIFETIME = 15 * MINUTE;

interface ForwarderRole {
  stack: string;
  /** These two are ARNs. */
  role: string;
  bus: string;
}

export function credentialsIssuer(
  settings: STSClientConfig,
  { stack, role, bus }: ForwarderRole,
): NonNullable<RelayServices['credentialsFor']> {
  const client = new STSClient(settings);
  const [, partition, , region, account] = bus.split(':');
  return async (cluster, { withQueue }) => {
    const send = {
      Effect: 'Allow',
      Action: 'events:PutEvents',
      Resource: bus,
      Condition: { StringEquals: { 'events:source': SOURCE_PREFIX + cluster } },
    };
    const receive = {
      Effect: 'Allow',
      Action: ['sqs:ReceiveMessage', 'sqs:DeleteMessage'],
      Resource: `arn:${partition}:sqs:${region}:${account}:${relayQueueName(stack, cluster)}`,
    };
    const { Credentials } = await client.send(
      new AssumeRoleCommand({
        RoleArn: role,
        RoleSessionName: forwarderSessionName(cluster),
        DurationSeconds: LIFETIME / SECOND,
        Policy: JSON.stringify({ Version: '2012-10-17', Statement: withQueue ? [send, receive] : [send] }),
      }),
    );
    const { AccessKeyId, SecretAccessKey, SessionToken } = Credentials ?? {};
    if (!AccessKeyId || !SecretAccessKey || !SessionToken) throw new Error('STS gave no credentials');
    return {
      accessKeyId: AccessKeyId,
      secretAccessKey: SecretAccessKey,
      sessionToken: SessionToken,
      lifetimeMs: LIFETIME,
      bus,
    };
  };
}
