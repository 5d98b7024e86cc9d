// Lists what is in a cluster, for working out cascades. History will not do: it can be behind, and can exclude kinds.
import pMap from 'p-map';
import { sendPatiently } from '../../apply/requests.ts';
import { StatusError } from '../../common/errors.ts';
import { isPausedByAnnotation, PAUSED_ANNOTATION } from '../../kube/annotations.ts';
import { ApiServerError } from '../../kube/client.ts';
import { getIn, isObject, listIn, parseJson, textIn, type JsonObject } from '../../kube/json.ts';
import { LIST_METADATA } from '../../kube/list.ts';
import { apiVersionOf, resourceId, resourcePath, splitApiVersion, type Resource } from '../../kube/resource.ts';
import { keepMarkOf } from '../../manifests/keep-marks.ts';
import { kindId, type Identity, type Typed } from '../../manifests/manifests.ts';
import type { ReconcileContext } from '../context.ts';
import { CONCURRENCY } from '../order.ts';

/** As much of a live object as a cascade needs. */
export interface ListedObject extends Identity {
  uid: string;
  /** The uids in its `ownerReferences`. */
  owners: string[];
  /** The keep mark or pause that forbids deleting it. */
  mark: string | undefined;
  terminating: boolean;
  /** Kubernetes made it for its owner or Namespace, and it holds nothing of its own. */
  generated: boolean;
  /** For a PersistentVolume, the uid of the claim whose deletion destroys it. */
  reclaimedWith: string | undefined;
}

/** A resource that could not be listed, or a group whose discovery failed. */
export interface Unlisted {
  name: string;
  type?: Typed;
  /** This is absent when asking again would not help, as when Tidemark lacks the right. */
  error?: Error | undefined;
}

export interface Listing {
  byUid: Map<string, ListedObject>;
  /** The objects that would be deleted along with the one that has this uid. */
  dependents: Map<string, ListedObject[]>;
  unlisted: Unlisted[];
}

const MOST_OBJECTS = 200_000;
const EVENTS = ['events', 'events.k8s.io/events'];
/**
 * A keep mark on these kinds does not count. Their controllers copy it from the owner, and do not always remove it
 * again.
 */
const GENERATED = ['Pod', 'apps/ReplicaSet', 'apps/ControllerRevision', 'discovery.k8s.io/EndpointSlice'];
/** Every Namespace gets these. */
const DEFAULTS = ['ServiceAccount default', 'ConfigMap kube-root-ca.crt'];

export function summarize(type: Typed, object: JsonObject): ListedObject {
  const text = (...path: string[]): string | undefined => textIn(object, ...path);
  const name = text('metadata', 'name') ?? '';
  const references = listIn(object, 'metadata', 'ownerReferences');
  const isControlled = references.some((reference) => getIn(reference, 'controller') === true);
  const isCopy = isControlled && GENERATED.includes(kindId(type));
  // A generic ephemeral volume's claim is meant to end with its Pod.
  const isEphemeral = kindId(type) === 'PersistentVolumeClaim' && references.some(isPodOf(name));
  const isReclaimed = kindId(type) === 'PersistentVolume' && text('spec', 'persistentVolumeReclaimPolicy') !== 'Retain';
  return {
    apiVersion: type.apiVersion,
    kind: type.kind,
    namespace: text('metadata', 'namespace') || undefined,
    name,
    uid: text('metadata', 'uid') ?? '',
    owners: references.flatMap((reference) => textIn(reference, 'uid') ?? []),
    mark: isCopy ? undefined : (keepMarkOf(object) ?? (isPausedByAnnotation(object) ? PAUSED_ANNOTATION : undefined)),
    terminating: text('metadata', 'deletionTimestamp') !== undefined,
    generated: isCopy || isEphemeral || DEFAULTS.includes(`${kindId(type)} ${name}`),
    reclaimedWith: isReclaimed ? text('spec', 'claimRef', 'uid') : undefined,
  };
}

/** An ephemeral claim is named `POD-VOLUME`. A StatefulSet's, which its Pod can own too, is named `VOLUME-POD`. */
function isPodOf(claim: string): (reference: unknown) => boolean {
  return (reference) =>
    isObject(reference) && reference['kind'] === 'Pod' && claim.startsWith(`${textIn(reference, 'name')}-`);
}

/** Each listing is made at most once in a round of pruning. They run one at a time, to spare the API server. */
export class Listings {
  readonly #context: ReconcileContext;
  readonly #expected: (object: ListedObject) => ListedObject;
  readonly #made = new Map<string, Promise<Listing>>();
  #last: Promise<unknown> = Promise.resolve();
  #count = 0;

