import { gzipSync } from 'node:zlib';
import { auditHandler } from '../../functions/audit.ts';
import { invocation } from '../../lib/local/lambda.ts';
import type { Services } from '../../lib/store/services.ts';

/** Lines of an audit log, as a CloudWatch Logs subscription hands them to a function. */
export function envelopeOf(eksName: string, lines: string[], changes: object = {}) {
  const delivery = {
    messageType: 'DATA_MESSAGE',
    owner: '111122223333',
    logGroup: `/aws/eks/${eksName}/cluster`,
    logStream: 'kube-apiserver-audit-0123456789abcdef',
    subscriptionFilters: ['tidemark-prod'],
    logEvents: lines.map((message, i) => ({ id: String(i), timestamp: Date.now(), message })),
    ...changes,
  };
  return { awslogs: { data: gzipSync(JSON.stringify(delivery)).toString('base64') } };
}

export function deliver(services: Services, envelope: ReturnType<typeof envelopeOf>): Promise<void> {
  return auditHandler(services, 'us-east-1')(envelope, invocation(60_000));
}
