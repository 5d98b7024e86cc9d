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
 * Handles an SQS batch, and reports each message that failed. Groups run side by side. Within one, a failure stops
 * the rest, as a FIFO queue requires; on a standard queue each message is its own group.
 */
export async function eachMessage(
  log: Log,
  { Records }: SQSEvent,
  context: Invocation,
  handle: (body: unknown) => Promise<void>,
): Promise<SQSBatchResponse> {
  const halfTime = context.getRemainingTimeInMillis() / 2;
  // SQS brings a failed message back only after minutes, and holds up its group until then. A passing fault is
  // cheaper to wait out here, while there is time for the work to be done again.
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
