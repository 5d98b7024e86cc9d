import {
  DeleteMessageCommand,
  GetQueueAttributesCommand,
  GetQueueUrlCommand,
  ReceiveMessageCommand,
  SendMessageCommand,
  type Message,
  type SQSClient,
} from '@aws-sdk/client-sqs';
import { messageOf, StatusError } from '../common/errors.ts';

/** Each dead-letter queue and where its messages belong, without the stack's name. */
export const REDRIVES = {
  // SQS's own redrive takes only what came from another queue. A rule's dead letter is the event, as ingest reads it.
  rule: ['rule-dead', 'ingest'],
  ingest: ['ingest-dead', 'ingest'],
  compact: ['compact-dead.fifo', 'compact.fifo'],
  reconcile: ['reconcile-dead.fifo', 'reconcile.fifo'],
  repair: ['repair-dead.fifo', 'repair.fifo'],
  sync: ['sync-dead.fifo', 'sync.fifo'],
} as const;

/** Moves dead letters back, and returns how many. Each is sent before it is deleted, so a crash loses none. */
export async function redrive(client: SQSClient, stack: string, which: keyof typeof REDRIVES): Promise<number> {
  const [dead, live] = REDRIVES[which];
  const [from, to] = await Promise.all([urlOf(client, `${stack}-${dead}`), urlOf(client, `${stack}-${live}`)]);
  const move = async ({ Body, Attributes, MessageId, ReceiptHandle }: Message): Promise<void> => {
    const MessageGroupId = Attributes?.MessageGroupId;
    const fifo = MessageGroupId === undefined ? {} : { MessageGroupId, MessageDeduplicationId: MessageId };
    await client.send(new SendMessageCommand({ QueueUrl: to, MessageBody: Body, ...fifo }));
    await client.send(new DeleteMessageCommand({ QueueUrl: from, ReceiptHandle }));
  };
  // No more than were there at the start, since a message that fails again comes back.
  const waiting = await countIn(client, from);
  let moved = 0;
  while (moved < waiting) {
    const { Messages = [] } = await client.send(
      new ReceiveMessageCommand({
        QueueUrl: from,
        MaxNumberOfMessages: 10,
        WaitTimeSeconds: 2,
        MessageSystemAttributeNames: ['MessageGroupId'],
      }),
    );
    if (Messages.length === 0) break;
    for (const message of Messages) await move(message);
    moved += Messages.length;
  }
  return moved;
}

async function urlOf(client: SQSClient, QueueName: string): Promise<string | undefined> {
  const reply = await client.send(new GetQueueUrlCommand({ QueueName })).catch((error: unknown) => {
    throw new StatusError(`cannot find the queue ${QueueName}: ${messageOf(error)}. Check AWS_PROFILE and AWS_REGION`);
  });
  return reply.QueueUrl;
}

async function countIn(client: SQSClient, QueueUrl: string | undefined): Promise<number> {
  const command = new GetQueueAttributesCommand({ QueueUrl, AttributeNames: ['ApproximateNumberOfMessages'] });
  return Number((await client.send(command)).Attributes?.ApproximateNumberOfMessages);
}
