import { messageOf, StatusError } from '../common/errors.ts';
import { SECOND } from '../common/time.ts';
import { Unreachable, type KubeClient } from '../kube/client.ts';
import { statusOf } from '../kube/status-errors.ts';
import { MAX_RELAYED_BYTES, type RelayedReply, type RelayedRequest } from '../wire/relay.ts';

const REPLY_HEADERS = ['content-type', 'warning', 'retry-after', 'cache-control', 'audit-id'];
/** The limit on the bodies of all replies that are on their way at once. */
const MAX_HELD_BYTES = 2 * MAX_RELAYED_BYTES;
/** The API server is given up on this much before the deadline, so that the worker still hears of it. */
const TIME_TO_REPLY = 2 * SECOND;

class ReplyTooLarge extends Error {}

/** Sends relayed requests to the API server, and keeps their replies within a limit of memory. */
export class RelaySender {
  readonly #client: KubeClient;
  #heldBytes = 0;

  constructor(client: KubeClient) {
    this.#client = client;
  }

  /** The reply counts as held in memory until `deliver` has ended. */
  async send(
    { body, ...request }: RelayedRequest,
    timeLeftMs: number,
    deliver: (reply: RelayedReply) => Promise<void>,
  ): Promise<void> {
    let size = 0;
    const fetchReply = async (): Promise<RelayedReply> => {
      const timeoutMs = Math.round(Math.max(timeLeftMs - TIME_TO_REPLY, timeLeftMs / 2));
      const reply = await this.#client.open({ ...request, body: body.toString() || undefined, timeoutMs });
      const chunks: Buffer[] = [];
      for await (const chunk of reply.body as AsyncIterable<Buffer>) {
        size += chunk.length;
        this.#heldBytes += chunk.length;
        if (size > MAX_RELAYED_BYTES)
          throw new ReplyTooLarge(`the relay carries no reply over ${MAX_RELAYED_BYTES / 2 ** 20} MiB`);
        if (this.#heldBytes > MAX_HELD_BYTES) throw new ReplyTooLarge('the relay has too many large replies at once');
        chunks.push(chunk);
      }
      const headers = Object.entries(reply.headers).filter(([name]) => REPLY_HEADERS.includes(name));
      return {
        status: reply.status,
        headers: Object.fromEntries(headers.map(([name, value]) => [name, String(value)])),
        body: Buffer.concat(chunks),
      };
    };
    try {
      await deliver(await fetchReply().catch(unreachableReply));
    } finally {
      this.#heldBytes -= size;
    }
  }
}

function unreachableReply(error: unknown): RelayedReply {
  const cause = error instanceof Unreachable ? (error.cause ?? error) : error;
  return {
    unreachable: messageOf(cause).slice(0, 1000),
    tooLarge: error instanceof ReplyTooLarge,
    body: Buffer.alloc(0),
  };
}

/** The reply to a request that relay-rules.ts refuses. */
export function refusedReply(refusal: string): RelayedReply {
  const status = statusOf(new StatusError(`the forwarder does not relay ${refusal}`, 403));
  return { status: 403, headers: { 'content-type': 'application/json' }, body: Buffer.from(JSON.stringify(status)) };
}
