// On AWS, Lambda may answer in Tidemark's place. Tidemark's own errors are always a Status, and Lambda's never are.
import type { RequestOptions } from 'node:https';
import { Readable } from 'node:stream';
import { StatusError } from '../common/errors.ts';
import { readAll } from '../common/streams.ts';
import { oneLine } from '../common/text.ts';
import { SECOND } from '../common/time.ts';
import { backoff, sleep } from '../common/wait.ts';
import { createClient, statusMessage, type KubeClient, type KubeReply, type KubeRequest } from '../kube/client.ts';
import { parseJson, textIn } from '../kube/json.ts';

/** Something in front of Tidemark answered. Its status says nothing of the token or the request, so the code is 503. */
export class GatewayError extends StatusError {
  constructor(message: string) {
    super(message, 503);
  }
}

interface GatewayAnswer {
  attempts: number;
  /** Tidemark may have got the request, so only a read is sent again. */
  mayHaveRun: boolean;
  meaning: string;
}

const FAILED: GatewayAnswer = {
  attempts: 4,
  mayHaveRun: true,
  meaning: 'The api function failed or ran out of time: see its log',
};

const ANSWERS: Record<number, GatewayAnswer> = {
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
  500: FAILED,
  502: FAILED,
  503: FAILED,
  504: FAILED,
};

const MAX_ERROR_BYTES = 2 ** 20;
const LONGEST_PAUSE = 8 * SECOND;

/** A client for Tidemark's URL. It repeats what Lambda turned away, and in the end throws a `GatewayError`. */
export function createTidemarkClient(endpoint: string, options: RequestOptions): KubeClient {
  const client = createClient(endpoint, () => Promise.resolve(options));

  async function persist<Body>(
    request: KubeRequest,
    exchange: () => Promise<{ reply: KubeReply<Body>; error?: Buffer }>,
  ): Promise<KubeReply<Body>> {
    for (let attempt = 1; ; attempt++) {
      const { reply, error } = await exchange();
      const answer = ANSWERS[reply.status];
      if (answer === undefined || error === undefined || isStatus(error)) return reply;
      const isUnsure = answer.mayHaveRun && (request.method ?? 'GET') !== 'GET';
      if (isUnsure || attempt >= answer.attempts) {
        const said = oneLine(statusMessage(error));
        throw new GatewayError(
          `Lambda, or a proxy before it, answered ${reply.status}${said && ` (${said})`} for ${endpoint}. ` +
            `${answer.meaning}${isUnsure ? '. The change may or may not have been made' : ''}`,
        );
      }
      const asked = Number(reply.headers['retry-after']) * SECOND || 0;
      await sleep(Math.min(LONGEST_PAUSE, Math.max(asked, backoff(attempt, 125, LONGEST_PAUSE))), request.signal);
    }
  }

  return {
    ...client,
    send: (request) =>
      persist(request, async () => {
        const reply = await client.send(request);
        return { reply, error: reply.body };
      }),
    open: (request) =>
      persist(request, async () => {
        const reply = await client.open(request);
        if (ANSWERS[reply.status] === undefined) return { reply };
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
