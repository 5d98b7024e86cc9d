// Follows the owner references of a changed object up to its root, through history as it was at the change.
import { LRUCache } from 'lru-cache';
import type { ObjectChange, RootOwner } from '../contract/changes.ts';
import type { Stream } from '../history/model/streams.ts';
import { openView } from '../history/read/view.ts';
import { textIn, type JsonObject } from '../kube/json.ts';
import { objectKey, splitApiVersion } from '../kube/resource.ts';
import { isBefore, type Version } from '../kube/version.ts';
import type { Table } from '../store/table.ts';
import { objectOf } from '../wire/entries.ts';
import { isByController, ownerOf, type OwnerReference } from './by-controller.ts';
import { objectIn } from './describe.ts';
import type { LoadedEpoch } from './epochs.ts';
import { lastStateOf } from './object-history.ts';
import type { Transition } from './steps.ts';

/** Owner references can form a circle. */
const MAX_DEPTH = 8;

export interface Ancestry {
  /** The object's owner, that one's owner, and so on. The last is the root. */
  owners: RootOwner[];
  isByController: boolean;
}

/** An owner, with the place in history where it is found. `stream` is absent if it is not recorded, or not to be read. */
interface LocatedOwner {
  owner: RootOwner;
  uid: string | undefined;
  stream: Stream | undefined;
  key: string;
}

/** An instance caches what it reads, so it must serve only one request. */
export class RootFinder {
  readonly #table: Table;
  readonly #epochs: readonly LoadedEpoch[];
  readonly #seesClusterScoped: boolean;
  readonly #ownerOfOwner = new LRUCache<string, { next: OwnerReference | undefined }>({ max: 5000 });

  constructor(table: Table, epochs: readonly LoadedEpoch[], seesClusterScoped: boolean) {
    this.#table = table;
    this.#epochs = epochs;
    this.#seesClusterScoped = seesClusterScoped;
  }

  async ancestryOf(change: ObjectChange, { before, after }: Transition): Promise<Ancestry> {
    const object = objectIn(after ?? before);
    const reference = object && ownerOf(object);
    if (object === undefined || reference === undefined) return { owners: [], isByController: false };
    const first = this.#locate(reference, change.namespace, change.epoch);
    const owners = [first.owner];
    for (let at = first, next; owners.length < MAX_DEPTH && (next = await this.#nextAbove(at, change));) {
      at = this.#locate(next, at.owner.namespace, change.epoch);
      owners.push(at.owner);
    }
    return { owners, isByController: await isByController(change, object, () => this.#read(first, change.version)) };
  }

  #locate({ apiVersion, kind, name, uid }: OwnerReference, from: string | undefined, epoch: number): LocatedOwner {
    const { group } = splitApiVersion(apiVersion);
    const found = this.#epochs
      .find((loaded) => loaded.epoch.epoch === epoch)
      ?.streams.find(({ apiResource }) => apiResource.group === group && apiResource.kind === kind);
    const isNamespaced = found?.apiResource.namespaced ?? !(group === '' && ['Namespace', 'Node'].includes(kind));
    const namespace = isNamespaced ? from : undefined;
    const stream = namespace !== undefined || this.#seesClusterScoped ? found : undefined;
    const owner = { resource: found?.id.resource, apiVersion, kind, namespace, name };
    return { owner, uid, stream, key: objectKey(namespace, name) };
  }

  async #nextAbove(located: LocatedOwner, { epoch, version }: ObjectChange): Promise<OwnerReference | undefined> {
    const { stream, key, uid } = located;
    if (stream === undefined) return undefined;
    const id = `${epoch} ${stream.id.resource} ${key} ${uid}`;
    const known = this.#ownerOfOwner.get(id);
    if (known !== undefined) return known.next;
    const then = await this.#read(located, version);
    // The garbage collector deletes a Pod after its ReplicaSet is gone, and the Pod still belongs to the Deployment.
    const object = typeof then === 'object' ? then : await lastStateOf(this.#table, stream, key);
    const next = object && ownerOf(object);
    this.#ownerOfOwner.set(id, { next });
    return next;
  }

  /** The owner as it was at a version. This is undefined if history cannot say. */
  async #read({ stream, key, uid }: LocatedOwner, version: Version): Promise<JsonObject | 'gone' | undefined> {
    if (stream === undefined) return undefined;
    const isBehind = isBefore(stream.watermark, version);
    const opened = await openView(this.#table, stream, isBehind ? stream.watermark : version);
    if (opened.kind !== 'view') return undefined;
    const entry = await opened.view.get(key);
    const object = entry && objectOf(entry, opened.view.apiResource);
    return object === undefined || (uid !== undefined && textIn(object, 'metadata', 'uid') !== uid) ? 'gone' : object;
  }
}
