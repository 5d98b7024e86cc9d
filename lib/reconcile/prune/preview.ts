// What pruning would do, for `diff` and `--max-prune`. It writes nothing.
import pMap from 'p-map';
import { StatusError } from '../../common/errors.ts';
import { listSome } from '../../common/text.ts';
import type { ObjectDiff } from '../../contract/diff.ts';
import { listInventory } from '../../inventory/inventory.ts';
import { readRecords, type ObjectRecord } from '../../inventory/records.ts';
import { missingConsent } from '../../manifests/guarded.ts';
import { describeObject, identityOf, objectId } from '../../manifests/manifests.ts';
import { readActiveBundles } from '../bundle-owners.ts';
import { isObjectFailure, isWithinReach, type ReconcileContext } from '../context.ts';
import { CONCURRENCY } from '../order.ts';
import type { Cascade } from './cascade.ts';
import { summarize, type ListedObject } from './listings.ts';
import { describeSome, PrunePlan } from './plan.ts';
import { firstUnwritten, isLastWritten } from './unwritten.ts';
import { inPruneOrder } from './waves.ts';

const NAMED_IN_JSON = 1000;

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
    readActiveBundles(context),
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
      return decision.kind === 'delete'
        ? [{ object, action: 'delete', ...explainCascade(context, decision.cascade, wait) }]
        : [];
    } catch (error) {
      if (isObjectFailure(error)) return [{ object, action: 'fail', reason: error.message }];
      throw error;
    }
  };
  const inOrder = inPruneOrder(owned, (record) => record);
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

export function explainCascade(
  context: ReconcileContext,
  cascade: Cascade,
  wait?: string,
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
