import { LRUCache } from 'lru-cache';
import pMap from 'p-map';
import { StatusError } from '../common/errors.ts';
import { SECOND } from '../common/time.ts';
import { backoff, sleep } from '../common/wait.ts';
import { ApiServerError, getJson, type KubeClient } from '../kube/client.ts';
import { discover, discoverVersion, type Discovery } from '../kube/discovery.ts';
import { listIn, textIn } from '../kube/json.ts';
import { apiVersionOf, splitApiVersion, type Resource } from '../kube/resource.ts';
import { kindId, type Typed } from '../manifests/manifests.ts';
import { CONCURRENCY } from './order.ts';

const ESTABLISH_WAIT = 10 * SECOND;
const DEFINITION_NAMES = {
  path: '/apis/apiextensions.k8s.io/v1/customresourcedefinitions',
  headers: { accept: 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1' },
};

const caches = new WeakMap<KubeClient, LRUCache<string, Resource[]>>();

/**
 * A cluster's discovery, for one check or repair. A kind that was found stays cached for later ones. A missing kind
 * does not.
 */
export class Kinds {
  readonly #client: KubeClient;
  readonly #known: LRUCache<string, Resource[]>;
  readonly #asked = new Map<string, Promise<Resource[]>>();
  #all: Promise<Discovery> | undefined;

  /** The cache is kept with `connection`, the client that outlives this worker's wrappers around it. */
  constructor(client: KubeClient, connection: KubeClient = client) {
    this.#client = client;
    this.#known = caches.get(connection) ?? new LRUCache({ max: 500 });
    caches.set(connection, this.#known);
  }

  /** Gives undefined if the cluster does not serve the kind at this apiVersion. */
  async find({ apiVersion, kind }: Typed): Promise<Resource | undefined> {
    const isIt = (resource: Resource): boolean => resource.kind === kind;
    return this.#known.get(apiVersion)?.find(isIt) ?? (await this.#ask(apiVersion)).find(isIt);
  }

  /** Finds the kind at any version that the cluster serves. Gives undefined only if the kind is surely gone. */
  async findAnyVersion(object: Typed): Promise<Resource | undefined> {
    const found = await this.find(object);
    if (found !== undefined) return found;
    const { resources, failed } = await this.all();
    const problem = failed.get(splitApiVersion(object.apiVersion).group);
    if (problem !== undefined) throw new StatusError(problem);
    const other = resources.find((at) => kindId({ apiVersion: apiVersionOf(at), kind: at.kind }) === kindId(object));
    if (other !== undefined || !(await this.#isDefined(object))) return other;
    throw new StatusError(`the cluster serves no version of ${object.kind}, though its definition and objects remain`);
  }

  /** Every resource, at its preferred version. */
  all(): Promise<Discovery> {
    return (this.#all ??= discover(this.#client));
  }

  /** Waits a while for these kinds. A CRD's kind appears in discovery only once the CRD is established. */
  async waitFor(objects: readonly Typed[]): Promise<void> {
    const end = performance.now() + ESTABLISH_WAIT;
    for (const object of objects) {
      for (let attempt = 0; performance.now() < end && (await this.#isMissing(object)); attempt++) {
        await sleep(backoff(attempt, 20, 500));
        this.forget(object);
      }
    }
  }

  /** Those of these kinds that the cluster serves. It waits for any whose CRD was created a moment ago. */
  async served(objects: readonly Typed[], now: number): Promise<Resource[]> {
    const findAll = (): Promise<(Resource | undefined)[]> =>
      pMap(objects, (object) => this.find(object), { concurrency: CONCURRENCY });
    if ((await findAll()).includes(undefined)) {
      const young = listIn(await getJson(this.#client, DEFINITION_NAMES), 'items')
        .filter((item) => now - Date.parse(textIn(item, 'metadata', 'creationTimestamp') ?? '') < ESTABLISH_WAIT)
        .map((item) => textIn(item, 'metadata', 'name')?.replace(/^[^.]*\./, ''));
      await this.waitFor(objects.filter(({ apiVersion }) => young.includes(splitApiVersion(apiVersion).group)));
    }
    return (await findAll()).filter((resource) => resource !== undefined);
  }

  /** Drops what is cached for a kind, because its CRD may have been deleted, or created again with another scope. */
  forget({ apiVersion }: Typed): void {
    this.#known.delete(apiVersion);
    this.#asked.delete(apiVersion);
    this.#all = undefined;
  }

  /** Whether a CRD defines the kind. If Tidemark may not read CRDs this gives false, and discovery alone decides. */
  async #isDefined({ apiVersion, kind }: Typed): Promise<boolean> {
    const { group } = splitApiVersion(apiVersion);
    try {
      for (const item of listIn(await getJson(this.#client, DEFINITION_NAMES), 'items')) {
        const name = textIn(item, 'metadata', 'name') ?? '';
        if (name.replace(/^[^.]*\./, '') !== group) continue;
        const definition = await getJson(this.#client, { path: `${DEFINITION_NAMES.path}/${name}` });
        if (textIn(definition, 'spec', 'names', 'kind') === kind) return true;
      }
    } catch (error) {
      if (!(error instanceof ApiServerError && error.status === 403)) throw error;
    }
    return false;
  }

  async #isMissing(object: Typed): Promise<boolean> {
    try {
      return (await this.find(object)) === undefined;
    } catch (error) {
      if (error instanceof ApiServerError) return false;
      throw error;
    }
  }

  async #ask(apiVersion: string): Promise<Resource[]> {
    const asking = this.#asked.get(apiVersion) ?? discoverVersion(this.#client, apiVersion);
    this.#asked.set(apiVersion, asking);
    const resources = await asking;
    this.#known.set(apiVersion, resources);
    return resources;
  }
}
