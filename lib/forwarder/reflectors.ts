import { setMaxListeners } from 'node:events';
import type { Discovery } from '../kube/discovery.ts';
import { apiVersionOf, resourceId, type Resource } from '../kube/resource.ts';
import { EXCLUDED, MAX_STREAMS, NO_BASELINE_YET, type Heartbeat } from '../wire/messages.ts';
import type { StreamPosition } from '../wire/positions.ts';
import { Reflector, type ReflectorDeps } from './reflector.ts';
import { select } from './selection.ts';

interface Running {
  reflector: Reflector;
  stop: () => Promise<void>;
}

/** Runs a reflector for each selected resource, and starts and stops them as discovery changes. */
export class Reflectors {
  readonly #deps: ReflectorDeps;
  readonly #onError: (error: unknown) => void;
  readonly #running = new Map<string, Running>();
  /** The positions of recorded streams that have no running reflector. */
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

  positions(): StreamPosition[] {
    return [...this.#stopped.values(), ...this.all.flatMap(({ progress }) => progress?.position ?? [])];
  }

  /** Makes the part of a heartbeat that describes the streams. */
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

  /** Starts and stops reflectors to match a discovery that began at `askedAt`, by `performance.now()`. */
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
      // A resource that is missing from discovery is not always stopped. A group that fails discovery may still serve
      // watches, and a deleted CRD's watch has yet to deliver the deletions of its objects. Once that watch has ended,
      // the reflector asks for another discovery.
      const mayGoOn = failed.has(reflector.resource.group) || reflector.progress?.connected;
      if (resource === undefined) {
        if (!mayGoOn) await this.#stop(id);
      } else if (reflector.isOutdatedBy(resource, askedAt)) {
        await this.#stop(id);
        this.#start(resource, undefined);
      }
    }
    for (const [id, resource] of wanted) if (!this.#running.has(id)) this.#start(resource, this.#stopped.get(id));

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

  /** Replaces a reflector with one that resumes from `position`, or that lists again if there is none. */
  async restart(reflector: Reflector, position: StreamPosition | undefined): Promise<Reflector> {
    await this.#stop(reflector.id);
    return this.#start(reflector.resource, position);
  }

  async stopAll(): Promise<void> {
    await Promise.all([...this.#running.keys()].map((id) => this.#stop(id)));
  }

  #start(resource: Resource, position: StreamPosition | undefined): Reflector {
    const id = resourceId(resource);
    const resumable = position?.apiVersion === apiVersionOf(resource) ? position : undefined;
    const reflector = new Reflector(this.#deps, resource, resumable);
    const controller = new AbortController();
    setMaxListeners(0, controller.signal);
    const done = reflector.run(controller.signal).catch(this.#onError);
    this.#stopped.delete(id);
    this.#running.set(id, { reflector, stop: () => (controller.abort(), done) });
    return reflector;
  }

  async #stop(id: string): Promise<void> {
    const running = this.#running.get(id);
    await running?.stop();
    const position = running?.reflector.progress?.position;
    if (position !== undefined) this.#stopped.set(id, position);
    this.#running.delete(id);
  }
}
