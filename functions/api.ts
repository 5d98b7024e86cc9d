import middy from '@middy/core';
import type { LambdaFunctionURLEvent } from 'aws-lambda';
import { toLambdaResponse, toRequest, type StreamedResponse } from '../lib/api/function-url.ts';
import { respond } from '../lib/api/router.ts';
import { statusResponse } from '../lib/api/status.ts';
import { StatusError } from '../lib/common/errors.ts';
import type { Services } from '../lib/store/services.ts';
import { deadlineOf, logFailures, type Invocation } from './middleware.ts';

/** Lambda never reports that a client has disconnected. The local listener does, through `clientGone`. */
export type ApiInvocation = Invocation & { clientGone?: AbortSignal };

/** Needs the `awslambda` global of the streaming runtime. */
export function apiHandler(services: Services): middy.MiddyfiedHandler<LambdaFunctionURLEvent, StreamedResponse> {
  return middy<LambdaFunctionURLEvent, StreamedResponse>({ streamifyResponse: true })
    .use(logFailures(services.log))
    .handler(async (event, context: ApiInvocation) => {
      const request = toRequest(event, deadlineOf(context), context.clientGone ?? new AbortController().signal);
      return toLambdaResponse(
        request instanceof StatusError ? statusResponse(request) : await respond(services, request),
      );
    });
}
