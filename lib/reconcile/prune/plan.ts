// Decides what becomes of each object that a bundle has dropped. `diff` prints these decisions, and prune.ts acts on them.
import pMap from 'p-map';
import { StatusError } from '../../common/errors.ts';
import { listSome } from '../../common/text.ts';
import type { ObjectDiff } from '../../contract/diff.ts';
import { listAllInventories, listInventory, readRecords, type ObjectRecord } from '../../inventory/records.ts';
import { REFERABLE_KINDS, referencesOf } from '../../kube/references.ts';
import { missingConsent } from '../../manifests/guarded.ts';
import { describeObject, identityOf, kindId, objectId, type Identity } from '../../manifests/manifests.ts';
import { CONCURRENCY, inWaves, mayRunPods } from '../order.ts';
import { readOtherOwners, type OtherOwner } from '../ownership.ts';
import { isObjectFailure, isWithinReach, type ReconcileContext } from '../context.ts';
import { cascadeOf, type Cascade } from './cascade.ts';
import { pruneActionOf, goesWith, holdFor, mayBeOurs, type PruneAction, type Keep } from './dropped.ts';
import { Listings, summarize, type Listed } from './listings.ts';
import { lookUp, type Found } from './lookup.ts';
import { inspect } from './safeguards.ts';
import { firstUnwritten, isLastWritten } from './unwritten.ts';

export type Deletion = { kind: 'delete'; cascade: Cascade } & Found;
export type PruneDecision = Exclude<PruneAction, { kind: 'delete' }> | Deletion;

/** How many objects of a cascade a diff names in its text, and in its JSON. */
const NAMED_IN_TEXT = 20;
const NAMED_IN_JSON = 1000;

/** One round of pruning. It only reads, and no decision depends on the order in which they are made. */
export class PrunePlan {
  /** The ids of objects that could not be deleted in this round, and so must not go by cascade either. */
  readonly failed = new Set<string>();
  readonly #pass: ReconcileContext;
  readonly #claimants: readonly OtherOwner[];
  readonly #dropped: ReadonlySet<string>;
  readonly #records: readonly ObjectRecord[];
  readonly #listings: Listings;
  /** By namespace: what the dropped objects that stay there refer to, each with one that does. */
  readonly #used = new Map<string | undefined, Promise<Map<string, Identity>>>();
  #members: Promise<string[]> | undefined;

  constructor(
    pass: ReconcileContext,
    dropped: readonly ObjectRecord[],
    claimants: readonly OtherOwner[],
    expected: (object: Listed) => Listed = (object) => object,
  ) {
    this.#pass = pass;
    this.#claimants = claimants;
    this.#dropped = new Set(dropped.flatMap(({ uid }) => uid ?? []));
    this.#records = dropped;
    this.#listings = new Listings(pass, expected);
  }

