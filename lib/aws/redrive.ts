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

/** Pairs each dead-letter queue with the queue that its messages go back to. The names lack the stack's prefix. */
export const REDRIVES = {
  // SQS's own redrive cannot move these, because they came from an EventBridge rule and not from a queue. Each is the
  // event itself, in the form that `ingest` reads.
  rule: ['rule-dead', 'ingest'],
  ingest: ['ingest-dead', 'ingest'],
  compact: ['compact-dead.fifo', 'compact.fifo'],
  reconcile: ['reconcile-dead.fifo', 'reconcile.fifo'],
  repair: ['repair-dead.fifo', 'repair.fifo'],
  sync: ['sync-dead.fifo', 'sync.fifo'],
  notify: ['notify-dead.fifo', 'notify.fifo'],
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
  // Only as many are moved as were there at the start, because a message that fails again comes back.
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
