// Decides what becomes of each object that a bundle has dropped. preview.ts shows these decisions, and prune.ts acts on
// them.
import pMap from 'p-map';
import { listSome } from '../../common/text.ts';
import { listAllInventories } from '../../inventory/inventory.ts';
import { readRecords, type ObjectRecord } from '../../inventory/records.ts';
import { REFERABLE_KINDS, referencesOf } from '../../kube/references.ts';
import { missingConsent } from '../../manifests/guarded.ts';
import { describeObject, kindId, objectId, type Header, type Identity } from '../../manifests/manifests.ts';
import type { ActiveBundle } from '../bundle-owners.ts';
import type { ReconcileContext } from '../context.ts';
import { CONCURRENCY, mayRunPods } from '../order.ts';
import { cascadeOf, type Cascade } from './cascade.ts';
import {
  adviceToDelete,
  goesWith,
  holdFor,
  mayBeOurs,
  pruneActionOf,
  type KeepAction,
  type PruneAction,
} from './dropped.ts';
import { Listings, summarize, type ListedObject } from './listings.ts';
import { lookUp, type LiveObject } from './lookup.ts';
import { inspect } from './safeguards.ts';

export type DeleteAction = { kind: 'delete'; cascade: Cascade } & LiveObject;
export type PruneDecision = Exclude<PruneAction, { kind: 'delete' }> | DeleteAction;

/** A message names at most this many objects of a cascade. */
const NAMED_IN_TEXT = 20;

/**
 * The decisions of one round of pruning. This only reads, and no decision depends on the order in which they are made.
 */
export class PrunePlan {
  /** The ids of objects that could not be deleted in this round, and so must not go by cascade either. */
  readonly failed = new Set<string>();
  readonly #context: ReconcileContext;
  readonly #owners: readonly ActiveBundle[];
  readonly #dropped: ReadonlySet<string>;
  readonly #records: readonly ObjectRecord[];
  readonly #listings: Listings;
  /** For each namespace, the objects that a dropped workload which stays still refers to, each with that workload. */
  readonly #used = new Map<string | undefined, Promise<Map<string, Identity>>>();
  #inventory: Promise<string[]> | undefined;

  constructor(
    context: ReconcileContext,
    dropped: readonly ObjectRecord[],
    owners: readonly ActiveBundle[],
    expected: (object: ListedObject) => ListedObject = (object) => object,
  ) {
    this.#context = context;
    this.#owners = owners;
    this.#dropped = new Set(dropped.flatMap(({ uid }) => uid ?? []));
    this.#records = dropped;
    this.#listings = new Listings(context, expected);
  }

  async decide(record: ObjectRecord): Promise<PruneDecision> {
    const found = await this.#decideAlone(record);
    if (found.kind !== 'delete') return found;
    const root = summarize(record, found.object);
    if (root.terminating) return { ...found, cascade: { objects: [], unlisted: [], unseenKinds: [] } };
    const user = REFERABLE_KINDS.includes(kindId(record)) ? await this.#userOf(record) : undefined;
    if (user !== undefined) return { kind: 'keep', reason: `${describeObject(user)} is left running, and uses it` };
    const cascade = await this.decideCascade(record, root);
    return 'reason' in cascade ? cascade : { ...found, cascade };
  }

