import { setMaxListeners } from 'node:events';
import type { Discovery } from '../kube/discovery.ts';
import { apiVersionOf, resourceId, type Resource } from '../kube/resource.ts';
import { isBefore, type Version } from '../kube/version.ts';
import { isSameCrd } from '../wire/crd.ts';
import { EXCLUDED, MAX_STREAMS, NO_BASELINE_YET, type Heartbeat } from '../wire/messages.ts';
import type { StreamPosition } from '../wire/positions.ts';
import { Reflector, type ReflectorDeps } from './reflector.ts';
import { select } from './selection.ts';

interface Running {
  reflector: Reflector;
  stop: () => Promise<void>;
  /** A batch end that was sent at `since`, and is not known to be recorded. */
  awaited?: { end: Version; since: number };
  /** Where the record ended when Tidemark was last asked. */
  recordedEnd?: Version;
  rewinds: number;
}

const MAX_PATIENCE_DOUBLINGS = 4;

/** The recorders of one epoch, kept in step with discovery and with what Tidemark has recorded. */
export class Reflectors {
  readonly #deps: ReflectorDeps;
  readonly #onError: (error: unknown) => void;
  readonly #running = new Map<string, Running>();
  /** Recorded streams that have no recorder now. */
  readonly #stopped: Map<string, StreamPosition>;
  #problems = new Map<string, string>();
  #gone: string[] = [];
  #warned = false;

  constructor(deps: ReflectorDeps, positions: readonly StreamPosition[], onError: (error: unknown) => void) {
    this.#deps = deps;
    this.#onError = onError;
    this.#stopped = new Map(positions.map((position) => [position.resource, position]));
  }

