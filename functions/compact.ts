import middy from '@middy/core';
import type { SQSBatchResponse, SQSEvent } from 'aws-lambda';
import type { Services } from '../lib/aws/services.ts';
import { validate } from '../lib/common/validate.ts';
import { isProbe, probeCompact } from '../lib/doctor/worker.ts';
import { CompactMessageSchema } from '../lib/history/work.ts';
import { upkeep } from '../lib/sync/upkeep.ts';
import { deadlineOf, eachMessage, logFailures } from './middleware.ts';

export function compactHandler(services: Services): middy.MiddyfiedHandler<SQSEvent, SQSBatchResponse> {
  return middy<SQSEvent, SQSBatchResponse>()
    .use(logFailures(services.log))
    .handler((event, context) =>
      eachMessage(services.log, event, context, (body) =>
        isProbe(body)
          ? probeCompact(services, body)
          : upkeep(services, validate(CompactMessageSchema, body, 'the message'), deadlineOf(context)),
      ),
    );
}
