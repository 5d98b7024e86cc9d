import middy from '@middy/core';
import type { SQSBatchResponse, SQSEvent } from 'aws-lambda';
import type { ClusterServices } from '../lib/clusters/clusters.ts';
import { validate } from '../lib/common/validate.ts';
import { ReconcileMessageSchema } from '../lib/work/reconcile.ts';
import { isProbe, probeReconcile } from '../lib/workers/probes.ts';
import { reconcile } from '../lib/workers/reconcile.ts';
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
