// Decides what becomes of each object that a bundle has dropped. `diff` prints these decisions, and prune.ts acts on them.
import pMap from 'p-map';
import { StatusError } from '../../common/errors.ts';
import { listSome } from '../../common/text.ts';
import type { ObjectDiff } from '../../contract/diff.ts';
import { listAllInventories, listInventory } from '../../inventory/inventory.ts';
import { readRecords, type ObjectRecord } from '../../inventory/records.ts';
import { REFERABLE_KINDS, referencesOf } from '../../kube/references.ts';
import { missingConsent } from '../../manifests/guarded.ts';
import { describeObject, identityOf, kindId, objectId, type Identity } from '../../manifests/manifests.ts';
import { isObjectFailure, isWithinReach, type ReconcileContext } from '../context.ts';
import { CONCURRENCY, inWaves, mayRunPods } from '../order.ts';
import { readOtherOwners, type OtherOwner } from '../ownership.ts';
import { cascadeOf, type Cascade } from './cascade.ts';
import { goesWith, holdFor, mayBeOurs, pruneActionOf, type KeepAction, type PruneAction } from './dropped.ts';
import { Listings, summarize, type ListedObject } from './listings.ts';
import { lookUp, type LiveObject } from './lookup.ts';
import { inspect } from './safeguards.ts';
import { firstUnwritten, isLastWritten } from './unwritten.ts';

export type DeleteAction = { kind: 'delete'; cascade: Cascade } & LiveObject;
export type PruneDecision = Exclude<PruneAction, { kind: 'delete' }> | DeleteAction;

/** How many objects of a cascade a diff names in its text, and in its JSON. */
const NAMED_IN_TEXT = 20;
const NAMED_IN_JSON = 1000;

/**
 * The decisions of one round of pruning. This only reads, and no decision depends on the order in which they are made.
 */
export class PrunePlan {
  /** The ids of objects that could not be deleted in this round, and so must not go by cascade either. */
  readonly failed = new Set<string>();
  readonly #context: ReconcileContext;
  readonly #owners: readonly OtherOwner[];
  readonly #dropped: ReadonlySet<string>;
  readonly #records: readonly ObjectRecord[];
  readonly #listings: Listings;
  /** For each namespace, the objects that a dropped workload which stays still refers to, each with that workload. */
  readonly #used = new Map<string | undefined, Promise<Map<string, Identity>>>();
  #inventory: Promise<string[]> | undefined;

  constructor(
    context: ReconcileContext,
    dropped: readonly ObjectRecord[],
    owners: readonly OtherOwner[],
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
    const cascade = await cascadeOf(this.#context, this.#listings, root, this.#dropped);
    const hold = this.#holdForLive(cascade) ?? (await this.#holdForDropped(record, cascade));
    return hold ?? this.#holdForConsent(root, cascade) ?? { ...found, cascade };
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
  async #holdForDropped(record: ObjectRecord, { objects }: Cascade): Promise<KeepAction | undefined> {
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
    return holdFor(what, `pass ${[...kinds].map((kind) => `--allow-delete ${kind}`).join(' ')} to delete it`);
  }
}

function describeSome(objects: readonly Identity[]): string {
  return listSome(objects.map(describeObject), NAMED_IN_TEXT);
}

export interface DiffContext {
  /** What the diff found for the objects that the revision names. */
  differences: readonly ObjectDiff[];
  deadline: number;
}

/** What would become of the objects that the revision no longer names. It writes nothing. */
export async function droppedObjects(
  context: ReconcileContext,
  failing: boolean,
  { differences, deadline }: DiffContext = { differences: [], deadline: Infinity },
): Promise<ObjectDiff[]> {
  const { services, cluster, bundle, index } = context;
  const ids = (await listInventory(services.table, cluster.name, bundle)).filter((id) => index.find(id) === undefined);
  if (ids.length === 0) return [];
  const [records, stored] = await Promise.all([
    readRecords(services.table, cluster.name, ids),
    readOtherOwners(context),
  ]);
  const owners = [...stored.filter((other) => other.bundle !== bundle), { bundle, index }];
  const owned = ids
    .flatMap((id) => records.get(id)?.value ?? [])
    .filter((record) => record.bundle === bundle && isWithinReach(context.desired, record.namespace));
  const plan = new PrunePlan(context, owned, owners, afterPatches(differences));

  // A deletion that has to wait goes ahead later with no further command, so the diff must show it.
  const skipped = differences.flatMap(
    ({ action, object }) => (action === 'skip' && index.find(objectId(object))) || [],
  );
  const unwritten = await firstUnwritten(context, skipped, isLastWritten);
  const wait = failing
    ? 'once no object of the bundle fails'
    : unwritten && `once ${describeObject(unwritten)} has been written`;

  const compare = async (record: ObjectRecord): Promise<ObjectDiff[]> => {
    if (services.now() > deadline)
      throw new StatusError('the bundle is too large to compare in the time that a job has');
    const object = identityOf(record);
    try {
      const decision = await plan.decide(record);
      if (decision.kind === 'keep') return [{ object, action: 'keep', reason: decision.reason }];
      return decision.kind === 'delete' ? [{ object, action: 'delete', ...explain(context, decision, wait) }] : [];
    } catch (error) {
      if (isObjectFailure(error)) return [{ object, action: 'fail', reason: error.message }];
      throw error;
    }
  };
  const inOrder = inWaves(owned, (record) => record).reverse();
  return (await pMap(inOrder.flat(), compare, { concurrency: CONCURRENCY })).flat();
}

/**
 * Pruning comes after the revision's writes. Those can remove an owner or a keep mark, or retain a volume, so a diff
 * judges each object as its patch will leave it.
 */
function afterPatches(differences: readonly ObjectDiff[]): (object: ListedObject) => ListedObject {
  const patched = new Map(
    differences.map(({ object, action, after }) => [objectId(object), action === 'patch' && after]),
  );
  return (object) => {
    const after = patched.get(objectId(object));
    return after ? { ...summarize(object, after), uid: object.uid } : object;
  };
}

function explain(
  context: ReconcileContext,
  { cascade }: DeleteAction,
  wait: string | undefined,
): Pick<ObjectDiff, 'reason' | 'cascade'> {
  const isData = (object: ListedObject): number => Number(missingConsent(object, []) !== undefined);
  const taken = cascade.objects
    .filter(({ generated, namespace }) => !generated && isWithinReach(context.desired, namespace))
    .toSorted((a, b) => isData(b) - isData(a));
  const unlisted = cascade.unlisted.map(({ name }) => name).sort();
  const parts = [
    wait,
    taken.length > 0 && `it takes along ${describeSome(taken)}`,
    unlisted.length > 0 && `it may take along objects that could not be listed: ${listSome(unlisted, 3)}`,
  ];
  return {
    reason: parts.filter(Boolean).join('; ') || undefined,
    cascade: taken.length > 0 ? taken.slice(0, NAMED_IN_JSON).map(identityOf) : undefined,
  };
}
