// Folds the changes that controllers made under the last change that anyone else made to the owner or to what it owns.
import { MINUTE } from '../../common/time.ts';
import type { ObjectChange } from '../../contract/changes.ts';
import { compareVersions } from '../../kube/version.ts';
import { objectId } from '../../manifests/manifests.ts';
import type { ClusterItem } from './pages.ts';

/** A fold spans no more than this, or a CronJob's runs all night would be put down to the last edit of it. */
const MAX_SPAN = 10 * MINUTE;

type ClusterChange = ObjectChange & { cluster?: string };

export type FoldedItem = ClusterItem & { folded?: ObjectChange[] };

/**
 * If the owner did not change, the first of its controllers' changes stands for the rest. It is known by its `root`.
 *
 *   03:00 Deployment web, ReplicaSet web-1, Pod web-1-a    →  Deployment web, with two folded
 *   04:00 Pod web-1-b, Pod web-1-c                         →  Pod web-1-b, with one folded
 */
export function foldUnderRoots(items: readonly ClusterItem[]): FoldedItem[] {
  const families = new Map<string, ClusterChange[]>();
  for (const item of items) {
    if (item.type !== 'change') continue;
    const id = `${item.cluster} ${item.epoch} ${objectId(item.root ?? item.ownedBy ?? item)}`;
    const family = families.get(id) ?? [];
    family.push(item);
    families.set(id, family);
  }
  const shown = new Map<ClusterItem, ObjectChange[]>();
  for (const family of families.values()) {
    let [folded, startedAt]: [ObjectChange[], number] = [[], -Infinity];
    for (const change of family.sort(inOrderOfCause)) {
      if (change.root !== undefined && change.time - startedAt <= MAX_SPAN) folded.push(change);
      else {
        [folded, startedAt] = [[], change.time];
        shown.set(change, folded);
      }
    }
  }
  return items.flatMap((item): FoldedItem[] => {
    const folded = item.type === 'change' ? shown.get(item) : [];
    return folded === undefined ? [] : [folded.length === 0 ? item : { ...item, folded }];
  });
}

/**
 * Each resource has its own watch, so an effect can be seen before its cause, but its version is always higher. An
 * owner's change that spans many versions, as with `--net`, counts from its first.
 */
function inOrderOfCause(a: ObjectChange, b: ObjectChange): number {
  const versionOf = ({ root, beforeVersion, version }: ObjectChange): string =>
    root === undefined ? (beforeVersion ?? version) : version;
  return compareVersions(versionOf(a), versionOf(b)) || Number(a.root === undefined) - Number(b.root === undefined);
}
