// Imitates the parts of the Lambda runtime that the handlers rely on.
import { randomUUID } from 'node:crypto';
import type { ServerResponse } from 'node:http';
import type { Context, EventBridgeEvent } from 'aws-lambda';

export function invocation(timeoutMs: number, extra: object = {}): Context {
  const deadline = Date.now() + timeoutMs;
  return { awsRequestId: randomUUID(), getRemainingTimeInMillis: () => deadline - Date.now(), ...extra } as Context;
}

export function busEvent<Type extends string, Detail>(
  source: string,
  type: Type,
  detail: Detail,
): EventBridgeEvent<Type, Detail> {
  const time = new Date().toISOString();
  const origin = { account: '000000000000', region: 'local', resources: [] };
  return { version: '0', id: randomUUID(), 'detail-type': type, source, time, ...origin, detail };
}

/** middy streams through the `awslambda` global. Here the stream is a plain HTTP response. */
export function installStreaming(): void {
  const runtime = {
    streamifyResponse: (handler: unknown): unknown => handler,
    HttpResponseStream: {
      from: (response: ServerResponse, head: { statusCode: number; headers: Record<string, string> }): ServerResponse =>
        response.writeHead(head.statusCode, head.headers),
    },
  };
  // Add to the global and do not replace it, because the AWS SDK stores its own state there.
  Object.assign(((globalThis as { awslambda?: object }).awslambda ??= {}), runtime);
}
