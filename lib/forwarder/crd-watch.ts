import { MINUTE, SECOND } from '../common/time.ts';
import { backoff, sleep, withSignal } from '../common/wait.ts';
import { ApiServerError, type KubeClient } from '../kube/client.ts';
import { parseJson, textIn } from '../kube/json.ts';
import { listMetadata, OBJECT_METADATA } from '../kube/list.ts';
import { resourcePath } from '../kube/resource.ts';
import { isVersion, type Version } from '../kube/version.ts';
import { openWatch } from '../kube/watch.ts';
import { CRDS, crdStateOf, type CrdState } from '../wire/crd.ts';

type CrdListener = (crd: CrdState, isDeleted: boolean) => void;

/** The watch is short because each one ends with a bookmark, which idle custom resources need in order to advance. */
const WATCH_SECONDS = 3;

/** Watches the metadata of all CRDs, whether or not they are recorded. It starts when it gets its first listener. */
export class CrdWatch {
  /** The listeners get every event after this version. It changes when the watch cannot resume and starts afresh. */
  since: Version | undefined;
  /** The listeners have had every event up to this version. */
  seenUpTo: Version | undefined;
  readonly #client: KubeClient;
  readonly #signal: AbortSignal;
  readonly #listeners = new Map<string, CrdListener>();
  #started: Promise<void> | undefined;

  constructor(client: KubeClient, signal: AbortSignal) {
    this.#client = client;
    this.#signal = signal;
  }

  /** Listens to one CRD until `signal` aborts. Resolves once the watch's initial list has succeeded or failed. */
  async listen(name: string, listener: CrdListener, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    this.#listeners.set(name, listener);
    signal.addEventListener('abort', () => this.#listeners.delete(name), { once: true });
    await (this.#started ??= this.#start());
  }

  async #start(): Promise<void> {
    await withSignal(this.#signal, (signal) => this.#list(signal)).catch(() => undefined);
    void this.#run();
  }

  async #list(signal: AbortSignal): Promise<Version> {
    const { version } = await listMetadata(this.#client, resourcePath(CRDS), { limit: '1' }, signal);
    return (this.since = this.seenUpTo = version);
  }

  async #run(): Promise<void> {
    for (let failures = 0; !this.#signal.aborted;) {
      const startedAt = performance.now();
      await withSignal(this.#signal, (signal) => this.#watch(signal)).catch((error: unknown) => {
        if (error instanceof ApiServerError && error.status === 410) this.seenUpTo = undefined;
      });
      failures = performance.now() - startedAt > (WATCH_SECONDS - 1) * SECOND ? 0 : failures + 1;
      if (failures > 0) await sleep(backoff(failures, 50, MINUTE / 2), this.#signal);
    }
  }

  async #watch(signal: AbortSignal): Promise<void> {
    const after = this.seenUpTo ?? (await this.#list(signal));
    const chunks = await openWatch(this.#client, resourcePath(CRDS), after, WATCH_SECONDS, signal, OBJECT_METADATA);
    for await (const { events } of chunks) {
      for (const { type, object } of events) {
        const crd = parseJson(object);
        this.#listeners.get(textIn(crd, 'metadata', 'name') ?? '')?.(crdStateOf(crd), type === 'DELETED');
        const version = textIn(crd, 'metadata', 'resourceVersion');
        if (isVersion(version)) this.seenUpTo = version;
      }
    }
  }
}
