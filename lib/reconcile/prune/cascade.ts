// Works out what Kubernetes would delete along with an object.
import { listIn, textIn } from '../../kube/json.ts';
import { splitApiVersion } from '../../kube/resource.ts';
import { CRD, kindId, type Typed } from '../../manifests/manifests.ts';
import type { ReconcileContext } from '../context.ts';
import type { ListedObject, Listing, Listings, Unlisted } from './listings.ts';
import { lookUp } from './lookup.ts';

export interface Cascade {
  objects: ListedObject[];
  /** Resources that could not be listed, and so may hold more such objects. */
  unlisted: Unlisted[];
  /** Kinds whose objects would surely go too, although none could be listed. */
  unseenKinds: Typed[];
}

const CLAIM = { apiVersion: 'v1', kind: 'PersistentVolumeClaim' };
const VOLUME = { apiVersion: 'v1', kind: 'PersistentVolume' };

/**
 * Follows every way in which one deletion leads to another:
 *
 *   CRD ─▶ its objects ─▶ what they own ─▶ a Namespace ─▶ all in it ─▶ a claim ─▶ its volume, unless that is retained
 *
 * `dropped` holds the uids that may be deleted in the same round.
 */
export async function cascadeOf(
  context: ReconcileContext,
  listings: Listings,
  root: ListedObject,
  dropped: ReadonlySet<string>,
): Promise<Cascade> {
  const going = new Map([[root.uid, root]]);
  const unlisted = new Map<string, Unlisted>();
  const unseenKinds: Typed[] = [];
  /**
   * A broken aggregated API must not stop all pruning. So its errors are fatal only where its objects are `sure` to go.
   */
  const read = (listing: Listing, sure: boolean): Listing => {
    for (const one of listing.unlisted) {
      const isCore = one.type !== undefined && splitApiVersion(one.type.apiVersion).group === '';
      if (one.error !== undefined && (sure || isCore)) throw one.error;
      if (sure && one.type !== undefined) unseenKinds.push(one.type);
      unlisted.set(one.name, one);
    }
    return listing;
  };

  // An object can own only what is in its own namespace, unless it is cluster-wide.
  const near = read(await (root.namespace ? listings.ofNamespace(root.namespace) : listings.ofCluster()), false);
  /** The garbage collector leaves an object for as long as one of its owners exists. */
  const stays = (uid: string): boolean => {
    const owner = near.byUid.get(uid);
    return owner?.owners.length === 0 && !owner.terminating && !going.has(uid) && !dropped.has(uid);
  };

  const contentsOf = async (object: ListedObject): Promise<Iterable<ListedObject>> => {
    switch (kindId(object)) {
      case 'Namespace':
        return read(await listings.ofNamespace(object.name), true).byUid.values();
      case CRD: {
        const definition = (await lookUp(context, object, 'whole'))?.object;
        const kind = textIn(definition, 'spec', 'names', 'kind');
        const apiVersion = `${textIn(definition, 'spec', 'group')}/any`;
        return kind === undefined ? [] : read(await listings.ofKind({ apiVersion, kind }), true).byUid.values();
      }
      case 'PersistentVolumeClaim':
        return read(await listings.ofKind(VOLUME), false).dependents.get(object.uid) ?? [];
      case 'apps/StatefulSet': {
        // Its controller makes it the owner of its claims, but may not have done so yet.
        const prefixes = await prefixesOfDeletedClaims(context, object);
        if (prefixes.length === 0) return [];
        const claims = [...near.byUid.values()].filter((one) => isClaimOf(one, object, prefixes));
        if (claims.length === 0) unseenKinds.push(CLAIM);
        return claims;
      }
      default:
        return [];
    }
  };

  // A Map's iterator also visits the entries that are added on the way.
  for (const object of going.values()) {
    const owned = (near.dependents.get(object.uid) ?? []).filter(({ owners }) => !owners.some(stays));
    for (const next of [...(await contentsOf(object)), ...owned]) if (!going.has(next.uid)) going.set(next.uid, next);
  }
  going.delete(root.uid);
  const objects = [...going.values()].filter(({ terminating }) => !terminating);
  return { objects, unlisted: [...unlisted.values()], unseenKinds };
}

async function prefixesOfDeletedClaims(context: ReconcileContext, set: ListedObject): Promise<string[]> {
  const live = (await lookUp(context, set, 'whole'))?.object;
  if (textIn(live, 'spec', 'persistentVolumeClaimRetentionPolicy', 'whenDeleted') !== 'Delete') return [];
  return listIn(live, 'spec', 'volumeClaimTemplates').map((one) => `${textIn(one, 'metadata', 'name')}-${set.name}-`);
}

function isClaimOf(object: ListedObject, set: ListedObject, prefixes: readonly string[]): boolean {
  const isNumbered = (prefix: string): boolean =>
    object.name.startsWith(prefix) && /^\d+$/.test(object.name.slice(prefix.length));
  return kindId(object) === CLAIM.kind && object.namespace === set.namespace && prefixes.some(isNumbered);
}
