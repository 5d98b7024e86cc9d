// lib/relay reaches a cluster that accepts no connection, by having its forwarder make each request. It may import
// clusters, history, store and the pure folders. To the rest of Tidemark it is just another `KubeClient`.
//
//   1. A worker seals the request and stores it in the table (requests.ts).
//   2. It announces the request's id on the cluster's queue, for which the forwarder waits.
//   3. The forwarder takes the request from `api` with its token, and sends it to its API server (forwarder/relay.ts).
//   4. It posts the sealed reply to `api`, which stores it. The worker reads it and deletes the request.
//
// The queue carries only ids, and not the requests. That costs one more call, but a revoked token gets no further
// request, no request runs twice, and a worker that gives up can withdraw its request.
import { LRUCache } from 'lru-cache';
import { Readable } from 'node:stream';
import type { Cluster } from '../clusters/clusters.ts';
import { SECOND } from '../common/time.ts';
import { sleep } from '../common/wait.ts';
import {
  DEFAULT_TIMEOUT,
  LostRequest,
  Unreachable,
  type KubeClient,
  type KubeReply,
  type KubeRequest,
} from '../kube/client.ts';
import { relayOf } from '../store/relay.ts';
import type { Services } from '../store/services.ts';
import { openReply, sealRequest, type RelayedReply, type RelayedRequest } from '../wire/relay.ts';
import { absenceOf, NEVER_STARTED } from './absence.ts';
import { relayKeyOf } from './key.ts';
import { deleteRequest, newRequestId, readRequestState, storeRequest, type RequestKey } from './requests.ts';

/** A request that is not taken in this time makes the worker ask whether the forwarder is there at all. */
const SUSPECT_AFTER = 300;
const ANNOUNCE_EVERY = SECOND;
const TAKEN_WITHIN = 10 * SECOND;
const POLL = { shortestMs: 25, longestMs: 300 };
/** A page that is too large for one reply is asked for again with its limit divided by this: 500, 63, 8, 1. */
const PAGE_DIVISOR = 8;
const NEVER = new AbortController().signal;

/** Returns a function that gives a cluster's client. A client is reused, because discovery is cached with it. */
export function relayConnector(services: Services): (cluster: Cluster) => KubeClient {
  const clients = new LRUCache<string, KubeClient, () => KubeClient>({
    max: 1000,
    memoMethod: (_key, _stale, { context: make }) => make(),
  });
  return ({ name, access }) => {
    const uid = access.type === 'relay' ? access.uid : undefined;
    return clients.memo(`${name}#${uid}`, { context: () => relayClient(services, name, uid) });
  };
}

function relayClient(services: Services, cluster: string, uid: string | undefined): KubeClient {
  const send = (request: KubeRequest): Promise<KubeReply> => sendRelayed(services, cluster, uid, request);
  const open: KubeClient['open'] = async (request) => {
    const reply = await send(request);
    return { ...reply, body: Readable.from([reply.body]) };
  };
  return { server: `the relay of ${cluster}`, send, open, close: () => undefined };
}

function lost(cluster: string, reason: string): LostRequest {
  return new LostRequest(`cannot reach ${cluster} through the relay: ${reason}`);
}

async function sendRelayed(
  services: Services,
  cluster: string,
  uid: string | undefined,
  request: KubeRequest,
): Promise<KubeReply> {
  if (uid === undefined) throw lost(cluster, NEVER_STARTED);
  const reply = await exchange(services, cluster, uid, request);
  if ('status' in reply) return reply;
  // A page of a list may always hold fewer objects than were asked for, so the caller needs to know nothing of this.
  const limit = Number(request.query?.['limit']);
  if (reply.tooLarge && limit > 1) {
    const query = { ...request.query, limit: String(Math.ceil(limit / PAGE_DIVISOR)) };
    return sendRelayed(services, cluster, uid, { ...request, query });
  }
  const cause = new Error(reply.unreachable);
  throw new Unreachable(`cannot reach the API server from the forwarder of ${cluster}: ${cause.message}`, { cause });
}

async function exchange(services: Services, cluster: string, uid: string, request: KubeRequest): Promise<RelayedReply> {
  const { table, now } = services;
  const { timeoutMs = DEFAULT_TIMEOUT, signal = NEVER } = request;
  if (signal.aborted) throw lost(cluster, 'the request was cancelled');
  const key = { cluster, id: newRequestId(now()) };
  const secret = await relayKeyOf(relayOf(services), cluster, uid);
  const sealed = await sealRequest(secret, key.id, toRelayed(request));
  let hasParts = true;
  try {
    const isSplit = await storeRequest(table, key, sealed, now() + timeoutMs);
    const answered = await awaitReply(services, key, timeoutMs, signal);
    hasParts = isSplit || answered.hasParts;
    const reply = openReply(secret, key.id, answered.reply);
    if (reply === undefined) throw lost(cluster, 'the reply was damaged');
    return reply;
  } finally {
    await deleteRequest(table, key, hasParts);
  }
}

function toRelayed({ method = 'GET', path, query = {}, headers = {}, body = '' }: KubeRequest): RelayedRequest {
  const given = Object.entries(query).filter((pair): pair is [string, string] => pair[1] !== undefined);
  return { method, path, query: Object.fromEntries(given), headers, body: Buffer.from(body) };
}

/** Announces the request until it is taken, and waits for its reply. Throws `LostRequest` if none comes. */
async function awaitReply(
  services: Services,
  key: RequestKey,
  timeoutMs: number,
  signal: AbortSignal,
): Promise<{ reply: string; hasParts: boolean }> {
  const relay = relayOf(services);
  const { cluster, id } = key;
  const start = performance.now();
  const waited = (): number => performance.now() - start;
  let [announcedAt, isTaken, wasSuspected] = [-Infinity, false, false];
  let answered = new AbortController();
  const wake = (): void => answered.abort();
  relay.local?.replies.on(id, wake);
  try {
    for (;;) {
      if (!isTaken && waited() - announcedAt >= ANNOUNCE_EVERY) {
        announcedAt = waited();
        await relay.announce(cluster, id);
      }
      // Each read is billed, so they grow rarer as the wait grows longer.
      const pause = relay.local ? POLL.longestMs : Math.min(POLL.longestMs, Math.max(POLL.shortestMs, waited() / 5));
      await sleep(pause, answered.signal);
      answered = new AbortController();
      const askedAt = waited();
      const { reply, hasParts, ...state } = await readRequestState(services.table, key);
      if (reply !== undefined) return { reply, hasParts };
      ({ isTaken } = state);
      if (signal.aborted) throw lost(cluster, 'the request was cancelled');
      if (isTaken && askedAt >= timeoutMs) throw lost(cluster, `no reply came within ${inSeconds(timeoutMs)}`);
      if (isTaken) continue;
      const limit = Math.min(timeoutMs, TAKEN_WITHIN);
      if (askedAt >= limit)
        throw lost(cluster, `no forwarder with --relay took the request within ${inSeconds(limit)}`);
      if (wasSuspected || waited() < SUSPECT_AFTER) continue;
      wasSuspected = true;
      const absence = await absenceOf(services, cluster);
      if (absence !== undefined) throw lost(cluster, absence);
    }
  } finally {
    relay.local?.replies.off(id, wake);
  }
}

function inSeconds(ms: number): string {
  return `${Math.ceil(ms / SECOND)}s`;
}
