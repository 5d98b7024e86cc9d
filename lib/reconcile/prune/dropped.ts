// What the revisions alone say about a dropped object. Nothing here asks the cluster.
import { targets, type Desired } from '../../bundles/bundles.ts';
import { possibleIds } from '../../bundles/contents.ts';
import type { ObjectRecord } from '../../inventory/records.ts';
import { missingConsent } from '../../manifests/guarded.ts';
import { defines, kindId, objectId, type Header, type Identity } from '../../manifests/manifests.ts';
import { isWithinReach, type ReconcileContext } from '../context.ts';
import type { ActiveBundle } from '../bundle-owners.ts';

/** The object goes on running and stays in the inventory, so a later `--prune` can still delete it. */
export interface KeepAction {
  kind: 'keep';
  reason: string;
  held?: true;
  /** The keep mark in its last manifest, to be copied into its record. */
  keepMark?: string;
  waitsFor?: Identity;
  /**
   * The resourceVersion that was inspected. It is set if the reason lies in the object alone, and so holds until that
   * changes.
   */
  version?: string | undefined;
}

/** What becomes of an object that its bundle no longer names. */
export type PruneAction =
  | { kind: 'delete' }
  /** Another bundle names it. */
  | { kind: 'transfer'; to: string }
  | KeepAction
  /** The object goes on running, and Tidemark forgets it. */
  | { kind: 'release' };

type PruneContext = Pick<ReconcileContext, 'cluster' | 'bundle' | 'desired' | 'asked'>;

export function pruneActionOf(
  context: PruneContext,
  record: ObjectRecord,
  owners: readonly ActiveBundle[],
): PruneAction {
  const { options, target, index } = context.desired;
  const others = owners.filter(({ bundle }) => bundle !== context.bundle);
  const nextOwner = others.find((other) => other.index.find(objectId(record)) !== undefined);
  if (nextOwner !== undefined) return { kind: 'transfer', to: nextOwner.bundle };
  // An object that Tidemark never wrote is not deleted. Nor is anything deleted when a bundle is pointed at other
  // clusters.
  if (!mayBeOurs(record) || !targets(target, context.cluster)) return { kind: 'release' };
  // A revision with no index is the deletion of the bundle.
  if (!options.prune && index === undefined) return { kind: 'release' };
  // A hook that is now left out was not dropped by the user. An earlier release or revision applied it as an ordinary
  // object.
  const leftOut = owners.find(({ bundle }) => bundle === context.bundle)?.index.leftOut;
  const hook = leftOut?.find((entry) => possibleIds(entry).includes(objectId(record)));
  const reason = hook ? `${hook.leftOut}, and is no longer managed` : reasonToKeep(context, record);
  if (reason !== undefined) return { kind: 'keep', reason };
  const user = owners.find((one) => one.index.entries.some((entry) => goesWith(record, entry)));
  if (user !== undefined) return holdFor(`objects of the bundle ${user.bundle}`);
  if (record.status.held && !context.asked) {
    return { kind: 'keep', reason: record.status.reason ?? 'repeat the command to delete it', held: true };
  }
  return { kind: 'delete' };
}

/**
 * A deletion that was held back never goes ahead by itself. Suppose that a Namespace is held because the bundle
 * `tenant` has objects in it. When `tenant` is deleted, the Namespace still stays until a user repeats the command.
 */
export function holdFor(occupant: string, remedy: string = 'deal with that, then repeat the command'): KeepAction {
  return { kind: 'keep', reason: `deleting it would have taken ${occupant} with it: ${remedy}`, held: true };
}

/** `rollback` and `status` print this too, and have no such flags. So it names the command that does. */
export function adviceToDelete({ index }: Desired, flags: string): string {
  return index === undefined ? `pass ${flags} to delete it` : `apply with ${flags} to delete it`;
}

export function mayBeOurs({ uid, intent }: ObjectRecord): boolean {
  return uid !== undefined || intent === true;
}

function reasonToKeep({ desired, asked }: PruneContext, record: ObjectRecord): string | undefined {
  const { observe, prune, allowDelete } = desired.options;
  if (observe) return 'the bundle only observes';
  if (!prune) return adviceToDelete(desired, '--prune');
  if (!asked && (record.createdBy ?? 0) <= (desired.prunesCreatedAfter ?? -1))
    return 'a rollback after a failure deletes only what the failed revisions created: apply again to delete it';
  if (!isWithinReach(desired, record.namespace))
    return 'it is beyond the namespaces of the token that made the revision';
  const guarded = missingConsent(record, allowDelete);
  return guarded && adviceToDelete(desired, `--allow-delete ${guarded}`);
}

/** Whether `entry` is in the Namespace, or is of the CRD, that `record` is about. */
export function goesWith(record: Header, entry: Identity): boolean {
  return kindId(record) === 'Namespace' ? entry.namespace === record.name : defines(record, entry);
}
