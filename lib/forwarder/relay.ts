// With --relay, the forwarder makes the functions' requests to its API server. lib/relay/client.ts describes the whole
// exchange. The relay runs beside the recording, and shares nothing with it but the cluster's client.
import pLimit from 'p-limit';
import * as v from 'valibot';
import { messageOf, StatusError } from '../common/errors.ts';
import type { Log } from '../common/log.ts';
import { MINUTE, SECOND } from '../common/time.ts';
import { backoff, sleep, withSignal } from '../common/wait.ts';
import type { KubeClient } from '../kube/client.ts';
import {
  openRequest,
  RequestId,
  sealReply,
  splitSealed,
  type RelayedReply,
  type RelayedRequest,
  type RelayStarted,
} from '../wire/relay.ts';
import { identify } from './continuity.ts';
import type { RelayControl } from './control.ts';
import { refusalOf } from './relay-rules.ts';
import { refusedReply, RelaySender } from './relay-send.ts';

/** Waits up to 20 seconds for the ids of requests. */
export type ReceiveIds = (signal: AbortSignal) => Promise<string[]>;

export interface RelaySettings {
  cluster: string;
  client: KubeClient;
  control: RelayControl;
  /** Returns the way to wait on the queue that Tidemark has named. */
  queueOf: (started: RelayStarted) => ReceiveIds;
  log: Log;
}

/**
 * Why a request was not sent to the API server:
 *
 *   gone      it has expired or was withdrawn, or it was announced twice and is taken already
 *   late      it took too long to arrive here, so its worker may have given up meanwhile
 *   damaged   it is no request, or was not sealed for this cluster
 *   refused   see relay-rules.ts
 */
export type DropReason = 'gone' | 'late' | 'damaged' | 'refused';

const CONCURRENCY = 64;
/** Past this, ids are left on the queue. */
const MAX_WAITING = 256;
/** A request is sent within this time of Tidemark's word that it is still wanted, or it is not sent. */
const START_WITHIN = 3 * SECOND;
const ATTEMPTS = 4;

export class Relay {
  readonly counts = { sent: 0, repliesLost: 0 };
  readonly dropped: Record<DropReason, number> = { gone: 0, late: 0, damaged: 0, refused: 0 };
  /** Why requests are not being relayed, or undefined if they are. */
  problem: string | undefined = 'not connected yet';
  /** Resolves after the first attempt to start, with Tidemark's reason if it refused. Trying again would not help then. */
  readonly firstRefusal: Promise<string | undefined>;
  #endFirstAttempt: (refusal?: string) => void = () => undefined;
  readonly #settings: RelaySettings;
  readonly #sender: RelaySender;
  readonly #limit = pLimit(CONCURRENCY);
  /** By the request's id. */
  readonly #running = new Map<string, Promise<void>>();
  readonly #stopped = new AbortController();
  readonly #done: Promise<void>;

