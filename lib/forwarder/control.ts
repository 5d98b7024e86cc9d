// Every call that a forwarder makes to Tidemark's API.
import type * as v from 'valibot';
import { messageOf, StatusError } from '../common/errors.ts';
import { SECOND } from '../common/time.ts';
import { validate } from '../common/validate.ts';
import { statusMessage, type KubeClient, type KubeRequest } from '../kube/client.ts';
import { parseJson } from '../kube/json.ts';
import type { Bus } from '../wire/bus.ts';
import { MAX_OUTAGE_REASON, type OutageReport } from '../wire/outage.ts';
import { PositionsSchema, type Positions } from '../wire/positions.ts';
import {
  ForwarderCredentialsSchema,
  RelayStartedSchema,
  TakenSchema,
  WaitingRequestsSchema,
  type ForwarderCredentials,
  type RelayStarted,
  type ReplyPart,
  type Taken,
} from '../wire/relay.ts';

/** The calls that recording needs. */
export interface Control {
  /** With `resources`, the reply may leave out every other stream. */
  positions(signal: AbortSignal, resources?: readonly string[]): Promise<Positions>;
  openEpoch(request: { after: number | undefined; uid: string; reason: string }): Promise<void>;
  reportOutage(report: OutageReport, signal: AbortSignal): Promise<void>;
}

export interface RelayControl {
  start(uid: string, signal: AbortSignal): Promise<RelayStarted>;
  /** Only local mode answers this. */
  receive(signal: AbortSignal): Promise<string[]>;
  /** Gives undefined if the request is no longer there to be taken. */
  take(id: string, claim: string): Promise<Taken | undefined>;
  /** Gives false if nobody waits for the reply. */
  answer(id: string, part: ReplyPart): Promise<boolean>;
}

type CallApi = (name: string, request: Omit<KubeRequest, 'path'>) => Promise<Buffer>;

/** A worker is waiting for these calls, so it is better to try again than to wait long. */
const RELAY_TIMEOUT = 5 * SECOND;

function callsTo(api: KubeClient, cluster: string): CallApi {
  return async (name, request) => {
    const reply = await api.send({ ...request, path: `/v1/clusters/${encodeURIComponent(cluster)}/${name}` });
    if (reply.status === 200) return reply.body;
    throw new StatusError(`Tidemark answered ${reply.status}: ${statusMessage(reply.body)}`, reply.status);
  };
}

function post(body: object): Pick<KubeRequest, 'method' | 'body'> {
  return { method: 'POST', body: JSON.stringify(body) };
}

/** A reply that cannot be read is no refusal, so it gets the code of a passing fault. */
function replyOf<S extends v.GenericSchema>(schema: S, body: Buffer): v.InferOutput<S> {
  try {
    return validate(schema, parseJson(body), "Tidemark's reply");
  } catch (error) {
    throw new StatusError(messageOf(error), 502);
  }
}

export function controlFor(api: KubeClient, cluster: string): Control {
  const call = callsTo(api, cluster);
  return {
    async positions(signal, resources) {
      const query = { resources: resources?.join(','), redacts: 'true' };
      return replyOf(PositionsSchema, await call('positions', { signal, query }));
    },
    async openEpoch(request) {
      await call('epochs', post(request));
    },
    async reportOutage({ reason, everyMs }, signal) {
      const body = post({ reason: reason.slice(0, MAX_OUTAGE_REASON), everyMs });
      // The report only explains a silence, so it may be lost. An earlier release has no such route.
      await call('outages', { ...body, signal, timeoutMs: 5 * SECOND }).catch(() => undefined);
    },
  };
}

export function relayControlFor(api: KubeClient, cluster: string): RelayControl {
  const call = callsTo(api, cluster);
  const unlessGone = (name: string, body: object): Promise<Buffer | undefined> =>
    call(`relay/requests/${name}`, { ...post(body), timeoutMs: RELAY_TIMEOUT }).catch((error: unknown) =>
      error instanceof StatusError && error.code === 410 ? undefined : Promise.reject(error),
    );
  return {
    start: async (uid, signal) => replyOf(RelayStartedSchema, await call('relay', { ...post({ uid }), signal })),
    receive: async (signal) => replyOf(WaitingRequestsSchema, await call('relay/requests', { signal })).ids,
    async take(id, claim) {
      const body = await unlessGone(`${id}/claim`, { claim });
      return body && replyOf(TakenSchema, body);
    },
    answer: async (id, part) => (await unlessGone(`${id}/reply`, part)) !== undefined,
  };
}

/** Trades the forwarder's token for short-lived credentials of AWS. */
export async function fetchCredentials(
  api: KubeClient,
  cluster: string,
  signal?: AbortSignal,
): Promise<ForwarderCredentials> {
  return replyOf(ForwarderCredentialsSchema, await callsTo(api, cluster)('credentials', { ...post({}), signal }));
}

/** The bus of `tidemark up`, which a forwarder in another process reaches through the API. */
export function apiBus(api: KubeClient, cluster: string): Bus {
  const call = callsTo(api, cluster);
  return {
    async send({ Detail }) {
      await call('events', { method: 'POST', body: Detail });
    },
  };
}