  /** What would go with an object, or why that holds its deletion back. `--recreate` asks this too. */
  async decideCascade(header: Header, root: ListedObject): Promise<Cascade | KeepAction> {
    const cascade = await cascadeOf(this.#context, this.#listings, root, this.#dropped);
    const hold = this.#holdForLive(cascade) ?? (await this.#holdForDropped(header, cascade));
    return hold ?? this.#holdForConsent(root, cascade) ?? cascade;
  }

  async #decideAlone(
    record: ObjectRecord,
  ): Promise<Exclude<PruneDecision, DeleteAction> | Omit<DeleteAction, 'cascade'>> {
    const action = pruneActionOf(this.#context, record, this.#owners);
    return action.kind === 'delete' ? inspect(this.#context, record, this.#owners) : action;
  }

  /** A dropped Deployment that is paused, marked or could not be deleted still needs its ConfigMap. */
  async #userOf({ kind, namespace, name }: ObjectRecord): Promise<Identity | undefined> {
    const used = this.#used.get(namespace) ?? this.#findUsed(namespace);
    this.#used.set(namespace, used);
    return (await used).get(`${kind} ${name}`);
  }

  async #findUsed(namespace: string | undefined): Promise<Map<string, Identity>> {
    const users = this.#records.filter((other) => other.namespace === namespace && mayRunPods(other));
    const referencesIn = async (user: ObjectRecord): Promise<[string, Identity][]> => {
      const stays = this.failed.has(objectId(user)) || (await this.decide(user)).kind === 'keep';
      const live = stays ? await lookUp(this.#context, user, 'whole') : undefined;
      return referencesOf(live?.object['spec']).map((reference) => [reference, user]);
    };
    return new Map((await pMap(users, referencesIn, { concurrency: CONCURRENCY })).flat());
  }

  /** Holds the deletion back if its cascade has an object that is marked to be kept, or that a revision names. */
  #holdForLive({ objects }: Cascade): KeepAction | undefined {
    for (const object of objects) {
      const user = this.#owners.find(({ index }) => index.find(objectId(object)));
      if (user !== undefined) return this.#holdForManaged(object, user.bundle);
      if (object.mark !== undefined) return holdFor(`${describeObject(object)} (${object.mark})`);
    }
    return undefined;
  }

  /** Holds the deletion back if its cascade has an object that some bundle has dropped and left running. */
  async #holdForDropped(record: Header, { objects }: Cascade): Promise<KeepAction | undefined> {
    const { services, cluster, bundle } = this.#context;
    const inCascade = new Set(objects.map(objectId));
    // Records also show what lies in a Namespace or belongs to a CRD, even where the cluster could not be listed.
    const idPart = kindId(record) === 'Namespace' ? `#${record.name}/` : record.defines && `${record.defines.group}/`;
    if (inCascade.size === 0 && idPart === undefined) return undefined;
    const inventory = await (this.#inventory ??= listAllInventories(services.table, cluster.name));
    const ids = inventory.filter((id) => inCascade.has(id) || (idPart !== undefined && id.includes(idPart)));
    const records = await readRecords(services.table, cluster.name, ids);
    for (const id of ids) {
      const other = records.get(id)?.value;
      if (other === undefined || !mayBeOurs(other) || !(inCascade.has(id) || goesWith(record, other))) continue;
      const stays = other.bundle !== bundle || this.failed.has(id) || (await this.#decideAlone(other)).kind === 'keep';
      if (stays) return this.#holdForManaged(other, other.bundle);
    }
    return undefined;
  }

  #holdForManaged(object: Identity, bundle: string): KeepAction {
    return holdFor(bundle === this.#context.bundle ? describeObject(object) : `objects of the bundle ${bundle}`);
  }

  #holdForConsent(root: ListedObject, { objects, unseenKinds }: Cascade): KeepAction | undefined {
    const { allowDelete } = this.#context.desired.options;
    // `--allow-delete` for a PersistentVolumeClaim also covers the volume that is reclaimed with it.
    const going = new Set<string | undefined>([root, ...objects].map(({ uid }) => uid));
    const asking = objects.filter(({ generated, reclaimedWith }) => !generated && !going.has(reclaimedWith));
    const kinds = new Set([...asking, ...unseenKinds].flatMap((one) => missingConsent(one, allowDelete) ?? []));
    if (kinds.size === 0) return undefined;
    const named = asking.filter((object) => missingConsent(object, allowDelete));
    const what = named.length > 0 ? describeSome(named) : `any ${[...kinds].join(' or ')} that it has`;
    const flags = [...kinds].map((kind) => `--allow-delete ${kind}`).join(' ');
    return holdFor(what, adviceToDelete(this.#context.desired, flags));
  }
}

export function describeSome(objects: readonly Identity[]): string {
  return listSome(objects.map(describeObject), NAMED_IN_TEXT);
}