  constructor(settings: RelaySettings) {
    this.#settings = settings;
    this.#sender = new RelaySender(settings.client);
    this.firstRefusal = new Promise((resolve) => (this.#endFirstAttempt = resolve));
    this.#done = this.#run();
  }

  /** Takes no more requests, and waits for the replies to those that it has taken. */
  async stop(): Promise<void> {
    this.#stopped.abort();
    await this.#done;
    await Promise.all(this.#running.values());
  }

  async #run(): Promise<void> {
    const { log, cluster } = this.#settings;
    const { signal } = this.#stopped;
    for (let attempt = 0; !signal.aborted; attempt++) {
      let connectedAt = Infinity;
      try {
        await withSignal(signal, (connection) => this.#serve(connection, () => (connectedAt = performance.now())));
      } catch (error) {
        const reason = messageOf(error);
        this.#endFirstAttempt();
        if (!signal.aborted && reason !== this.problem) log.warn('cannot relay', { cluster, reason });
        this.problem = reason;
      }
      if (performance.now() - connectedAt > MINUTE / 4) attempt = 0;
      await sleep(backoff(attempt, 200, 10 * SECOND), signal);
    }
  }

  /** Relays until something fails. Each new start makes Tidemark check the cluster, and so catch up. */
  async #serve(signal: AbortSignal, onConnected: () => void): Promise<void> {
    const { client, control, queueOf, log, cluster } = this.#settings;
    const started = await control.start((await identify(client, signal)).uid, signal).catch((error: unknown) => {
      if (error instanceof StatusError && error.code < 500) this.#endFirstAttempt(error.message);
      throw error;
    });
    this.#endFirstAttempt();
    const [key, receive] = [Buffer.from(started.key, 'base64'), queueOf(started)];
    this.problem = undefined;
    onConnected();
    log.info('relaying', { cluster });
    const failure = new AbortController();
    const until = AbortSignal.any([signal, failure.signal]);
    while (!until.aborted) {
      if (this.#running.size >= MAX_WAITING) {
        await sleep(20, until);
        continue;
      }
      const ids = await receive(until).catch((error: unknown) => (until.aborted ? [] : Promise.reject(error)));
      for (const id of ids) {
        if (!v.is(RequestId, id)) this.dropped.damaged++;
        else if (!this.#running.has(id)) {
          const running = this.#limit(() => this.#relay(key, id)).catch((error: unknown) => failure.abort(error));
          this.#running.set(
            id,
            running.finally(() => this.#running.delete(id)),
          );
        }
      }
    }
    failure.signal.throwIfAborted();
  }

  /** Throws if the relay should start again: Tidemark cannot be reached, or the key may no longer be the right one. */
  async #relay(key: Buffer, id: string): Promise<void> {
    if (this.#stopped.signal.aborted) return;
    const claim = crypto.randomUUID();
    const taken = await this.#take(key, id, claim);
    if (typeof taken === 'string') {
      this.dropped[taken]++;
      if (taken === 'damaged') throw new Error('a request is damaged, or was sealed for another cluster');
      return;
    }
    const deliver = (reply: RelayedReply): Promise<void> => this.#deliver(key, id, claim, reply);
    const refusal = refusalOf(taken.request);
    if (refusal !== undefined) {
      this.dropped.refused++;
      this.#settings.log.warn('refused to relay a request', { cluster: this.#settings.cluster, reason: refusal });
      return deliver(refusedReply(refusal));
    }
    this.counts.sent++;
    await this.#sender.send(taken.request, taken.timeLeftMs, deliver);
  }

  /** Asking again with the same claim is safe, so a request that arrives late or damaged is fetched anew. */
  async #take(
    key: Buffer,
    id: string,
    claim: string,
  ): Promise<{ request: RelayedRequest; timeLeftMs: number } | DropReason> {
    let reason: DropReason = 'gone';
    for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
      let askedAt = 0;
      const taken = await withRetries(() => {
        askedAt = performance.now();
        return this.#settings.control.take(id, claim);
      });
      if (taken === undefined) return reason;
      const request = openRequest(key, id, taken.sealed);
      const age = performance.now() - askedAt;
      if (request && age < Math.min(START_WITHIN, taken.timeLeftMs)) {
        return { request, timeLeftMs: taken.timeLeftMs - age };
      }
      reason = request ? 'late' : 'damaged';
    }
    return reason;
  }

  async #deliver(key: Buffer, id: string, claim: string, reply: RelayedReply): Promise<void> {
    const parts = splitSealed(await sealReply(key, id, reply));
    let isWanted = false;
    try {
      for (const [n, sealed] of [...parts.entries()].toReversed()) {
        isWanted = false;
        isWanted = await withRetries(() =>
          this.#settings.control.answer(id, { claim, n, parts: parts.length, sealed }),
        );
        if (!isWanted) break;
      }
    } finally {
      if (!isWanted) this.counts.repliesLost++;
    }
  }
}

/** A refusal by Tidemark, such as of a revoked token, is not tried again. */
async function withRetries<T>(call: () => Promise<T>): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await call();
    } catch (error) {
      if (attempt === ATTEMPTS || (error instanceof StatusError && error.code < 500)) throw error;
      await sleep(backoff(attempt, 25, SECOND));
    }
  }
}
