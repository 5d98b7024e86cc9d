import { readManifest, type IndexEntry } from '../bundles/contents.ts';
import { isObject, type JsonObject } from '../kube/json.ts';
import type { Resource } from '../kube/resource.ts';
import { identityOf, objectId, type Identity } from '../manifests/manifests.ts';
import { omit, prepare } from '../patch/prepare.ts';
import { isObjectFailure, isWithinReach, type ReconcileContext } from './context.ts';

interface Place {
  id: string;
  /** With a namespace only if the cluster gives the kind one. */
  identity: Identity;
  entry: IndexEntry;
}
export type Placed = Place & { resource: Resource };

/** An object of a revision, in one cluster. `unserved` means that the cluster lacks its kind. */
export type Located = Placed | (Place & { resource?: undefined; problem: string; unserved?: true });

export async function locate(pass: ReconcileContext, entry: IndexEntry): Promise<Located> {
  const guess = { id: objectId(entry), identity: identityOf(entry), entry };
  let resource;
  try {
    resource = await pass.kinds.find(entry);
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
  if (!isWithinReach(pass.desired, identity.namespace)) {
    return {
      ...guess,
      problem: `${entry.kind} is cluster-wide, and the token that applied it is limited to namespaces`,
    };
  }
  return { id: objectId(identity), identity, entry, resource };
}

/** The manifest as it is written to this cluster. */
export async function manifestFor(pass: ReconcileContext, { entry, identity }: Place): Promise<JsonObject> {
  const manifest = prepare(await readManifest(pass.services, pass.bundle, entry), 'keep');
  const metadata = omit(isObject(manifest['metadata']) ? manifest['metadata'] : {}, (key) => key === 'namespace');
  const { namespace } = identity;
  return { ...manifest, metadata: namespace === undefined ? metadata : { ...metadata, namespace } };
}
