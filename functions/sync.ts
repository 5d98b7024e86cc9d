import middy from '@middy/core';
import type { ScheduledEvent, SQSBatchResponse, SQSEvent } from 'aws-lambda';
import type { ClusterServices } from '../lib/clusters/clusters.ts';
import { validate } from '../lib/common/validate.ts';
import { SyncMessageSchema } from '../lib/work/sync.ts';
import { isProbe, probeSync } from '../lib/workers/probes.ts';
import { fanOut, syncCluster } from '../lib/workers/sync.ts';
import { deadlineOf, eachMessage, logFailures } from './middleware.ts';

type SyncEvent = ScheduledEvent | SQSEvent;

/** A scheduled event queues one message per cluster, and this same function then handles each of those messages. */
export function syncHandler(services: ClusterServices): middy.MiddyfiedHandler<SyncEvent, SQSBatchResponse> {
  return middy<SyncEvent, SQSBatchResponse>()
    .use(logFailures(services.log))
    .handler(async (event, context) => {
      if ('Records' in event) {
        return eachMessage(services.log, event, context, (body) =>
          isProbe(body)
            ? probeSync(services, body)
            : syncCluster(services, validate(SyncMessageSchema, body, 'the message'), deadlineOf(context)),
        );
      }
      await fanOut(services, event.time);
      return { batchItemFailures: [] };
    });
}
