import { Logger } from '@aws-lambda-powertools/logger';
import { Metrics } from '@aws-lambda-powertools/metrics';
import type { Context } from 'aws-lambda';
import type { Log } from '../common/log.ts';

export interface Telemetry {
  log: Log;
  /** A middy `before` step, which puts the invocation's request id on each line that follows. */
  noteRequest: (request: { context: Context }) => void;
}

/** CloudWatch bills for each metric, so only those with an alarm are published. The others are log lines. */
const ALARMED = [
  'SilentForwarders',
  'WatermarkLag',
  'FailedObjects',
  'ContestedObjects',
  'UnreachableClusters',
  'FailedRollouts',
  'FailedDeliveries',
];

/** Logs JSON lines for CloudWatch Logs, with metrics embedded in them, so that neither needs a call to AWS. */
export function powertools(serviceName: string): Telemetry {
  const logger = new Logger({ serviceName });
  const metrics = new Metrics({ namespace: 'Tidemark', serviceName, singleMetric: true });
  return {
    log: {
      info: (message, fields = {}) => logger.info(message, fields),
      warn: (message, fields = {}) => logger.warn(message, fields),
      error: (message, fields = {}) => logger.error(message, fields),
      metric(name, value, unit = 'Count') {
        if (ALARMED.includes(name)) metrics.addMetric(name, unit, value);
        else logger.info('measured', { name, value, unit });
      },
    },
    noteRequest: ({ context }) => logger.addContext(context),
  };
}
