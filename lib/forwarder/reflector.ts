import type { LimitFunction } from 'p-limit';
import { messageOf } from '../common/errors.ts';
import { MINUTE, SECOND } from '../common/time.ts';
import { backoff, sleep, withSignal } from '../common/wait.ts';
import { ApiServerError, Unreachable } from '../kube/client.ts';
import { discoverAgain } from '../kube/discovery.ts';
import { apiVersionOf, resourceId, type Resource } from '../kube/resource.ts';
import type { Version } from '../kube/version.ts';
import { captureFor, type Capture } from '../wire/capture.ts';
import { crdStateOf, type CrdState } from '../wire/crd.ts';
import type { StreamPosition } from '../wire/positions.ts';
import type { RuleSet } from '../wire/rule-set.ts';
import { sendBaseline, type BaselineSource } from './baseline.ts';
import { checkCluster, checkStream, EpochEnded, isBuiltIn, Unrecordable } from './continuity.ts';
import { CrdChanged, CrdChangeDetector, readCrd, wasListedUnder } from './crd-changes.ts';
import type { CrdWatch } from './crd-watch.ts';
import type { ForwarderSettings } from './settings.ts';
import type { StreamProgress } from './stream-progress.ts';
import { OutOfOrder, StreamSender, type SenderDeps } from './stream-sender.ts';
import { Watcher, type WatchEnd, type WatcherDeps } from './watcher.ts';

/** The reflectors of one epoch share these. */
export interface ReflectorDeps extends ForwarderSettings, SenderDeps, WatcherDeps {
  digestKey: Buffer;
  /** The cluster's redaction rules now. A reflector keeps those that it began with. */
  ruleSet: () => RuleSet;
  /** Limits how many baselines are listed at once, which bounds memory and the load on the server. */
  baselines: LimitFunction;
  crds: CrdWatch;
  /** Sends a heartbeat before it is due, and waits a few seconds at most for the bus to accept it. */
  sendHeartbeat: (signal: AbortSignal) => Promise<void>;
  /** Throws `EpochEnded` if the cluster was rebuilt or restored. */
  checkCluster: () => Promise<void>;
  rediscover: () => void;
  /** Reports that the forwarder may not get the CRD of this resource. */
  onCrdForbidden: (resource: string) => void;
}

const AFFECT_DISCOVERY = ['apiextensions.k8s.io/customresourcedefinitions', 'apiregistration.k8s.io/apiservices'];
const MAX_PROBLEM_LENGTH = 300;
/** A 410, a 429 or a lost connection is reported as a problem only after this many failures in a row. */
const MAX_TRANSIENT_FAILURES = 6;
/** Lists and discovery take a moment to reflect a changed CRD. The API server itself allows one second for that. */
const CRD_PROPAGATION_MS = SECOND;

/** Lists and watches one resource, like client-go's Reflector. It lists only when it cannot resume a watch. */
export class Reflector {
  readonly id: string;
  resource: Resource;
  sender: StreamSender | undefined;
  /** Says why the stream is not being recorded. It is not set when the whole cluster is unreachable. */
  problem: string | undefined;
  readonly #deps: ReflectorDeps;
  readonly #capture: Capture;
  readonly #watcher: Watcher;
  #needsBaseline: boolean;
  /**
   * Where the stream ended when its watch delivered an event out of order. The next baseline must be later, because one
   * at this version would be taken for a duplicate of what is stored.
   */
  #wrongAt: Version | undefined;
  /** These three count since the last watch that ran to its end. An outage of the cluster adds only attempts. */
  #attempt = 0;
  #failures = 0;
  #baselines = 0;
  /** When this reflector last fetched its own discovery entry. */
  #discoveredAt = -Infinity;

