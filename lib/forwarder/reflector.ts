import type { LimitFunction } from 'p-limit';
import { messageOf } from '../common/errors.ts';
import { MINUTE, SECOND } from '../common/time.ts';
import { backoff, sleep, withSignal } from '../common/wait.ts';
import { ApiServerError, Unreachable } from '../kube/client.ts';
import { discoverAgain } from '../kube/discovery.ts';
import { apiVersionOf, resourceId, resourcePath, type Resource } from '../kube/resource.ts';
import { isBefore, type Version } from '../kube/version.ts';
import { openWatch } from '../kube/watch.ts';
import { captureFor, type Capture } from '../wire/capture.ts';
import { crdStateOf, type CrdState } from '../wire/crd.ts';
import type { StreamPosition } from '../wire/positions.ts';
import { sendBaseline, type BaselineSource } from './baseline.ts';
import { checkCluster, checkStream, EpochEnded, isBuiltIn, Unrecordable } from './continuity.ts';
import { CrdChanged, CrdGuard, readCrd, wasListedUnder } from './crd-guard.ts';
import type { CrdWatch } from './crd-watch.ts';
import { ProgressProbe } from './progress-probe.ts';
import type { ForwarderSettings } from './settings.ts';
import { OutOfOrder, StreamSender, type SenderDeps } from './stream-sender.ts';

/** What the recorders of one epoch share. */
export interface ReflectorDeps extends ForwarderSettings, SenderDeps {
  digestKey: Buffer;
  uid: string;
  /** Baselines take turns, which bounds memory and the load on the server. */
  baselines: LimitFunction;
  crds: CrdWatch;
  /** Sends one ahead of its time, and waits a little for the bus to take it. */
  sendHeartbeat: (signal: AbortSignal) => Promise<void>;
  /** Throws `EpochEnded` if the cluster was rebuilt or restored. */
  checkCluster: () => Promise<void>;
  highestVersion: () => Version;
  watchSeconds: () => number;
  rediscover: () => void;
}

const AFFECT_DISCOVERY = ['apiextensions.k8s.io/customresourcedefinitions', 'apiregistration.k8s.io/apiservices'];
const MAX_PROBLEM_LENGTH = 300;
/** A 410, a 429 or a lost connection is nothing unusual, until it has happened this often in a row. */
const MAX_TRANSIENT_FAILURES = 6;
/** Short, because a resumed stream counts as connected only once its watch has spoken or ended. */
const RESUMED_WATCH_SECONDS = 2;
/** Lists and discovery follow a CRD after a moment. The server itself allows a second for that. */
const CRD_PROPAGATION_MS = SECOND;

/** Keeps one stream recorded: a baseline when there is no way to resume, and then watch after watch. */
export class Reflector {
  resource: Resource;
  sender: StreamSender | undefined;
  /** Why the stream is not being recorded, unless the whole cluster is out of reach. */
  problem: string | undefined;
  readonly #deps: ReflectorDeps;
  readonly #capture: Capture;
  readonly #id: string;
  #needsBaseline: boolean;
  /** Where the stream ended when its watch went back. A baseline there would be taken for a copy of what is stored. */
  #wrongAt: Version | undefined;
  #attempt = 0;
  #silentWatches = 0;
  #failures = 0;
  /** When this recorder last asked for its own discovery entry. */
  #discoveredAt = -Infinity;

