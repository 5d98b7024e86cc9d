// On AWS, an error can come from Lambda without Tidemark having seen the request. The body tells the two apart:
// Tidemark's errors are always a Kubernetes Status, and Lambda's never are.
import type { RequestOptions } from 'node:https';
import { Readable } from 'node:stream';
import { OUTCOME_UNKNOWN, StatusError } from '../common/errors.ts';
import { readAll } from '../common/streams.ts';
import { oneLine } from '../common/text.ts';
import { SECOND } from '../common/time.ts';
import { backoff, sleep } from '../common/wait.ts';
import { createClient, statusMessage, type KubeClient, type KubeReply, type KubeRequest } from '../kube/client.ts';
import { parseJson, textIn } from '../kube/json.ts';

/**
 * Lambda or a proxy answered in place of Tidemark. The code is always 503, because their own code would mislead: a 403
 * from Lambda does not mean that the token is wrong.
 */
export class GatewayError extends StatusError {
  constructor(message: string) {
    super(message, 503);
  }
}

interface RetryRule {
  attempts: number;
  /** Whether Tidemark may have received the request. If so, only a GET is retried. */
  mayHaveRun: boolean;
  meaning: string;
}

const FUNCTION_FAILED: RetryRule = {
  attempts: 4,
  mayHaveRun: true,
  meaning: 'The api function failed or ran out of time: see its log',
};

const RETRY_RULES: Record<number, RetryRule> = {
  403: {
    attempts: 4,
    mayHaveRun: false,
    meaning:
      "The token is not the cause. Check that the endpoint is the stack's output ApiUrl, and that the function URL " +
      'allows both lambda:InvokeFunctionUrl and lambda:InvokeFunction',
  },
  429: {
    attempts: 8,
    mayHaveRun: false,
    meaning: "The api function is throttled: try again, or raise its reserved concurrency or the account's limit",
  },
  500: FUNCTION_FAILED,
  502: FUNCTION_FAILED,
  503: FUNCTION_FAILED,
  504: FUNCTION_FAILED,
};

const MAX_ERROR_BYTES = 2 ** 20;
const LONGEST_PAUSE = 8 * SECOND;

/** Creates an HTTP client that retries errors from Lambda, and throws a `GatewayError` when it gives up. */
export function createTidemarkClient(endpoint: string, options: RequestOptions): KubeClient {
  const client = createClient(endpoint, () => Promise.resolve(options));

  async function withRetries<Body>(
    request: KubeRequest,
    exchange: () => Promise<{ reply: KubeReply<Body>; error?: Buffer }>,
  ): Promise<KubeReply<Body>> {
    for (let attempt = 1; ; attempt++) {
      const { reply, error } = await exchange();
      const rule = RETRY_RULES[reply.status];
      if (rule === undefined || error === undefined || isStatus(error)) return reply;
      const isUnsure = rule.mayHaveRun && (request.method ?? 'GET') !== 'GET';
      if (isUnsure || attempt >= rule.attempts) {
        const message = oneLine(statusMessage(error));
        throw new GatewayError(
          `Lambda, or a proxy before it, answered ${reply.status}${message && ` (${message})`} for ${endpoint}. ` +
            `${rule.meaning}${isUnsure ? `. ${OUTCOME_UNKNOWN}` : ''}`,
        );
      }
      const retryAfterMs = Number(reply.headers['retry-after']) * SECOND || 0;
      await sleep(
        Math.min(LONGEST_PAUSE, Math.max(retryAfterMs, backoff(attempt, 125, LONGEST_PAUSE))),
        request.signal,
      );
    }
  }

  return {
    ...client,
    send: (request) =>
      withRetries(request, async () => {
        const reply = await client.send(request);
        return { reply, error: reply.body };
      }),
    open: (request) =>
      withRetries(request, async () => {
        const reply = await client.open(request);
        if (RETRY_RULES[reply.status] === undefined) return { reply };
        const error = await readAll(reply.body, MAX_ERROR_BYTES);
        return { reply: { ...reply, body: Readable.from([error]) }, error };
      }),
  };
}

function isStatus(body: Buffer): boolean {
  try {
    return textIn(parseJson(body), 'kind') === 'Status';
  } catch {
    return false;
  }
}
