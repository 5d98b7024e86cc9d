import { readManifestFor } from '../bundles/cluster-index.ts';
import type { IndexEntry } from '../bundles/contents.ts';
import { isObject, type JsonObject } from '../kube/json.ts';
import type { Resource } from '../kube/resource.ts';
import { identityOf, objectId, type Identity } from '../manifests/manifests.ts';
import { omit, prepare } from '../patch/prepare.ts';
import { isObjectFailure, isWithinReach, type ReconcileContext } from './context.ts';

interface ObjectInCluster {
  id: string;
  /** This has a namespace only if the kind is namespaced in this cluster. */
  identity: Identity;
  entry: IndexEntry;
}
export type ServedObject = ObjectInCluster & { resource: Resource };

/**
 * An object of a revision, with its resource in one cluster or the reason why it has none. `unserved` means that the
 * cluster does not know its kind.
 */
export type LocatedObject =
  ServedObject | (ObjectInCluster & { resource?: undefined; problem: string; unserved?: true });

export async function locate(context: ReconcileContext, entry: IndexEntry): Promise<LocatedObject> {
  const guess = { id: objectId(entry), identity: identityOf(entry), entry };
  let resource;
  try {
    resource = await context.kinds.find(entry);
  } catch (error) {
    if (isObjectFailure(error)) return { ...guess, problem: `discovery of ${entry.apiVersion}: ${error.message}` };
    throw error;
  }
  if (resource === undefined) {
    return { ...guess, problem: `the cluster has no kind ${entry.kind} in ${entry.apiVersion}`, unserved: true };
  }
  if (resource.namespaced && entry.namespace === undefined) {
    return { ...guess, problem: `${entry.kind} has namespaces in this cluster, and had none when it was applied` };
  }
  const identity = { ...guess.identity, namespace: resource.namespaced ? entry.namespace : undefined };
  if (!isWithinReach(context.desired, identity.namespace)) {
    return {
      ...guess,
      problem: `${entry.kind} is cluster-wide, and the token that applied it is limited to namespaces`,
    };
  }
  return { id: objectId(identity), identity, entry, resource };
}

/** The manifest as it is written to this cluster. */
export async function manifestFor(
  context: ReconcileContext,
  { entry, identity }: ObjectInCluster,
): Promise<JsonObject> {
  const manifest = prepare(await readManifestFor(context.services, context.bundle, entry, context.cluster), 'keep');
  const metadata = omit(isObject(manifest['metadata']) ? manifest['metadata'] : {}, (key) => key === 'namespace');
  // A hook with `generateName` has no name in its manifest.
  const { namespace, name } = identity;
  return { ...manifest, metadata: { ...metadata, name, ...(namespace !== undefined && { namespace }) } };
}
