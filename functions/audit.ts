import middy from '@middy/core';
import type { CloudWatchLogsEvent } from 'aws-lambda';
import type { Services } from '../lib/store/services.ts';
import { receiveEksLog } from '../lib/workers/audit.ts';
import { logFailures } from './middleware.ts';

export function auditHandler(services: Services, region: string): middy.MiddyfiedHandler<CloudWatchLogsEvent, void> {
  return middy<CloudWatchLogsEvent, void>()
    .use(logFailures(services.log))
    .handler((event) => receiveEksLog(services, event, region));
}
