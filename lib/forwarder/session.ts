import { setMaxListeners } from 'node:events';
import pLimit from 'p-limit';
import * as v from 'valibot';
import { messageOf } from '../common/errors.ts';
import { SECOND } from '../common/time.ts';
import { sleep } from '../common/wait.ts';
import { getJson } from '../kube/client.ts';
import { discover, type Discovery } from '../kube/discovery.ts';
import { isObject } from '../kube/json.ts';
import { laterOf } from '../kube/version.ts';
import type { StreamPosition } from '../wire/positions.ts';
import { checkCluster } from './continuity.ts';
import { CrdWatch } from './crd-watch.ts';
import { DiscoverySchedule } from './discovery-schedule.ts';
import { Heartbeats } from './heartbeats.ts';
import { Outbox } from './outbox.ts';
import { hasArrived, Reflectors } from './reflectors.ts';
import { AWS_INTERVALS, isBehind, leastWindowFor, type ForwarderSettings } from './settings.ts';

export interface SessionStart {
  epoch: number;
  uid: string;
  digestKey: Buffer;
  streams: StreamPosition[];
  managed: string[];
}

const TICK_MS = 100;
const MAX_WATCHES_PER_SECOND = 15;
const PROBE_TIMEOUT = 5 * SECOND;

/** A forwarder's work within one epoch. */
export class Session {
  readonly reflectors: Reflectors;
  /** Every stream is recorded up to now, or is known not to be recordable. */
  ready = false;
  readonly heartbeats = new Heartbeats();
  readonly #settings: ForwarderSettings;
  readonly #start: SessionStart;
  readonly #outbox: Outbox;
  readonly #discoveries = new DiscoverySchedule(performance.now());
  readonly #ended = new AbortController();
  #managed: string[];
  #error: unknown;
  /** A heartbeat that was made before this time is followed by another at once. */
  #heartbeatWantedAt = -Infinity;
  #checking: Promise<void> | undefined;
  /** Since when every stream has been connected or known not to be recordable, while not yet ready. */
  #settledAt: number | undefined;
  /** Where each stream stood then. */
  #settled: StreamPosition[] = [];

