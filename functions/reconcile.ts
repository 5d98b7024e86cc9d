import middy from '@middy/core';
import type { SQSBatchResponse, SQSEvent } from 'aws-lambda';
import type { ClusterServices } from '../lib/desired/clusters.ts';
import { validate } from '../lib/common/validate.ts';
import { ReconcileMessageSchema } from '../lib/desired/work.ts';
import { isProbe, probeReconcile } from '../lib/doctor/worker.ts';
import { reconcile } from '../lib/reconcile/worker.ts';
import { deadlineOf, eachMessage, logFailures } from './middleware.ts';

export function reconcileHandler(services: ClusterServices): middy.MiddyfiedHandler<SQSEvent, SQSBatchResponse> {
  return middy<SQSEvent, SQSBatchResponse>()
    .use(logFailures(services.log))
    .handler((event, context) =>
      eachMessage(services.log, event, context, (body) =>
        isProbe(body)
          ? probeReconcile(services, body)
          : reconcile(services, validate(ReconcileMessageSchema, body, 'the message'), deadlineOf(context)),
      ),
    );
}