  /** `expected` lets a diff see an object as the revision will leave it. */
  constructor(context: ReconcileContext, expected: (object: ListedObject) => ListedObject) {
    this.#context = context;
    this.#expected = expected;
  }

  ofNamespace(namespace: string): Promise<Listing> {
    return this.#once(`namespace ${namespace}`, () => this.#listAll(({ namespaced }) => namespaced, namespace));
  }

  /** Lists the whole cluster but for Pods and the other generated kinds, which are most of a large cluster. */
  ofCluster(): Promise<Listing> {
    return this.#once('cluster', () => this.#listAll((resource) => !GENERATED.includes(kindId(typeOf(resource)))));
  }

  /** One kind, in all namespaces. */
  ofKind(type: Typed): Promise<Listing> {
    return this.#once(`kind ${kindId(type)}`, async () => {
      const { resources, failed } = await this.#context.kinds.all();
      const { group } = splitApiVersion(type.apiVersion);
      if (failed.has(group)) return this.#list([], [undiscovered(group)]);
      const served = resources.filter((resource) => kindId(typeOf(resource)) === kindId(type));
      return this.#list(served, served.length === 0 ? [{ name: kindId(type), type }] : []);
    });
  }

  #once(key: string, make: () => Promise<Listing>): Promise<Listing> {
    const known = this.#made.get(key);
    if (known !== undefined) return known;
    const listing = this.#last.then(make, make);
    this.#made.set(key, listing);
    return (this.#last = listing);
  }

  async #listAll(isWanted: (resource: Resource) => boolean, namespace?: string): Promise<Listing> {
    const { resources, failed } = await this.#context.kinds.all();
    if (failed.has('')) throw new StatusError(`discovery failed: ${failed.get('')}`);
    const deletable = resources.filter(({ verbs }) => verbs.includes('list') && verbs.includes('delete'));
    const wanted = deletable.filter((resource) => isWanted(resource) && !EVENTS.includes(resourceId(resource)));
    return this.#list(wanted, [...failed.keys()].map(undiscovered), namespace);
  }

  async #list(resources: readonly Resource[], unlisted: Unlisted[], namespace?: string): Promise<Listing> {
    const listOne = async (resource: Resource): Promise<ListedObject[]> => {
      try {
        return await this.#listResource(resource, namespace);
      } catch (error) {
        if (!(error instanceof ApiServerError) || error.status === 401) throw error;
        const isFinal = [403, 404, 405].includes(error.status);
        // The server's message is left out, since a conversion webhook may quote an object.
        const name = resourceId(resource);
        const refusal = new StatusError(`${name} could not be listed: the API server answered ${error.status}`);
        unlisted.push({ name, type: typeOf(resource), error: isFinal ? undefined : refusal });
        return [];
      }
    };
    const objects = (await pMap(resources, listOne, { concurrency: CONCURRENCY })).flat();
    const dependents = new Map<string, ListedObject[]>();
    for (const object of objects) {
      for (const uid of [...object.owners, object.reclaimedWith ?? []].flat()) {
        const known = dependents.get(uid);
        if (known === undefined) dependents.set(uid, [object]);
        else known.push(object);
      }
    }
    return { byUid: new Map(objects.map((object) => [object.uid, object])), dependents, unlisted };
  }

  async #listResource(resource: Resource, namespace: string | undefined): Promise<ListedObject[]> {
    const path = resourcePath(resource, namespace);
    const headers = resourceId(resource) === 'persistentvolumes' ? undefined : LIST_METADATA;
    const objects: ListedObject[] = [];
    let next: string | undefined;
    do {
      const reply = await sendPatiently(this.#context.client, {
        path,
        headers,
        query: { limit: '500', continue: next },
      });
      if (reply.status !== 200) throw new ApiServerError(reply);
      const page = parseJson(reply.body);
      const items = listIn(page, 'items').filter(isObject);
      objects.push(...items.map((item) => this.#expected(summarize(typeOf(resource), item))));
      if ((this.#count += Math.max(1, items.length)) > MOST_OBJECTS) {
        throw new StatusError(`there are more than ${MOST_OBJECTS} objects to search for what would go with it`);
      }
      next = textIn(page, 'metadata', 'continue') || undefined;
    } while (next !== undefined);
    return objects;
  }
}

function undiscovered(group: string): Unlisted {
  return { name: group, error: new StatusError(`discovery of ${group} failed, so what would go with it is not known`) };
}

function typeOf(resource: Resource): Typed {
  return { apiVersion: apiVersionOf(resource), kind: resource.kind };
}
