// This folder has one thin Lambda handler per function, which parses the event and calls lib/api or lib/workers. Local
// mode runs the same handlers. The files in entry/ give them their services on AWS, and only those import lib/aws.
import type middy from '@middy/core';
import type { Context, SQSBatchResponse, SQSEvent, SQSRecord } from 'aws-lambda';
import { messageOf, StatusError } from '../lib/common/errors.ts';
import type { Log } from '../lib/common/log.ts';
import { backoff, sleep } from '../lib/common/wait.ts';

export type Invocation = Pick<Context, 'getRemainingTimeInMillis'>;

const MAX_ATTEMPTS = 4;

export function deadlineOf(context: Invocation): number {
  return Date.now() + context.getRemainingTimeInMillis();
}

export function logFailures(log: Log): middy.MiddlewareObj {
  return { onError: ({ error }) => log.error('the invocation failed', { reason: messageOf(error) }) };
}

/**
 * Handles an SQS batch, and reports each message that failed. Message groups run concurrently. Within a group, a
 * failure stops the rest, as a FIFO queue requires. On a standard queue each message is its own group.
 */
export async function eachMessage(
  log: Log,
  { Records }: SQSEvent,
  context: Invocation,
  handle: (body: unknown) => Promise<void>,
): Promise<SQSBatchResponse> {
  const halfTime = context.getRemainingTimeInMillis() / 2;
  // SQS redelivers a failed message only after minutes, and blocks its group until then. So a transient error is
  // retried here, as long as half of the invocation's time is left for doing the work again.
  const handleWithRetries = async (messageId: string, body: unknown): Promise<void> => {
    for (let attempt = 1; ; attempt++) {
      try {
        return await handle(body);
      } catch (error) {
        const isMalformed = error instanceof StatusError && error.code === 400;
        if (isMalformed || attempt === MAX_ATTEMPTS || context.getRemainingTimeInMillis() < halfTime) throw error;
        log.warn('an attempt failed', { messageId, attempt, reason: messageOf(error) });
        await sleep(backoff(attempt, 250, 2000));
      }
    }
  };
  const groups = new Map<string, SQSRecord[]>();
  for (const record of Records) {
    const group = record.attributes.MessageGroupId ?? record.messageId;
    groups.set(group, [...(groups.get(group) ?? []), record]);
  }
  const failed = await Promise.all(
    [...groups.values()].map(async (records) => {
      for (const [i, { body, messageId }] of records.entries()) {
        try {
          await handleWithRetries(messageId, JSON.parse(body));
        } catch (error) {
          log.error('a message failed, and will be tried again', { messageId, reason: messageOf(error) });
          return records.slice(i);
        }
      }
      return [];
    }),
  );
  return { batchItemFailures: failed.flat().map(({ messageId }) => ({ itemIdentifier: messageId })) };
}
