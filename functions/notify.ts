import middy from '@middy/core';
import type { SQSBatchResponse, SQSEvent } from 'aws-lambda';
import { validate } from '../lib/common/validate.ts';
import type { Services } from '../lib/store/services.ts';
import { NotifyMessageSchema } from '../lib/work/notify.ts';
import { notify } from '../lib/workers/notify.ts';
import { isProbe, probeWorker } from '../lib/workers/probes.ts';
import { deadlineOf, eachMessage, logFailures } from './middleware.ts';

export function notifyHandler(services: Services): middy.MiddyfiedHandler<SQSEvent, SQSBatchResponse> {
  return middy<SQSEvent, SQSBatchResponse>()
    .use(logFailures(services.log))
    .handler((event, context) =>
      eachMessage(services.log, event, context, (body) =>
        isProbe(body)
          ? probeWorker(services, body)
          : notify(services, validate(NotifyMessageSchema, body, 'the message'), deadlineOf(context)),
      ),
    );
}
