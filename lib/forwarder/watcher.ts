import { SECOND } from '../common/time.ts';
import type { KubeClient } from '../kube/client.ts';
import { resourcePath, type Resource } from '../kube/resource.ts';
import { isBefore, type Version } from '../kube/version.ts';
import { openWatch } from '../kube/watch.ts';
import { checkStream, isBuiltIn } from './continuity.ts';
import { ProgressProbe } from './progress-probe.ts';
import type { StreamSender } from './stream-sender.ts';

export interface WatcherDeps {
  client: KubeClient;
  /** The UID of the kube-system namespace, which identifies the cluster. */
  uid: string;
  /** The highest resourceVersion that any stream has seen. */
  highestVersion: () => Version;
  watchSeconds: () => number;
}

/** A watch ran until its timeout, or ended before it: `early` after some events, and `empty` with none. */
export type WatchEnd = 'timeout' | 'early' | 'empty';

/** The first watch after a disconnect is short, because the stream is not connected until it has an event or ends. */
const RESUMED_WATCH_SECONDS = 2;

/** Makes one stream's watch requests, and keeps its resourceVersion moving when the server sends no bookmarks. */
export class Watcher {
  readonly #deps: WatcherDeps;
  /** How many watches in a row have ended with no event, not even a bookmark. */
  #silentWatches = 0;

  constructor(deps: WatcherDeps) {
    this.#deps = deps;
  }

  /** Says how the watch ended. An end before the timeout may mean that the server is being replaced. */
  async watchOnce(resource: Resource, sender: StreamSender, signal: AbortSignal): Promise<WatchEnd> {
    const { client, uid } = this.#deps;
    const { progress } = sender;
    const path = resourcePath(resource);
    const { end } = progress.position;
    const version = sender.heldUpTo ?? progress.position.version;
    const probe = new ProgressProbe(client, path, signal);
    // Events are special twice over: they get no bookmarks, and only they expire, which lets deletions share a version.
    const isEvents = resource.name === 'events';
    const isLagging = isEvents
      ? this.#silentWatches > 0
      : this.#silentWatches > 2 && isBefore(version, this.#deps.highestVersion());
    // The position must not pass changes that are still held back.
    const mayProbe = isLagging && sender.heldUpTo === undefined;
    const unchanged = mayProbe ? await probe.unchangedUpTo(version).catch(() => undefined) : undefined;

    const seconds = progress.connected ? this.#deps.watchSeconds() : RESUMED_WATCH_SECONDS;
    const startedAt = performance.now();
    const chunks = await openWatch(client, path, version, seconds, signal);
    const hadEvents = await sender.follow(chunks, isEvents ? (at) => probe.deletionsAt(at) : undefined);
    if (performance.now() - startedAt < (seconds - 1) * SECOND) return hadEvents ? 'early' : 'empty';
    this.#silentWatches = hadEvents ? 0 : this.#silentWatches + 1;
    if (!hadEvents && unchanged !== undefined) await progress.advance(unchanged);
    // An aggregated API's list can stay behind its watch, which makes it unrecordable. Checking after each watch that
    // had changes reports this now, instead of at the next reconnection.
    const isAggregated = progress.guard === undefined && !isBuiltIn(resource.group);
    if (isAggregated && progress.position.end !== end) await checkStream(client, uid, progress.position, signal);
    return 'timeout';
  }
}