  constructor(deps: ReflectorDeps, resource: Resource, position: StreamPosition | undefined) {
    this.resource = resource;
    this.#deps = deps;
    this.#id = resourceId(resource);
    const capture = captureFor(resource, deps.digestKey);
    this.#capture = AFFECT_DISCOVERY.includes(this.#id) ? (object) => (deps.rediscover(), capture(object)) : capture;
    this.#needsBaseline = position === undefined;
    this.sender = position && new StreamSender(position, false, this.#capture, deps);
  }

  /** Whether a discovery that began at `askedAt` calls for a new recorder. It follows a changed CRD by itself. */
  isOutdatedBy({ version, kind, namespaced }: Resource, askedAt: number): boolean {
    const { resource, sender } = this;
    if (sender?.guard?.change !== undefined || askedAt < this.#discoveredAt) return false;
    return version !== resource.version || kind !== resource.kind || namespaced !== resource.namespaced;
  }

  /** Returns when `signal` aborts. Throws only `EpochEnded`. */
  async run(signal: AbortSignal): Promise<void> {
    for (; !signal.aborted; this.#attempt++) {
      let isClusterUp = false;
      try {
        await this.#deps.checkCluster();
        isClusterUp = true;
        await withSignal(signal, (own) => this.#record(own));
      } catch (error) {
        if (error instanceof EpochEnded) throw error;
        if (isClusterUp && !signal.aborted) this.#failed(error);
        if (error instanceof CrdChanged) await sleep(CRD_PROPAGATION_MS, signal);
      }
      this.sender?.disconnect();
      await sleep(backoff(this.#attempt, 100, this.#maxBackoffMs()), signal);
    }
  }

  #maxBackoffMs(): number {
    if (this.problem === undefined) return 2 * SECOND;
    // A baseline that keeps failing halfway is heavy on the server and on the table.
    return this.#needsBaseline ? 5 * MINUTE : MINUTE / 2;
  }

  async #record(signal: AbortSignal): Promise<void> {
    const { client, uid, crds } = this.#deps;
    const crd = await readCrd(client, this.resource, signal);
    const state = crd === undefined ? undefined : crdStateOf(crd);
    const old = this.sender;
    const isRedefined = old !== undefined && !wasListedUnder(old.position, state);
    this.#needsBaseline ||= isRedefined;
    if (isRedefined) await waitForServer(old, state, signal);
    if (this.#needsBaseline && crd !== undefined) await this.#rediscover(signal);
    const { resource } = this;
    if (old !== undefined)
      await checkStream(client, uid, { ...old.position, apiVersion: apiVersionOf(resource) }, signal);
    const guard = state && new CrdGuard(client, crds, state, signal);
    if ((await guard?.start()) !== undefined) throw new CrdChanged('its CRD keeps changing');
    if (old !== undefined && !this.#needsBaseline) return this.#follow(old, guard, signal);

    const now = (): number => old?.now() ?? Date.now();
    const source = { client, resource, crd, after: this.#wrongAt, capture: this.#capture, now, signal };
    const { sender, following } = await this.#baseline(source, guard);
    [this.sender, this.#needsBaseline] = [sender, false];
    if (isRedefined) this.#deps.rediscover();
    await following;
  }

  /**
   * The watch opens with the first page, since the server may have forgotten that version by the last. Its batches
   * wait in the log for the baseline, and no heartbeat speaks for them until then.
   */
  async #baseline(
    source: BaselineSource,
    guard: CrdGuard | undefined,
  ): Promise<{ sender: StreamSender; following: Promise<void> }> {
    const { outbox, baselines } = this.#deps;
    let begun: { sender: StreamSender; following: Promise<void> } | undefined;
    await baselines(() =>
      sendBaseline(outbox, source, (position) => {
        const sender = new StreamSender(position, true, this.#capture, this.#deps);
        begun = { sender, following: this.#followWhileListing(sender, guard, source.signal) };
        // Its failure is dealt with once the baseline is sent.
        begun.following.catch(() => sender.disconnect());
      }),
    );
    if (begun === undefined) throw new Error('its list had no page');
    return begun;
  }

  /** As `#follow`, but a watch that is cut before the baseline is sent resumes without waiting for it. */
  async #followWhileListing(sender: StreamSender, guard: CrdGuard | undefined, signal: AbortSignal): Promise<void> {
    const { client, uid } = this.#deps;
    const isListing = (): boolean => this.sender !== sender && guard?.change === undefined && !signal.aborted;
    for (let attempt = 0; ; attempt++) {
      try {
        if (attempt > 0) await checkCluster(client, uid, [sender.position], signal);
        await this.#follow(sender, guard, signal);
      } catch (error) {
        if (!isListing() || !isTransient(error)) throw error;
      }
      sender.disconnect();
      if (!isListing()) return;
      await sleep(backoff(attempt, 100, 2 * SECOND), signal);
    }
  }

  /** A changed CRD may have another version, kind or scope. If it serves nothing, the list will be a 404. */
  async #rediscover(signal: AbortSignal): Promise<void> {
    this.#discoveredAt = performance.now();
    this.resource = (await discoverAgain(this.#deps.client, this.resource, signal)) ?? this.resource;
  }

  /** Watch after watch, until one ends early or the CRD changes. */
  async #follow(sender: StreamSender, guard: CrdGuard | undefined, signal: AbortSignal): Promise<void> {
    sender.guard = guard;
    while (guard?.change === undefined && (await withSignal(signal, (own) => this.#watch(sender, own)))) {
      // A baseline that is still being sent may yet fail.
      if (sender === this.sender) [this.#attempt, this.#failures, this.problem] = [0, 0, undefined];
    }
    if (guard?.change === undefined || sender !== this.sender) return;
    this.#attempt = 0;
    // This keeps the time up to the change readable. After the new baseline, no heartbeat could speak for it.
    await this.#deps.sendHeartbeat(signal);
  }

  /** True if the watch ran its time. One that ends early may mean that the server is being replaced. */
  async #watch(sender: StreamSender, signal: AbortSignal): Promise<boolean> {
    const { client, uid } = this.#deps;
    const path = resourcePath(this.resource);
    const { version, end } = sender.position;
    const probe = new ProgressProbe(client, path, signal);
    // Only Events expire, which is the one way for deletions to share a version. And they get no bookmarks.
    const isEvents = this.resource.name === 'events';
    const trails = isEvents
      ? this.#silentWatches > 0
      : this.#silentWatches > 2 && isBefore(version, this.#deps.highestVersion());
    const unchanged = trails ? await probe.unchangedUpTo(version).catch(() => undefined) : undefined;

    const seconds = sender.connected ? this.#deps.watchSeconds() : RESUMED_WATCH_SECONDS;
    const startedAt = performance.now();
    const chunks = await openWatch(client, path, version, seconds, signal);
    const spoke = await sender.follow(chunks, isEvents ? (at) => probe.deletionsAt(at) : undefined);
    if (performance.now() - startedAt < (seconds - 1) * SECOND) return false;
    this.#silentWatches = spoke ? 0 : this.#silentWatches + 1;
    if (!spoke && unchanged !== undefined) await sender.advance(unchanged);
    // An aggregated API's list may stay behind its watch. That is better named now than at the next reconnection.
    const isAggregated = sender.guard === undefined && !isBuiltIn(this.resource.group);
    if (isAggregated && sender.position.end !== end) await checkStream(client, uid, sender.position, signal);
    return true;
  }

  #failed(error: unknown): void {
    const { log, cluster } = this.#deps;
    const fields = { cluster, resource: this.#id, reason: messageOf(error) };
    const status = error instanceof ApiServerError ? error.status : undefined;
    const isLost = status === 410 || error instanceof OutOfOrder;
    if (isLost && !this.#needsBaseline) log.info('the watch cannot resume, so a new baseline follows a gap', fields);
    this.#needsBaseline ||= isLost || error instanceof Unrecordable;
    if (error instanceof OutOfOrder) this.#wrongAt = this.sender?.position.end;
    const mayBeTransient = isLost || isTransient(error) || error instanceof CrdChanged;
    if (++this.#failures < MAX_TRANSIENT_FAILURES && mayBeTransient) return;
    if (status === 404) this.#deps.rediscover();
    else if (this.problem === undefined) log.warn('not recording a resource', fields);
    this.problem = fields.reason.slice(0, MAX_PROBLEM_LENGTH);
  }
}

/** Waits until the server has had time to take up `crd`. The time since the old stream ended counts, if `crd` ended it. */
async function waitForServer(old: StreamSender, crd: CrdState | undefined, signal: AbortSignal): Promise<void> {
  const isNext = crd === undefined || crd.generation <= (old.position.crd?.generation ?? 0) + 1;
  const changedAt = (isNext ? old.guard?.change?.at : undefined) ?? performance.now();
  await sleep(Math.max(0, changedAt + CRD_PROPAGATION_MS - performance.now()), signal);
  old.guard = undefined;
}

function isTransient(error: unknown): boolean {
  return error instanceof Unreachable || (error instanceof ApiServerError && error.status === 429);
}
