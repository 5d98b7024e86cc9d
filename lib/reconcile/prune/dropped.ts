import { targets } from '../../bundles/bundles.ts';
import { possibleIds } from '../../bundles/contents.ts';
import type { ObjectRecord } from '../../inventory/records.ts';
import { missingConsent } from '../../manifests/guarded.ts';
import { defines, kindId, objectId, type Identity } from '../../manifests/manifests.ts';
import type { OtherOwner } from '../ownership.ts';
import { isWithinReach, type ReconcileContext } from '../context.ts';

/** It goes on running, and a later `--prune` can still delete it. */
export interface Keep {
  kind: 'keep';
  reason: string;
  held?: true;
  /** The mark of its last manifest, for the record to remember. */
  keepMark?: string;
  waitsFor?: Identity;
  /** The resourceVersion that was inspected, if the reason lies in the object alone. */
  version?: string | undefined;
}

/** What becomes of an object that its bundle no longer names. */
export type PruneAction =
  | { kind: 'delete' }
  /** Another bundle names it. */
  | { kind: 'hand-over'; to: string }
  | Keep
  /** It goes on running, and is forgotten. */
  | { kind: 'release' };

type PruneContext = Pick<ReconcileContext, 'cluster' | 'bundle' | 'desired' | 'asked'>;

export function pruneActionOf(pass: PruneContext, record: ObjectRecord, claimants: readonly OtherOwner[]): PruneAction {
  const { options, target, index } = pass.desired;
  const others = claimants.filter(({ bundle }) => bundle !== pass.bundle);
  const heir = others.find((other) => other.index.find(objectId(record)) !== undefined);
  if (heir !== undefined) return { kind: 'hand-over', to: heir.bundle };
  // Pointing a bundle at other clusters deletes nothing, and neither does dropping what was never ours.
  if (!mayBeOurs(record) || !targets(target, pass.cluster)) return { kind: 'release' };
  if (!options.prune && index === undefined) return { kind: 'release' };
  // The user has not dropped a hook that is left out. An earlier release or revision took it for an ordinary object.
  const leftOut = claimants.find(({ bundle }) => bundle === pass.bundle)?.index.leftOut;
  const hook = leftOut?.find((entry) => possibleIds(entry).includes(objectId(record)));
  const reason = hook ? `${hook.leftOut}, and is no longer managed` : reasonToKeep(pass, record);
  if (reason !== undefined) return { kind: 'keep', reason };
  const user = claimants.find((one) => one.index.entries.some((entry) => goesWith(record, entry)));
  if (user !== undefined) return holdFor(`objects of the bundle ${user.bundle}`);
  if (record.verdict.held && !pass.asked) {
    return { kind: 'keep', reason: record.verdict.reason ?? 'repeat the command to delete it', held: true };
  }
  return { kind: 'delete' };
}

/**
 * A deletion that was held back never goes ahead by itself:
 *
 *   `delete app --prune --allow-delete Namespace` is held for `tenant`; `delete tenant`  →  tenant's objects stay
 */
export function holdFor(occupant: string, remedy: string = 'deal with that, then repeat the command'): Keep {
  return { kind: 'keep', reason: `deleting it would have taken ${occupant} with it: ${remedy}`, held: true };
}

export function mayBeOurs({ uid, intent }: ObjectRecord): boolean {
  return uid !== undefined || intent === true;
}

function reasonToKeep({ desired }: PruneContext, record: ObjectRecord): string | undefined {
  const { observe, prune, allowDelete } = desired.options;
  if (observe) return 'the bundle only observes';
  if (!prune) return 'pass --prune to delete it';
  if (!isWithinReach(desired, record.namespace))
    return 'it is beyond the namespaces of the token that made the revision';
  const guarded = missingConsent(record, allowDelete);
  return guarded && `pass --allow-delete ${guarded} to delete it`;
}

export function goesWith(record: ObjectRecord, entry: Identity): boolean {
  return kindId(record) === 'Namespace' ? entry.namespace === record.name : defines(record, entry);
}
