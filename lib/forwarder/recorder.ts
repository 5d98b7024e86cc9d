import type { LimitFunction } from 'p-limit';
import { messageOf } from '../common/errors.ts';
import { MINUTE, SECOND } from '../common/time.ts';
import { backoff, sleep, withSignal } from '../common/wait.ts';
import { captureFor, type Capture } from '../history/capture.ts';
import type { Position } from '../history/positions.ts';
import { KubeError, Unreachable } from '../kube/client.ts';
import { resourceId, resourcePath, type Resource } from '../kube/resource.ts';
import { isBefore, type Version } from '../kube/version.ts';
import { openWatch } from '../kube/watch.ts';
import { sendBaseline } from './baseline.ts';
import { checkStream, EpochEnded } from './continuity.ts';
import type { ForwarderSettings } from './settings.ts';
import { OutOfOrder, Tail, type Outlet } from './tail.ts';
import { Witness } from './witness.ts';

/** What the recorders of one epoch share. */
export interface Shared extends ForwarderSettings, Outlet {
  digestKey: Buffer;
  uid: string;
  /** Baselines take turns, which bounds memory and the load on the server. */
  baselines: LimitFunction;
  /** Throws `EpochEnded` if the cluster was rebuilt or restored. */
  checkCluster: () => Promise<void>;
  highest: () => Version;
  watchSeconds: () => number;
  rediscover: () => void;
}

const DEFINE_RESOURCES = ['apiextensions.k8s.io/customresourcedefinitions', 'apiregistration.k8s.io/apiservices'];
const MAX_PROBLEM_LENGTH = 300;
/** A 410, a 429 or a lost connection is nothing unusual, until it has happened this often in a row. */
const PASSING_FAILURES = 6;
/** Short, because a resumed stream counts as connected only once its watch has spoken or ended. */
const RESUMED_WATCH_SECONDS = 2;

/** Keeps one stream recorded: a baseline when there is no way to resume, and then watch after watch. */
export class Recorder {
  readonly resource: Resource;
  tail: Tail | undefined;
  /** Why the stream is not being recorded, unless the whole cluster is out of reach. */
  problem: string | undefined;
  readonly #shared: Shared;
  readonly #capture: Capture;
  readonly #id: string;
  #needsBaseline: boolean;
  #silentWatches = 0;
  #failures = 0;

  constructor(shared: Shared, resource: Resource, position: Position | undefined) {
    this.resource = resource;
    this.#shared = shared;
    this.#id = resourceId(resource);
    const capture = captureFor(resource, shared.digestKey);
    this.#capture = DEFINE_RESOURCES.includes(this.#id) ? (object) => (shared.rediscover(), capture(object)) : capture;
    this.#needsBaseline = position === undefined;
    this.tail = position && new Tail(position, false, this.#capture, shared);
  }

  /** Returns when `signal` aborts. Throws only `EpochEnded`. */
  async run(signal: AbortSignal): Promise<void> {
    for (let attempt = 0; !signal.aborted; attempt++) {
      let isClusterUp = false;
      try {
        await this.#shared.checkCluster();
        isClusterUp = true;
        const tail = await this.#prepare(signal);
        while (await withSignal(signal, (own) => this.#watch(tail, own))) {
          [attempt, this.#failures, this.problem] = [0, 0, undefined];
        }
      } catch (error) {
        if (error instanceof EpochEnded) throw error;
        if (isClusterUp && !signal.aborted) this.#failed(error);
      }
      this.tail?.disconnect();
      await sleep(backoff(attempt, 100, this.#longestPause()), signal);
    }
  }

  #longestPause(): number {
    if (this.problem === undefined) return 2 * SECOND;
    // A baseline that keeps failing halfway is heavy on the server and on the table.
    return this.#needsBaseline ? 5 * MINUTE : MINUTE / 2;
  }

  async #prepare(signal: AbortSignal): Promise<Tail> {
    const { client, outbox, uid } = this.#shared;
    const { resource, tail } = this;
    if (tail !== undefined) await checkStream(client, uid, tail.position, signal);
    if (tail !== undefined && !this.#needsBaseline) return tail;

    const source = { client, resource, capture: this.#capture, now: () => tail?.now() ?? Date.now(), signal };
    const position = await this.#shared.baselines(() => sendBaseline(outbox, source));
    this.#needsBaseline = false;
    return (this.tail = new Tail(position, true, this.#capture, this.#shared));
  }

  /** True if the watch ran its time. One that ends early may mean that the server is being replaced. */
  async #watch(tail: Tail, signal: AbortSignal): Promise<boolean> {
    const { client } = this.#shared;
    const path = resourcePath(this.resource);
    const { version } = tail.position;
    const witness = new Witness(client, path, signal);
    // Only Events expire, which is the one way for deletions to share a version. And they get no bookmarks.
    const isEvents = this.resource.name === 'events';
    const trails = isEvents
      ? this.#silentWatches > 0
      : this.#silentWatches > 2 && isBefore(version, this.#shared.highest());
    const unchanged = trails ? await witness.unchangedUpTo(version).catch(() => undefined) : undefined;

    const seconds = tail.connected ? this.#shared.watchSeconds() : RESUMED_WATCH_SECONDS;
    const startedAt = performance.now();
    const chunks = await openWatch(client, path, version, seconds, signal);
    const spoke = await tail.follow(chunks, isEvents ? (at) => witness.deletionsAt(at) : undefined);
    if (performance.now() - startedAt < (seconds - 1) * SECOND) return false;
    this.#silentWatches = spoke ? 0 : this.#silentWatches + 1;
    if (!spoke && unchanged !== undefined) tail.advance(unchanged);
    return true;
  }

  #failed(error: unknown): void {
    const { log, cluster } = this.#shared;
    const fields = { cluster, resource: this.#id, reason: messageOf(error) };
    const status = error instanceof KubeError ? error.status : undefined;
    const isLost = status === 410 || error instanceof OutOfOrder;
    if (isLost && !this.#needsBaseline) log.info('the watch cannot resume, so a new baseline follows a gap', fields);
    this.#needsBaseline ||= isLost;
    const mayPass = isLost || error instanceof Unreachable || status === 429;
    if (++this.#failures < PASSING_FAILURES && mayPass) return;
    if (status === 404) this.#shared.rediscover();
    else if (this.problem === undefined) log.warn('not recording a resource', fields);
    this.problem = fields.reason.slice(0, MAX_PROBLEM_LENGTH);
  }
}
