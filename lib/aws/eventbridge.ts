import { DescribeEventBusCommand, EventBridgeClient, PutEventsCommand } from '@aws-sdk/client-eventbridge';
import { messageOf, StatusError } from '../common/errors.ts';
import { SECOND } from '../common/time.ts';
import { backoff, sleep } from '../common/wait.ts';
import type { Bus, BusEntry } from '../wire/bus.ts';
import { CLIENT_SETTINGS } from './deployed.ts';
import type { IssuedIdentity } from './renewed-credentials.ts';

export interface EventBridgeBus extends Bus {
  /** Throws if the bus is known to be unusable. If the check itself could not be made, it returns the reason. */
  check(): Promise<string | undefined>;
}

const MAX_ATTEMPTS = 5;
const RETRYABLE = new Set(['InternalFailure', 'InternalException', 'ThrottlingException']);
/** This fits in the 1 MB of a PutEvents call and, with the event's envelope, in the 1 MB of an SQS message. */
const MAX_ENTRY_BYTES = 960_000;

/** `bus` is a name, or an ARN, whose region is then used. Without `credentials`, the SDK looks for them. */
export function eventBridgeBus(bus: string, credentials?: IssuedIdentity['credentials']): EventBridgeBus {
  const region = /^arn:[\w-]+:events:([\w-]+):/.exec(bus)?.[1];
  const client = new EventBridgeClient({ ...CLIENT_SETTINGS, region, credentials });
  return { send: (entry) => put(client, bus, entry), check: () => check(client, bus) };
}

/**
 * Sends one entry per call, since batching costs the same. The SDK retries a failed call, but not an entry that failed
 * within a 200 reply, so that is retried here.
 */
async function put(client: EventBridgeClient, EventBusName: string, entry: BusEntry): Promise<void> {
  const size = Buffer.byteLength(entry.Source + entry.DetailType + entry.Detail);
  if (size > MAX_ENTRY_BYTES) throw new Error(`an event of ${size} bytes is over the limit of ${MAX_ENTRY_BYTES}`);
  for (let attempt = 1; ; attempt++) {
    const { Entries } = await client.send(new PutEventsCommand({ Entries: [{ ...entry, EventBusName }] }));
    const { EventId, ErrorCode, ErrorMessage } = Entries?.[0] ?? {};
    if (EventId && !ErrorCode) return;
    if (attempt === MAX_ATTEMPTS || (ErrorCode && !RETRYABLE.has(ErrorCode))) {
      const cause = [ErrorCode ?? 'it gave no id', ErrorMessage ?? []].flat().join(': ');
      throw new Error(`EventBridge refused an event from ${entry.Source}: ${cause}`);
    }
    await sleep(backoff(attempt, 50, 2 * SECOND));
  }
}

/** PutEvents reports success even for a bus that does not exist, so only DescribeEventBus can tell. */
async function check(client: EventBridgeClient, Name: string): Promise<string | undefined> {
  const region = await client.config.region().catch(() => {
    throw new StatusError(`the region of the bus "${Name}" is not known: give the bus's ARN, or set AWS_REGION`);
  });
  try {
    await client.send(new DescribeEventBusCommand({ Name }));
    return undefined;
  } catch (error) {
    const kind = error instanceof Error ? error.name : '';
    if (kind === 'ResourceNotFoundException') {
      throw new StatusError(`there is no bus "${Name}" in ${region}: use the stack's output BusArn`);
    }
    if (kind === 'CredentialsProviderError') throw new StatusError(`found no AWS credentials: ${messageOf(error)}`);
    return messageOf(error);
  }
}