  async decide(record: ObjectRecord): Promise<PruneDecision> {
    const found = await this.#decideAlone(record);
    if (found.kind !== 'delete') return found;
    const root = summarize(record, found.object);
    if (root.terminating) return { ...found, cascade: { objects: [], unlisted: [], unseenKinds: [] } };
    const user = REFERABLE_KINDS.includes(kindId(record)) ? await this.#userOf(record) : undefined;
    if (user !== undefined) return { kind: 'keep', reason: `${describeObject(user)} is left running, and uses it` };
    const cascade = await cascadeOf(this.#pass, this.#listings, root, this.#dropped);
    const hold = this.#holdForLive(cascade) ?? (await this.#holdForLeftovers(record, cascade));
    return hold ?? this.#holdForConsent(root, cascade) ?? { ...found, cascade };
  }

  async #decideAlone(record: ObjectRecord): Promise<Exclude<PruneDecision, Deletion> | Omit<Deletion, 'cascade'>> {
    const fate = pruneActionOf(this.#pass, record, this.#claimants);
    return fate.kind === 'delete' ? inspect(this.#pass, record, this.#claimants) : fate;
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
      const live = stays ? await lookUp(this.#pass, user, 'whole') : undefined;
      return referencesOf(live?.object['spec']).map((reference) => [reference, user]);
    };
    return new Map((await pMap(users, referencesIn, { concurrency: CONCURRENCY })).flat());
  }

  /** For an object of the cascade that is marked, or that a revision names. */
  #holdForLive({ objects }: Cascade): Keep | undefined {
    for (const object of objects) {
      const user = this.#claimants.find(({ index }) => index.find(objectId(object)));
      if (user !== undefined) return this.#holdForMember(object, user.bundle);
      if (object.mark !== undefined) return holdFor(`${describeObject(object)} (${object.mark})`);
    }
    return undefined;
  }

  /** For an object that any bundle has dropped and left running, such as one whose last manifest has a keep mark. */
  async #holdForLeftovers(record: ObjectRecord, { objects }: Cascade): Promise<Keep | undefined> {
    const { services, cluster, bundle } = this.#pass;
    const inCascade = new Set(objects.map(objectId));
    // The records also show what is in a Namespace or of a CRD where the cluster could not be listed.
    const clue = kindId(record) === 'Namespace' ? `#${record.name}/` : record.defines && `${record.defines.group}/`;
    if (inCascade.size === 0 && clue === undefined) return undefined;
    const members = await (this.#members ??= listAllInventories(services.table, cluster.name));
    const ids = members.filter((id) => inCascade.has(id) || (clue !== undefined && id.includes(clue)));
    const records = await readRecords(services.table, cluster.name, ids);
    for (const id of ids) {
      const other = records.get(id)?.value;
      if (other === undefined || !mayBeOurs(other) || !(inCascade.has(id) || goesWith(record, other))) continue;
      const stays = other.bundle !== bundle || this.failed.has(id) || (await this.#decideAlone(other)).kind === 'keep';
      if (stays) return this.#holdForMember(other, other.bundle);
    }
    return undefined;
  }

  #holdForMember(object: Identity, bundle: string): Keep {
    return holdFor(bundle === this.#pass.bundle ? describeObject(object) : `objects of the bundle ${bundle}`);
  }

  #holdForConsent(root: Listed, { objects, unseenKinds }: Cascade): Keep | undefined {
    const { allowDelete } = this.#pass.desired.options;
    // Consent for a claim covers the volume that is reclaimed with it.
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
  pass: ReconcileContext,
  failing: boolean,
  { differences, deadline }: DiffContext = { differences: [], deadline: Infinity },
): Promise<ObjectDiff[]> {
  const { services, cluster, bundle, index } = pass;
  const ids = (await listInventory(services.table, cluster.name, bundle)).filter((id) => index.find(id) === undefined);
  if (ids.length === 0) return [];
  const [records, stored] = await Promise.all([readRecords(services.table, cluster.name, ids), readOtherOwners(pass)]);
  const claimants = [...stored.filter((other) => other.bundle !== bundle), { bundle, index }];
  const owned = ids
    .flatMap((id) => records.get(id)?.value ?? [])
    .filter((record) => record.bundle === bundle && isWithinReach(pass.desired, record.namespace));
  const plan = new PrunePlan(pass, owned, claimants, afterPatches(differences));

  // A deletion that waits goes ahead later with no further command, so it is shown all the same.
  const skipped = differences.flatMap(
    ({ action, object }) => (action === 'skip' && index.find(objectId(object))) || [],
  );
  const unwritten = await firstUnwritten(pass, skipped, isLastWritten);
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
      return decision.kind === 'delete' ? [{ object, action: 'delete', ...explain(pass, decision, wait) }] : [];
    } catch (error) {
      if (isObjectFailure(error)) return [{ object, action: 'fail', reason: error.message }];
      throw error;
    }
  };
  const inOrder = inWaves(owned, (record) => record).reverse();
  return (await pMap(inOrder.flat(), compare, { concurrency: CONCURRENCY })).flat();
}

/** Pruning comes after the revision's writes, and a patch can take away an owner or a mark, or retain a volume. */
function afterPatches(differences: readonly ObjectDiff[]): (object: Listed) => Listed {
  const patched = new Map(
    differences.map(({ object, action, after }) => [objectId(object), action === 'patch' && after]),
  );
  return (object) => {
    const after = patched.get(objectId(object));
    return after ? { ...summarize(object, after), uid: object.uid } : object;
  };
}

function explain(
  pass: ReconcileContext,
  { cascade }: Deletion,
  wait: string | undefined,
): Pick<ObjectDiff, 'reason' | 'cascade'> {
  const isData = (object: Listed): number => Number(missingConsent(object, []) !== undefined);
  const taken = cascade.objects
    .filter(({ generated, namespace }) => !generated && isWithinReach(pass.desired, namespace))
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
