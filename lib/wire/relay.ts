// What the functions and a forwarder exchange through the relay: see lib/relay/client.ts. A forwarder of one release
// must work with the functions of a later one, so no member may be renamed or removed.
import * as v from 'valibot';
import { decrypt, encrypt } from '../common/cipher.ts';
import { parseJson } from '../kube/json.ts';
import { compress, compressAsync, decompress } from './format.ts';

/** The largest body of a reply. The forwarder holds it in memory. */
export const MAX_RELAYED_BYTES = 16 * 2 ** 20;
/** Sealed text travels and is stored in parts of this length, which fits one item of the table. */
const PART_LENGTH = 350_000;
/** Enough for the largest body, even if it does not compress. */
const MAX_PARTS = 70;
/** Anything larger is compressed on another thread. */
const SMALL_BYTES = 2 ** 16;

/** The time in milliseconds, so that old requests can be found and deleted, and then random digits. */
export const RequestId = v.pipe(v.string(), v.regex(/^\d{15}-[0-9a-f]{24}$/, "is not a request's id"));

const Headers = v.record(v.string(), v.string());

const RequestHead = v.object({
  method: v.picklist(['GET', 'POST', 'PUT', 'PATCH', 'DELETE']),
  path: v.string(),
  query: v.record(v.string(), v.string()),
  headers: Headers,
});
export type RelayedRequest = v.InferOutput<typeof RequestHead> & { body: Buffer };

const ReplyHead = v.union([
  v.object({ status: v.pipe(v.number(), v.integer(), v.minValue(200), v.maxValue(599)), headers: Headers }),
  /** Why the forwarder got no complete answer from its API server. With `tooLarge`, a smaller one would do. */
  v.object({ unreachable: v.pipe(v.string(), v.maxLength(1000)), tooLarge: v.optional(v.boolean()) }),
]);
export type RelayedReply = v.InferOutput<typeof ReplyHead> & { body: Buffer };

/** A random text, by which the forwarder that took a request can take it again and answer it, and no other can. */
const Claim = v.pipe(v.string(), v.regex(/^[\w-]{16,64}$/, 'is not a claim'));

/** `uid` is that of the `kube-system` namespace, by which Tidemark knows that this is the cluster that it means. */
export const RelayStartSchema = v.object({ uid: v.pipe(v.string(), v.minLength(1), v.maxLength(200)) });

/** Without `queueUrl`, the forwarder asks Tidemark's API for the ids of requests. */
export const RelayStartedSchema = v.object({ key: v.pipe(v.string(), v.base64()), queueUrl: v.optional(v.string()) });
export type RelayStarted = v.InferOutput<typeof RelayStartedSchema>;

export const WaitingRequestsSchema = v.object({ ids: v.array(v.string()) });

export const TakeSchema = v.object({ claim: Claim });

/** `timeLeftMs` is not a time of day, so that the two ends need no common clock. */
export const TakenSchema = v.object({ sealed: v.string(), timeLeftMs: v.number() });
export type Taken = v.InferOutput<typeof TakenSchema>;

/** Part 0 is sent last, and completes the reply. */
export const ReplyPartSchema = v.pipe(
  v.object({
    claim: Claim,
    n: v.pipe(v.number(), v.integer(), v.minValue(0)),
    parts: v.pipe(v.number(), v.integer(), v.minValue(1), v.maxValue(MAX_PARTS)),
    sealed: v.pipe(v.string(), v.minLength(1), v.maxLength(PART_LENGTH), v.regex(/^[\w+/=]+$/, 'is not base64')),
  }),
  v.check(({ n, parts }) => n < parts, 'n must be less than parts'),
);
export type ReplyPart = v.InferOutput<typeof ReplyPartSchema>;

/** `aws` is absent in local mode, where a forwarder posts its events to the API. */
export const ForwarderCredentialsSchema = v.object({
  aws: v.optional(
    v.object({
      accessKeyId: v.string(),
      secretAccessKey: v.string(),
      sessionToken: v.string(),
      lifetimeMs: v.number(),
      /** The bus's ARN. */
      bus: v.string(),
    }),
  ),
});
export type ForwarderCredentials = v.InferOutput<typeof ForwarderCredentialsSchema>;

export function splitSealed(sealed: string): string[] {
  const count = Math.ceil(sealed.length / PART_LENGTH);
  return Array.from({ length: count }, (_, n) => sealed.slice(n * PART_LENGTH, (n + 1) * PART_LENGTH));
}

// Each is bound to its id and its direction, so that nothing can pass for another request or for another's reply.
export function sealRequest(key: Buffer, id: string, request: RelayedRequest): Promise<string> {
  return seal(key, `the request ${id}`, request);
}

export function sealReply(key: Buffer, id: string, reply: RelayedReply): Promise<string> {
  return seal(key, `the reply to ${id}`, reply);
}

/** Gives undefined if the text is damaged, or was sealed for another cluster or request. */
export function openRequest(key: Buffer, id: string, sealed: string): RelayedRequest | undefined {
  return open(key, `the request ${id}`, sealed, RequestHead);
}

export function openReply(key: Buffer, id: string, sealed: string): RelayedReply | undefined {
  return open(key, `the reply to ${id}`, sealed, ReplyHead);
}

/** The plain text is one line of JSON, and then the body as it is. */
async function seal(key: Buffer, context: string, { body, ...head }: RelayedRequest | RelayedReply): Promise<string> {
  const plain = Buffer.concat([Buffer.from(`${JSON.stringify(head)}\n`), body]);
  return encrypt(key, plain.length > SMALL_BYTES ? await compressAsync(plain) : compress(plain), context);
}

function open<Head extends object>(
  key: Buffer,
  context: string,
  sealed: string,
  schema: v.GenericSchema<unknown, Head>,
): (Head & { body: Buffer }) | undefined {
  try {
    const plain = decompress(decrypt(key, sealed, context));
    const end = plain.indexOf('\n');
    return { ...v.parse(schema, parseJson(plain.subarray(0, end))), body: plain.subarray(end + 1) };
  } catch {
    // The cause is left out, because a parser's message could quote a Secret.
    return undefined;
  }
}
