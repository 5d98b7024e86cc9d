import { targets } from '../../desired/bundles.ts';
import { possibleIds } from '../../desired/contents.ts';
import { GUARDED_KINDS } from '../../desired/guarded.ts';
import { CRD, defines, kindId, objectId, type Identity } from '../../desired/manifests.ts';
import type { ObjectRecord } from '../../desired/records.ts';
import type { Claimant } from './ownership.ts';
import { isWithinReach, type Pass } from './pass.ts';

/** It goes on running, and a later `--prune` can still delete it. */
export interface Keep {
  kind: 'keep';
  reason: string;
  held?: true;
}

/** What becomes of an object that its bundle no longer names. */
export type Fate =
  | { kind: 'delete' }
  /** Another bundle names it. */
  | { kind: 'hand-over'; to: string }
  | Keep
  /** It goes on running, and is forgotten. */
  | { kind: 'release' };

type Context = Pick<Pass, 'cluster' | 'bundle' | 'desired' | 'index' | 'asked'>;

export function fateOf(pass: Context, record: ObjectRecord, claimants: readonly Claimant[]): Fate {
  const { options, target, index } = pass.desired;
  const others = claimants.filter(({ bundle }) => bundle !== pass.bundle);
  const heir = others.find((other) => other.index.find(objectId(record)) !== undefined);
  if (heir !== undefined) return { kind: 'hand-over', to: heir.bundle };
  // Pointing a bundle at other clusters deletes nothing, and neither does dropping what was never ours.
  if (!mayBeOurs(record) || !targets(target, pass.cluster)) return { kind: 'release' };
  if (!options.prune && index === undefined) return { kind: 'release' };
  const reason = reasonToKeep(pass, record);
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
export function holdFor(occupant: string): Keep {
  const reason = `deleting it would have taken ${occupant} with it: deal with that, then repeat the command`;
  return { kind: 'keep', reason, held: true };
}

export function mayBeOurs({ uid, intent }: ObjectRecord): boolean {
  return uid !== undefined || intent === true;
}

function reasonToKeep({ desired, index }: Context, record: ObjectRecord): string | undefined {
  // The user has not dropped it. An earlier release created it, or it was an ordinary object in an earlier revision.
  const hook = index.leftOut.find((entry) => possibleIds(entry).includes(objectId(record)));
  if (hook !== undefined) return `${hook.leftOut}, and is no longer managed`;
  const { observe, prune, allowDelete } = desired.options;
  if (observe) return 'the bundle only observes';
  if (!prune) return 'pass --prune to delete it';
  if (!isWithinReach(desired, record.namespace))
    return 'it is beyond the namespaces of the token that made the revision';
  const guarded = GUARDED_KINDS.find(
    (kind) => kind === kindId(record) || (kind === record.kind && kindId(record) === CRD),
  );
  return guarded === undefined || allowDelete.includes(guarded)
    ? undefined
    : `pass --allow-delete ${guarded} to delete it`;
}

export function goesWith(record: ObjectRecord, entry: Identity): boolean {
  return kindId(record) === 'Namespace' ? entry.namespace === record.name : defines(record, entry);
}
