import middy from '@middy/core';
import type { SQSBatchResponse, SQSEvent } from 'aws-lambda';
import type { Services } from '../lib/store/services.ts';
import { ingest, parseDelivery } from '../lib/workers/ingest.ts';
import { isProbeEvent, probeIngest } from '../lib/workers/probes.ts';
import { deadlineOf, eachMessage, logFailures } from './middleware.ts';

export function ingestHandler(services: Services): middy.MiddyfiedHandler<SQSEvent, SQSBatchResponse> {
  return middy<SQSEvent, SQSBatchResponse>()
    .use(logFailures(services.log))
    .handler((event, context) =>
      eachMessage(services.log, event, context, (body) =>
        isProbeEvent(body)
          ? probeIngest(services, body.detail)
          : ingest(services, parseDelivery(body), deadlineOf(context)),
      ),
    );
}