  constructor(deps: ReflectorDeps, resource: Resource, position: StreamPosition | undefined) {
    this.resource = resource;
    const ruleSet = deps.ruleSet();
    this.#deps = { ...deps, outbox: deps.outbox.under(ruleSet) };
    this.#watcher = new Watcher(deps);
    this.id = resourceId(resource);
    const capture = captureFor(resource, deps.digestKey, ruleSet.rules);
    this.#capture = AFFECT_DISCOVERY.includes(this.id) ? (object) => (deps.rediscover(), capture(object)) : capture;
    this.#needsBaseline = position === undefined;
    this.sender = position && new StreamSender(position, false, this.#capture, this.#deps);
  }

  get progress(): StreamProgress | undefined {
    return this.sender?.progress;
  }

  /**
   * Says whether a discovery that began at `askedAt` calls for a new reflector. A change to the CRD that the guard has
   * seen does not, because the reflector handles that itself.
   */
  isOutdatedBy({ version, kind, namespaced }: Resource, askedAt: number): boolean {
    const { resource, progress } = this;
    if (progress?.guard?.change !== undefined || askedAt < this.#discoveredAt) return false;
    return version !== resource.version || kind !== resource.kind || namespaced !== resource.namespaced;
  }

  /** Runs until `signal` aborts. It retries every error except `EpochEnded`, which it throws. */
  async run(signal: AbortSignal): Promise<void> {
    for (; !signal.aborted; this.#attempt++) {
      let [isClusterUp, hasFailed] = [false, false];
      try {
        await this.#deps.checkCluster();
        isClusterUp = true;
        await withSignal(signal, (own) => this.#listAndWatch(own));
      } catch (error) {
        if (error instanceof EpochEnded) throw error;
        hasFailed = isClusterUp && !signal.aborted;
        if (hasFailed) this.#failed(error);
        if (error instanceof CrdChanged) await sleep(CRD_PROPAGATION_MS, signal);
      }
      this.progress?.disconnect();
      await sleep(this.#backoffMs(hasFailed), signal);
    }
  }

  /**
   * Each longer wait grows only with its own cause. With one count for all, the attempts made while the API server
   * restarts would turn its first error and the 410 that follows into minutes without recording.
   */
  #backoffMs(hasFailed: boolean): number {
    if (!hasFailed || this.problem === undefined) return backoff(this.#attempt, 100, 2 * SECOND);
    // Baselines back off for longer, because one that keeps failing halfway loads the server and the table.
    const forBaseline = this.#needsBaseline ? backoff(this.#baselines, 100, 5 * MINUTE) : 0;
    return Math.max(forBaseline, backoff(this.#failures - 1, 100, MINUTE / 2));
  }

  async #listAndWatch(signal: AbortSignal): Promise<void> {
    const { client, uid, crds } = this.#deps;
    const crd = await readCrd(client, this.resource, signal, () => this.#deps.onCrdForbidden(this.id));
    const state = crd === undefined ? undefined : crdStateOf(crd);
    const oldSender = this.sender;
    const old = oldSender?.progress;
    const isRedefined = old !== undefined && !wasListedUnder(old.position, state);
    this.#needsBaseline ||= isRedefined;
    if (isRedefined) await waitForServer(old, state, signal);
    if (this.#needsBaseline && crd !== undefined) await this.#rediscover(signal);
    const { resource } = this;
    if (old !== undefined)
      await checkStream(client, uid, { ...old.position, apiVersion: apiVersionOf(resource) }, signal);
    const guard = state && new CrdChangeDetector(client, crds, state, signal);
    if ((await guard?.start()) !== undefined) throw new CrdChanged('its CRD keeps changing');
    if (oldSender !== undefined && !this.#needsBaseline) return this.#follow(oldSender, guard, signal);

    const now = (): number => old?.now() ?? Date.now();
    const source = { client, resource, crd, after: this.#wrongAt, capture: this.#capture, now, signal };
    const { sender, following } = await this.#baseline(source, guard);
    [this.sender, this.#needsBaseline] = [sender, false];
    if (isRedefined) this.#deps.rediscover();
    await following;
  }

  /**
   * Sends a baseline. The watch opens as soon as the first page is listed, because the server may have compacted that
   * version by the last page. The watch's batches wait in the log for the baseline, and heartbeats leave out the new
   * sender until the baseline is sent.
   */
  async #baseline(
    source: BaselineSource,
    guard: CrdChangeDetector | undefined,
  ): Promise<{ sender: StreamSender; following: Promise<void> }> {
    const { outbox, baselines } = this.#deps;
    let begun: { sender: StreamSender; following: Promise<void> } | undefined;
    this.#baselines++;
    await baselines(() =>
      sendBaseline(outbox, source, (position) => {
        const sender = new StreamSender(position, true, this.#capture, this.#deps);
        begun = { sender, following: this.#followWhileListing(sender, guard, source.signal) };
        // The caller awaits `following` once the baseline is sent, and handles its failure then.
        begun.following.catch(() => sender.progress.disconnect());
      }),
    );
    if (begun === undefined) throw new Error('its list had no page');
    return begun;
  }

  /** Works like `#follow`, but resumes a watch that is cut while the baseline is still being sent. */
  async #followWhileListing(
    sender: StreamSender,
    guard: CrdChangeDetector | undefined,
    signal: AbortSignal,
  ): Promise<void> {
    const { client, uid } = this.#deps;
    const isListing = (): boolean => this.sender !== sender && guard?.change === undefined && !signal.aborted;
    for (let attempt = 0; ; attempt++) {
      try {
        if (attempt > 0) {
          const { position } = sender.progress;
          await checkCluster(client, uid, [position], signal);
          if (!isBuiltIn(this.resource.group)) await checkStream(client, uid, position, signal);
        }
        await this.#follow(sender, guard, signal);
      } catch (error) {
        if (!isListing() || !isClusterHiccup(error)) throw error;
      }
      sender.progress.disconnect();
      if (!isListing()) return;
      await sleep(backoff(attempt, 100, 2 * SECOND), signal);
    }
  }

  /** A changed CRD may have another version, kind or scope. If it serves no version, the list will get a 404. */
  async #rediscover(signal: AbortSignal): Promise<void> {
    this.#discoveredAt = performance.now();
    this.resource = (await discoverAgain(this.#deps.client, this.resource, signal)) ?? this.resource;
  }

  /** Opens one watch after another, until one ends early or the CRD changes. */
  async #follow(sender: StreamSender, guard: CrdChangeDetector | undefined, signal: AbortSignal): Promise<void> {
    sender.progress.guard = guard;
    const watchOnce = (own: AbortSignal): Promise<WatchEnd> => this.#watcher.watchOnce(this.resource, sender, own);
    try {
      while (guard?.change === undefined) {
        const end = await withSignal(signal, watchOnce);
        // This counts as a lost connection: the watch resumes, and the resource is named only if it keeps happening.
        if (end === 'empty' && guard?.change === undefined)
          throw new Unreachable('its watch ends early, with no event');
        if (end !== 'timeout') break;
        // Failures are not reset while this sender's baseline is still being sent, because that may yet fail.
        if (sender === this.sender)
          [this.#attempt, this.#failures, this.#baselines, this.problem] = [0, 0, 0, undefined];
      }
    } finally {
      await sender.release();
    }
    if (guard?.change === undefined || sender !== this.sender) return;
    [this.#attempt, this.#baselines] = [0, 0];
    // This heartbeat makes the time up to the CRD's change readable. One sent after the new baseline could not.
    await this.#deps.sendHeartbeat(signal);
  }

  #failed(error: unknown): void {
    const { log, cluster } = this.#deps;
    const fields = { cluster, resource: this.id, reason: messageOf(error) };
    const status = error instanceof ApiServerError ? error.status : undefined;
    const isLost = status === 410 || error instanceof OutOfOrder;
    if (isLost && !this.#needsBaseline) log.info('the watch cannot resume, so a new baseline follows a gap', fields);
    this.#needsBaseline ||= isLost || error instanceof Unrecordable;
    if (error instanceof OutOfOrder) this.#wrongAt = this.progress?.position.end;
    const mayBeTransient = isLost || isClusterHiccup(error) || error instanceof CrdChanged;
    if (++this.#failures < MAX_TRANSIENT_FAILURES && mayBeTransient) return;
    if (status === 404) this.#deps.rediscover();
    else if (this.problem === undefined) log.warn('not recording a resource', fields);
    this.problem = fields.reason.slice(0, MAX_PROBLEM_LENGTH);
  }
}

/**
 * Waits until the server has had time to start serving `crd`. If it was this change that ended the old stream, the time
 * since then counts towards the wait.
 */
async function waitForServer(old: StreamProgress, crd: CrdState | undefined, signal: AbortSignal): Promise<void> {
  const isNext = crd === undefined || crd.generation <= (old.position.crd?.generation ?? 0) + 1;
  const changedAt = (isNext ? old.guard?.change?.at : undefined) ?? performance.now();
  await sleep(Math.max(0, changedAt + CRD_PROPAGATION_MS - performance.now()), signal);
  old.guard = undefined;
}

function isClusterHiccup(error: unknown): boolean {
  return error instanceof Unreachable || (error instanceof ApiServerError && error.status === 429);
}
