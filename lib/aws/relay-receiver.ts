import { DeleteMessageBatchCommand, ReceiveMessageCommand, SQSClient } from '@aws-sdk/client-sqs';
import { SECOND } from '../common/time.ts';
import { CLIENT_SETTINGS } from './deployed.ts';
import type { IssuedIdentity } from './renewed-credentials.ts';

const LONG_POLL_SECONDS = 20;

/** Returns a function that waits on a cluster's queue for the ids of requests. */
export function relayQueueReceiver(
  QueueUrl: string,
  identity: IssuedIdentity,
): (signal: AbortSignal) => Promise<string[]> {
  const requestHandler = { ...CLIENT_SETTINGS.requestHandler, requestTimeout: (LONG_POLL_SECONDS + 10) * SECOND };
  // The endpoint is found as the bus's is, so that the SDK's settings for a private one apply to both.
  const client = new SQSClient({ ...CLIENT_SETTINGS, ...identity, requestHandler, useQueueUrlAsEndpoint: false });
  return async (abortSignal) => {
    const poll = new ReceiveMessageCommand({ QueueUrl, MaxNumberOfMessages: 10, WaitTimeSeconds: LONG_POLL_SECONDS });
    const { Messages = [] } = await client.send(poll, { abortSignal });
    const Entries = Messages.map(({ ReceiptHandle }, i) => ({ Id: String(i), ReceiptHandle }));
    // Nothing waits for this, since an id that comes again does no harm.
    if (Entries.length > 0) client.send(new DeleteMessageBatchCommand({ QueueUrl, Entries })).catch(() => undefined);
    return Messages.map(({ Body = '' }) => Body);
  };
}
