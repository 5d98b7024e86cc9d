import {
  CreateQueueCommand,
  DeleteQueueCommand,
  QueueDeletedRecently,
  QueueDoesNotExist,
  QueueNameExists,
  SendMessageCommand,
  SQSClient,
  type SQSClientConfig,
} from '@aws-sdk/client-sqs';
import { LostRequest } from '../kube/client.ts';
import { QueueNotReady, type RelayServices } from '../store/relay.ts';
import { relayQueueName } from './relay-names.ts';

export type RelayQueues = Pick<RelayServices, 'createQueue' | 'deleteQueue' | 'announce'>;

/** An id is of no use after its request's deadline, and 60 seconds is the least that SQS allows. */
const ATTRIBUTES = { MessageRetentionPeriod: '60', SqsManagedSseEnabled: 'true' };

/** `sibling` is the URL of any queue of the stack. The URLs of its queues differ only in the name at their end. */
export function relayQueues(settings: SQSClientConfig, stack: string, sibling: string): RelayQueues {
  const client = new SQSClient(settings);
  const urlOf = (cluster: string): string => new URL(relayQueueName(stack, cluster), sibling).href;
  return {
    async createQueue(cluster) {
      const create = new CreateQueueCommand({ QueueName: relayQueueName(stack, cluster), Attributes: ATTRIBUTES });
      await client.send(create).catch((error: unknown) => {
        if (error instanceof QueueDeletedRecently) throw new QueueNotReady(cluster);
        // This means that someone has changed the queue's settings. It still carries ids.
        if (!(error instanceof QueueNameExists)) throw error;
      });
      return urlOf(cluster);
    },
    async deleteQueue(cluster) {
      await client.send(new DeleteQueueCommand({ QueueUrl: urlOf(cluster) })).catch((error: unknown) => {
        if (!(error instanceof QueueDoesNotExist)) throw error;
      });
    },
    async announce(cluster, id) {
      await client
        .send(new SendMessageCommand({ QueueUrl: urlOf(cluster), MessageBody: id }))
        .catch((error: unknown) => {
          if (!(error instanceof QueueDoesNotExist)) throw error;
          const remedy = `A running forwarder makes it again, and so does "tidemark cluster add ${cluster} --relay"`;
          throw new LostRequest(`cannot reach ${cluster} through the relay: its queue is missing. ${remedy}`);
        });
    },
  };
}