  constructor(settings: ForwarderSettings, start: SessionStart) {
    this.#settings = settings;
    this.#start = start;
    this.#managed = start.managed;
    this.#outbox = new Outbox(settings.bus, settings.cluster, start.epoch);
    setMaxListeners(0, this.#ended.signal);
    const deps = {
      ...settings,
      ...start,
      outbox: this.#outbox,
      isManaged: (resource: string) => this.#managed.includes(resource),
      minWindowMs: () => leastWindowFor(this.heartbeats.unheard),
      baselines: pLimit(4),
      crds: new CrdWatch(settings.client, this.#ended.signal),
      sendHeartbeat: (signal: AbortSignal) => this.#sendHeartbeat(signal),
      checkCluster: () => this.#checkCluster(),
      highestVersion: () => this.reflectors.positions().reduce((most, { version }) => laterOf(most, version), '1'),
      watchSeconds: () => this.#watchSeconds(),
      rediscover: () => this.#discoveries.soon(performance.now()),
    };
    this.reflectors = new Reflectors(deps, start.streams, (error) => this.end(error));
  }

  /** Returns after `end()`, or when another epoch has been opened. Throws `EpochEnded` when one should be. */
  async run(): Promise<void> {
    const { client } = this.#settings;
    const { signal } = this.#ended;
    try {
      await this.#applyDiscovery(await discover(client, signal), -Infinity);
      await Promise.all([this.#heartbeatLoop(), this.#superviseLoop()]);
    } finally {
      this.end();
      await this.reflectors.stopAll();
    }
    if (this.#error !== undefined) throw this.#error;
  }

  end(error?: unknown): void {
    this.#error ??= error;
    this.#ended.abort();
  }

  /** Opening watches takes time from `ingest` in local mode, and their bookmarks are of no use sooner than it reads them. */
  #watchSeconds(): number {
    const { watchSeconds, heartbeatMs } = this.#settings.intervals;
    const lag = Math.min((this.heartbeats.unheard * heartbeatMs) / SECOND, AWS_INTERVALS.watchSeconds);
    return Math.ceil(Math.max(watchSeconds, lag, this.reflectors.all.length / MAX_WATCHES_PER_SECOND));
  }

  // After an outage every stream asks at once, and one answer serves them all.
  #checkCluster(): Promise<void> {
    this.#checking ??= checkCluster(
      this.#settings.client,
      this.#start.uid,
      this.reflectors.positions(),
      this.#ended.signal,
    ).finally(() => (this.#checking = undefined));
    return this.#checking;
  }

  async #sendHeartbeat(signal: AbortSignal): Promise<void> {
    const wantedAt = (this.#heartbeatWantedAt = performance.now());
    const isOver = (): boolean => signal.aborted || performance.now() - wantedAt > PROBE_TIMEOUT;
    while ((this.heartbeats.last?.at ?? -Infinity) < wantedAt && !isOver()) await sleep(TICK_MS / 4, signal);
  }

  async #applyDiscovery(discovery: Discovery | undefined, askedAt: number): Promise<void> {
    this.#discoveries.ended(discovery?.failed.size === 0, performance.now());
    if (discovery !== undefined) await this.reflectors.applyDiscovery(discovery, askedAt);
  }

  async #heartbeatLoop(): Promise<void> {
    const { client, intervals } = this.#settings;
    const { signal } = this.#ended;
    const logFailure = this.#failureLogger('no heartbeat can be sent', 'heartbeats are being sent again');
    while (!signal.aborted) {
      const [time, at] = [Date.now(), performance.now()];
      // Claims are made before the server is asked: a silent watch means nothing unless the server was there.
      const report = this.reflectors.report();
      await logFailure(async () => {
        const version = await getJson(client, { path: '/version', timeoutMs: PROBE_TIMEOUT, signal });
        const texts = Object.entries(isObject(version) ? version : {}).filter((pair) => v.is(v.string(), pair[1]));
        const server = Object.fromEntries(texts) as Record<string, string>;
        await this.#outbox.sendBeat({ time, everyMs: intervals.heartbeatMs, server, ...report });
        this.heartbeats.sent(time, at);
      });
      const isDue = (): boolean => performance.now() >= at + intervals.heartbeatMs || at < this.#heartbeatWantedAt;
      while (!isDue() && !signal.aborted) await sleep(TICK_MS, signal);
    }
  }

  async #superviseLoop(): Promise<void> {
    const { client, intervals } = this.#settings;
    const { signal } = this.#ended;
    const logFailure = this.#failureLogger('cannot ask Tidemark what has arrived', 'Tidemark answers again');
    for (let askedAt = -Infinity; !signal.aborted; await sleep(TICK_MS, signal)) {
      const now = performance.now();
      if (this.#discoveries.take(now)) {
        // The heartbeat reports a cluster that is out of reach.
        const discovery = await discover(client, signal).catch(() => undefined);
        if (!signal.aborted) await this.#applyDiscovery(discovery, now);
      }
      const isSettled = this.reflectors.all.every(({ sender, problem }) => sender?.connected || problem !== undefined);
      if (isSettled && this.#settledAt === undefined) {
        [this.#settledAt, this.#settled] = [now, this.reflectors.positions()];
        this.#heartbeatWantedAt = performance.now();
      }
      const hurry = !this.ready && isSettled && now - (this.#settledAt ?? 0) < intervals.ackTimeoutMs;
      if (now - askedAt < intervals.heartbeatMs / (hurry ? 10 : 1)) continue;
      askedAt = now;
      await logFailure(() => this.#compareWithRecord(now));
      // The answer reads every stream's head, so a Tidemark that is behind and slow to give it is asked less often.
      if (isBehind(this.heartbeats.unheard)) askedAt += Math.min(3 * (performance.now() - now), intervals.ackTimeoutMs);
    }
  }

  async #compareWithRecord(askedAt: number): Promise<void> {
    const sent = this.reflectors.all.flatMap(({ sender }) => sender?.position ?? []);
    const { epoch, streams, managed, heardAt = 0 } = await this.#settings.control.positions(this.#ended.signal);
    if (epoch?.epoch !== this.#start.epoch) return this.end();
    this.#managed = managed;
    const heardBefore = this.heartbeats.heardUpTo;
    this.heartbeats.heard(heardAt, askedAt);
    const { heardUpTo } = this.heartbeats;
    // While heartbeats are late too, the queue is long or nothing gets through, and sending again helps with neither.
    // When they leap ahead, what was queued just before them may still be being stored, and gets one more turn.
    const deliveredUpTo = Math.min(heardUpTo, heardBefore + 2 * this.#settings.intervals.heartbeatMs);
    await this.reflectors.rewindLost(streams, deliveredUpTo);
    if (this.ready || heardUpTo < (this.#settledAt ?? Infinity)) return;
    // A busy stream always has a batch on its way, so it is enough that the record has reached where it settled.
    const recorded = new Map(streams.map((position) => [position.resource, position]));
    this.ready = sent.every((position) => {
      const there = recorded.get(position.resource);
      const settled = this.#settled.find(({ resource }) => resource === position.resource);
      return hasArrived(position, there) || hasArrived(settled ?? position, there);
    });
  }

  /** Runs tasks, and logs only when they begin and cease to fail. */
  #failureLogger(began: string, ceased: string): (task: () => Promise<void>) => Promise<void> {
    const { log, cluster } = this.#settings;
    let failing = false;
    return async (task) => {
      try {
        await task();
        if (failing) log.info(ceased, { cluster });
        failing = false;
      } catch (error) {
        if (!failing && !this.#ended.signal.aborted) log.warn(began, { cluster, reason: messageOf(error) });
        failing = true;
      }
    };
  }
}