  get all(): Reflector[] {
    return [...this.#running.values()].map(({ reflector }) => reflector);
  }

  /** Streams whose sends have gone missing, and have not been seen to arrive since. */
  get undelivered(): number {
    return [...this.#running.values()].filter(({ rewinds }) => rewinds > 0).length;
  }

  positions(): StreamPosition[] {
    return [...this.#stopped.values(), ...this.all.flatMap(({ sender }) => sender?.position ?? [])];
  }

  /** This part of a heartbeat. */
  report(): Pick<Heartbeat, 'streams' | 'problems' | 'gone'> {
    const streams: Heartbeat['streams'] = [];
    const problems = [...this.#problems];
    for (const [id, { reflector }] of this.#running) {
      const bookmark = reflector.sender?.bookmark();
      if (bookmark !== undefined) streams.push([id, bookmark]);
      else if (reflector.problem !== undefined) problems.push([id, reflector.problem]);
      else if (reflector.sender === undefined) problems.push([id, NO_BASELINE_YET]);
    }
    return { streams, problems: problems.slice(0, MAX_STREAMS), gone: this.#gone.slice(0, MAX_STREAMS) };
  }

  /** `askedAt` is when the discovery began, by `performance.now()`. */
  async applyDiscovery({ resources, failed }: Discovery, askedAt: number): Promise<void> {
    const { log, cluster, selection } = this.#deps;
    const selected = select(resources, selection);
    const unmatched = this.#warned ? [] : selected.unmatched;
    const doubt = failed.size > 0 ? ' in the groups that answered' : '';
    for (const name of unmatched) log.warn(`no such resource to select${doubt}`, { cluster, name });
    this.#warned = true;
    const wanted = new Map(selected.wanted.slice(0, MAX_STREAMS).map((resource) => [resourceId(resource), resource]));
    const problems = new Map(selected.excluded.map((id) => [id, EXCLUDED]));
    for (const resource of selected.wanted.slice(MAX_STREAMS)) {
      problems.set(resourceId(resource), `more than ${MAX_STREAMS} resources`);
    }

    for (const [id, { reflector }] of this.#running) {
      const resource = wanted.get(id);
      // A group that does not answer discovery may well go on serving its watches. A deleted CRD's watch still holds
      // its objects' deletions; once it has ended, the recorder asks for discovery again.
      const mayGoOn = failed.has(reflector.resource.group) || reflector.sender?.connected;
      if (resource === undefined) {
        if (!mayGoOn) await this.#stop(id);
      } else if (reflector.isOutdatedBy(resource, askedAt)) {
        await this.#stop(id);
        this.#start(resource, undefined, 0);
      }
    }
    for (const [id, resource] of wanted) if (!this.#running.has(id)) this.#start(resource, this.#stopped.get(id), 0);

    const isRunning = (group: string): boolean => this.all.some(({ resource }) => resource.group === group);
    for (const [group, reason] of failed) {
      if (!isRunning(group)) problems.set(group === '' ? '*' : `${group}/*`, `discovery failed: ${reason}`);
    }
    const served = new Set(resources.map(resourceId));
    const stopped = [...this.#stopped.keys()];
    for (const id of stopped) if (served.has(id)) problems.set(id, EXCLUDED);
    this.#gone = stopped.filter((id) => !served.has(id) && !failed.has(id.slice(0, Math.max(0, id.indexOf('/')))));
    this.#problems = problems;
  }

  /**
   * Takes a stream back to its watermark when what was sent has not arrived. That heals any loss in transit.
   * What was sent before `deliveredUpTo` has had its chance to arrive.
   */
  async rewindLost(positions: readonly StreamPosition[], deliveredUpTo: number): Promise<void> {
    const { log, cluster, intervals } = this.#deps;
    const recorded = new Map(positions.map((position) => [position.resource, position]));
    for (const [id, running] of new Map(this.#running)) {
      const { reflector, awaited, rewinds } = running;
      const position = recorded.get(id);
      const sent = reflector.sender?.position;
      // A queue keeps no strict order, so a heartbeat can overtake batches. A watermark that moves is not stuck.
      const isMoving = running.recordedEnd !== position?.end;
      running.recordedEnd = position?.end;
      if (sent === undefined) continue;
      const patienceMs = intervals.ackTimeoutMs * 2 ** Math.min(rewinds, MAX_PATIENCE_DOUBLINGS);
      if (awaited === undefined || hasArrived({ ...sent, end: awaited.end }, position)) {
        if (awaited !== undefined && reflector.sender?.connected) running.rewinds = 0;
        running.awaited = { end: sent.end, since: performance.now() };
      } else if (!isMoving && deliveredUpTo - awaited.since > patienceMs) {
        const fields = { cluster, resource: id, sent: awaited.end, recorded: position?.end };
        log.warn('what was sent has not arrived, so it is sent again', fields);
        await this.#stop(id);
        this.#start(reflector.resource, position, rewinds + 1);
      }
    }
  }

  async stopAll(): Promise<void> {
    await Promise.all([...this.#running.keys()].map((id) => this.#stop(id)));
  }

  #start(resource: Resource, position: StreamPosition | undefined, rewinds: number): void {
    const id = resourceId(resource);
    const resumable = position?.apiVersion === apiVersionOf(resource) ? position : undefined;
    const reflector = new Reflector(this.#deps, resource, resumable);
    const controller = new AbortController();
    setMaxListeners(0, controller.signal);
    const done = reflector.run(controller.signal).catch(this.#onError);
    this.#stopped.delete(id);
    this.#running.set(id, { reflector, rewinds, stop: () => (controller.abort(), done) });
  }

  async #stop(id: string): Promise<void> {
    const running = this.#running.get(id);
    await running?.stop();
    const position = running?.reflector.sender?.position;
    if (position !== undefined) this.#stopped.set(id, position);
    this.#running.delete(id);
  }
}

export function hasArrived(sent: StreamPosition, recorded: StreamPosition | undefined): boolean {
  return (
    recorded?.apiVersion === sent.apiVersion && isSameCrd(recorded.crd, sent.crd) && !isBefore(recorded.end, sent.end)
  );
}
