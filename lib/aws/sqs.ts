import { createHash } from 'node:crypto';
import {
  SendMessageBatchCommand,
  SQSClient,
  type SendMessageBatchRequestEntry,
  type SQSClientConfig,
} from '@aws-sdk/client-sqs';
import pMap from 'p-map';
import { chunked } from '../common/streams.ts';
import { backoff, sleep } from '../common/wait.ts';
import { printReadableJson } from '../kube/json.ts';
import type { QueueName, Queues } from '../store/services.ts';

const MAX_ATTEMPTS = 5;

// SQS allows only 128 characters from a small alphabet in a group or deduplication id, so the text is hashed.
function idOf(text: string): string {
  return createHash('sha256').update(text).digest('hex');
}

// SQS refuses these two characters, which JSON leaves as they are and a Role's name may hold.
function textOf(body: object): string {
  return printReadableJson(body).replaceAll('\uFFFE', '\\ufffe').replaceAll('\uFFFF', '\\uffff');
}

/** Callers import this file lazily instead of the SDK, because a dynamic import of the SDK bundles all its commands. */
export function sqsClient(settings: SQSClientConfig): SQSClient {
  return new SQSClient(settings);
}

export function sqsQueues(client: SQSClient, urlOf: (queue: QueueName) => string): Queues {
  return {
    async send(queue, messages) {
      const entries = messages.map(({ group, cause, body }, i) => ({
        Id: String(i),
        MessageBody: textOf(body),
        MessageGroupId: idOf(group),
        MessageDeduplicationId: idOf(`${group}\n${cause}`),
      }));
      await pMap(chunked(entries, 10), (some) => sendBatch(client, urlOf(queue), some), { concurrency: 8 });
    },
  };
}

/** A call can succeed with some of its entries failed. */
async function sendBatch(client: SQSClient, QueueUrl: string, all: SendMessageBatchRequestEntry[]): Promise<void> {
  for (let attempt = 1, Entries = all; ; attempt++) {
    const { Failed = [] } = await client.send(new SendMessageBatchCommand({ QueueUrl, Entries }));
    if (Failed.length === 0) return;
    const final = Failed.find(({ SenderFault }) => SenderFault);
    if (attempt === MAX_ATTEMPTS || final !== undefined) {
      throw new Error(`SQS refused ${Failed.length} messages: ${(final ?? Failed[0])?.Code}`);
    }
    Entries = Entries.filter(({ Id }) => Failed.some((failure) => failure.Id === Id));
    await sleep(backoff(attempt, 25, 1000));
  }
}
