import { setMaxListeners } from 'node:events';
import pLimit from 'p-limit';
import * as v from 'valibot';
import { messageOf } from '../common/errors.ts';
import { SECOND } from '../common/time.ts';
import { sleep } from '../common/wait.ts';
import { getJson } from '../kube/client.ts';
import { discover, type Discovery } from '../kube/discovery.ts';
import { isObject } from '../kube/json.ts';
import { coversKind } from '../kube/redaction-rules.ts';
import { laterOf } from '../kube/version.ts';
import type { StreamPosition } from '../wire/positions.ts';
import { ruleSetOf, type RuleSet } from '../wire/rule-set.ts';
import { Acknowledgements } from './acknowledgements.ts';
import { checkCluster } from './continuity.ts';
import { CrdWatch } from './crd-watch.ts';
import { DiscoverySchedule } from './discovery-schedule.ts';
import { Heartbeats } from './heartbeats.ts';
import { Outbox } from './outbox.ts';
import { Reflectors } from './reflectors.ts';
import { AWS_INTERVALS, isBehind, type ForwarderSettings } from './settings.ts';
import { Windows } from './windows.ts';

interface SessionStart {
  epoch: number;
  uid: string;
  digestKey: Buffer;
  redact?: string[] | undefined;
  streams: StreamPosition[];
  managed: string[];
  maxHeldMs: number;
}

const TICK_MS = 100;
const MAX_WATCHES_PER_SECOND = 15;
const PROBE_TIMEOUT = 5 * SECOND;
const CRDS_FORBIDDEN =
  'the forwarder may not get CRDs, so history can be wrong after one changes: ' +
  'let it get, list and watch customresourcedefinitions.apiextensions.k8s.io, and restart it';

/** Does a forwarder's work within one epoch: it runs the reflectors, the heartbeat loop and the supervising loop. */
export class Session {
  readonly reflectors: Reflectors;
  readonly acknowledgements: Acknowledgements;
  readonly heartbeats = new Heartbeats();
  readonly #settings: ForwarderSettings;
  readonly #start: SessionStart;
  readonly #outbox: Outbox;
  readonly #discoveries = new DiscoverySchedule(performance.now());
  readonly #ended = new AbortController();
  readonly #windows: Windows;
  #error: unknown;
  /** If the last heartbeat was made before this time, the next one is sent at once. */
  #heartbeatWantedAt = -Infinity;
  #checking: Promise<void> | undefined;
  #warnedOfCrds = false;
  /** New reflectors get the `wanted` rules. Heartbeats report those that all reflectors follow. */
  readonly #ruleSets: { wanted: RuleSet; followed: RuleSet };

  constructor(settings: ForwarderSettings, start: SessionStart) {
    this.#settings = settings;
    this.#start = start;
    const ruleSet = ruleSetOf(start.redact);
    this.#ruleSets = { wanted: ruleSet, followed: ruleSet };
    this.#windows = new Windows(settings.intervals, start, () => this.heartbeats.unheard);
    this.#outbox = new Outbox(settings.bus, settings.cluster, start.epoch);
    setMaxListeners(0, this.#ended.signal);
    const deps = {
      ...settings,
      ...start,
      outbox: this.#outbox,
      ruleSet: () => this.#ruleSets.wanted,
      windows: this.#windows,
      baselines: pLimit(4),
      crds: new CrdWatch(settings.client, this.#ended.signal),
      sendHeartbeat: (signal: AbortSignal) => this.#sendHeartbeat(signal),
      checkCluster: () => this.#checkCluster(),
      highestVersion: () => this.reflectors.positions().reduce((most, { version }) => laterOf(most, version), '1'),
      watchSeconds: () => this.#watchSeconds(),
      rediscover: () => this.#discoveries.soon(performance.now()),
      onCrdForbidden: (resource: string) => {
        if (!this.#warnedOfCrds) settings.log.warn(CRDS_FORBIDDEN, { cluster: settings.cluster, resource });
        this.#warnedOfCrds = true;
      },
    };
    this.reflectors = new Reflectors(deps, start.streams, (error) => this.end(error));
    this.acknowledgements = new Acknowledgements(settings, this.reflectors, this.heartbeats);
  }

  get ready(): boolean {
    return this.acknowledgements.ready;
  }

  /** Returns after `end()`, or when someone else has opened an epoch. Throws `EpochEnded` if a new one is needed. */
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

  /**
   * Watches last longer when there are many, or while `ingest` is behind. In local mode, opening them takes CPU from
   * `ingest`, and more frequent bookmarks are of no use while it cannot keep up.
   */
  #watchSeconds(): number {
    const { watchSeconds, heartbeatMs } = this.#settings.intervals;
    const lag = Math.min((this.heartbeats.unheard * heartbeatMs) / SECOND, AWS_INTERVALS.watchSeconds);
    return Math.ceil(Math.max(watchSeconds, lag, this.reflectors.all.length / MAX_WATCHES_PER_SECOND));
  }

  // After an outage every reflector checks the cluster at once, so they share one request.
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
    const { client, control, intervals } = this.#settings;
    const { signal } = this.#ended;
    const logFailure = this.#failureLogger('no heartbeat can be sent', 'heartbeats are being sent again');
    while (!signal.aborted) {
      const [time, at] = [Date.now(), performance.now()];
      // The bookmarks are made before `/version` is fetched. A silent watch shows that nothing changed only if the
      // server still answers afterwards.
      const { id, rules } = this.#ruleSets.followed;
      const report = {
        ...this.reflectors.report(),
        redaction: { id, kinds: [...new Set(rules.map(({ kind }) => kind))] },
      };
      await logFailure(async () => {
        const version = await getJson(client, { path: '/version', timeoutMs: PROBE_TIMEOUT, signal }).catch(
          async (error: unknown) => {
            await control.reportOutage({ reason: messageOf(error), everyMs: intervals.heartbeatMs }, signal);
            throw error;
          },
        );
        const texts = Object.entries(isObject(version) ? version : {}).filter((pair) => v.is(v.string(), pair[1]));
        const server = Object.fromEntries(texts) as Record<string, string>;
        await this.#outbox.sendHeartbeat({ time, everyMs: intervals.heartbeatMs, server, ...report });
        this.heartbeats.sent(time, at);
      });
      const isDue = (): boolean => performance.now() >= at + intervals.heartbeatMs || at < this.#heartbeatWantedAt;
      while (!isDue() && !signal.aborted) await sleep(TICK_MS, signal);
    }
  }

  /** Repeats discovery when it is due, and polls Tidemark to learn what has arrived. */
  async #superviseLoop(): Promise<void> {
    const { client, intervals } = this.#settings;
    const { signal } = this.#ended;
    const logFailure = this.#failureLogger('cannot ask Tidemark what has arrived', 'Tidemark answers again');
    for (let askedAt = -Infinity; !signal.aborted; await sleep(TICK_MS, signal)) {
      const now = performance.now();
      if (this.#discoveries.take(now)) {
        // The error is dropped because the heartbeat loop already reports an unreachable cluster.
        const discovery = await discover(client, signal).catch(() => undefined);
        if (!signal.aborted) await this.#applyDiscovery(discovery, now);
      }
      const { acknowledgements, reflectors } = this;
      const isSynced = reflectors.all.every(({ progress, problem }) => progress?.connected || problem !== undefined);
      if (isSynced && acknowledgements.initialSync === undefined) {
        acknowledgements.initialSync = { at: now, positions: reflectors.positions() };
        this.#heartbeatWantedAt = performance.now();
      }
      // Just after the initial sync, polling is ten times as frequent, so that the forwarder becomes ready sooner.
      const hurry = !this.ready && isSynced && now - (acknowledgements.initialSync?.at ?? 0) < intervals.ackTimeoutMs;
      if (now - askedAt < intervals.heartbeatMs / (hurry ? 10 : 1)) continue;
      askedAt = now;
      await logFailure(() => this.#pollPositions(now));
      // To answer, Tidemark may read every stream's head. So it is polled less often while it is behind and slow.
      if (isBehind(this.heartbeats.unheard)) askedAt += Math.min(3 * (performance.now() - now), intervals.ackTimeoutMs);
    }
  }

  async #pollPositions(askedAt: number): Promise<void> {
    const sent = this.reflectors.all.flatMap(({ progress }) => progress?.position ?? []);
    const asked = this.acknowledgements.toAskAbout(sent);
    const recorded = await this.#settings.control.positions(this.#ended.signal, asked);
    if (recorded.epoch?.epoch !== this.#start.epoch) return this.end();
    this.#windows.told = recorded;
    await this.acknowledgements.compare(sent, recorded, askedAt, asked);
    if (ruleSetOf(recorded.redact).id !== this.#ruleSets.followed.id) await this.#followNewRules();
  }

  /**
   * `ingest` drops what was captured under the earlier rules. So each stream that either set is about goes back to its
   * recorded position, and captures the rest again.
   */
  async #followNewRules(): Promise<void> {
    const { control, log, cluster } = this.#settings;
    const { epoch, redact, streams } = await control.positions(this.#ended.signal);
    if (epoch?.epoch !== this.#start.epoch) return this.end();
    const wanted = (this.#ruleSets.wanted = ruleSetOf(redact));
    const either = [...wanted.rules, ...this.#ruleSets.followed.rules];
    for (const reflector of this.reflectors.all.filter(({ resource }) => coversKind(either, resource.kind))) {
      const position = streams.find(({ resource }) => resource === reflector.id);
      await this.reflectors.restart(reflector, position);
    }
    this.#ruleSets.followed = wanted;
    this.#heartbeatWantedAt = performance.now();
    log.info('following new redaction rules', { cluster, rules: wanted.rules.length });
  }

  /** Returns a runner for a repeated task, which logs only when the task starts to fail and when it recovers. */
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
