// Says which objects belong to a bundle, for `changes --bundle`.
import { covers } from '../../auth/policy.ts';
import { seesNamespace } from '../../auth/scope.ts';
import { readRevisionIndex } from '../../bundles/contents.ts';
import {
  isExpired,
  requireBundle,
  revisionsFrom,
  targets,
  unknownBundle,
  type Revision,
} from '../../bundles/bundles.ts';
import type { Cluster } from '../../clusters/clusters.ts';
import { StatusError } from '../../common/errors.ts';
import type { ObjectChange } from '../../contract/changes.ts';
import { listInventory } from '../../inventory/inventory.ts';
import { splitObjectKey } from '../../kube/resource.ts';
import { objectId, type Identity } from '../../manifests/manifests.ts';
import type { Services } from '../../store/services.ts';
import type { Caller } from '../caller.ts';

const MAX_REVISIONS = 5000;

/** Whether `object`, which is the changed object or an owner of it, was the bundle's at the time of the change. */
export type MembershipTest = (object: Identity, change: ObjectChange) => Promise<boolean>;

/**
 * An object belongs to the bundle if the bundle has it now, or if the revision of that time named it. A deletion also
 * counts if the revision before that one did, so that a prune is shown.
 */
export async function membershipOf(
  { services, token }: Pick<Caller, 'services' | 'token'>,
  bundle: string,
  cluster: Cluster,
  since: number,
): Promise<MembershipTest> {
  const { table } = services;
  const revisions = await revisionsSince(services, bundle, since);
  const inventory = new Set(await listInventory(table, cluster.name, bundle));
  const isVisible = (id: string): boolean =>
    seesNamespace(token, splitObjectKey(id.slice(id.indexOf('#') + 1)).namespace);
  if (!revisions.some((revision) => covers(token, revision)) && ![...inventory].some(isVisible))
    throw unknownBundle(bundle);
  return async (object, { time, action, write, drift }) => {
    const id = objectId(object);
    if (inventory.has(id) || (write ?? drift)?.bundle === bundle) return true;
    const at = revisions.findIndex(({ createdAt }) => createdAt <= time);
    for (const revision of at < 0 ? [] : revisions.slice(at, at + (action === 'deleted' ? 2 : 1))) {
      if (targets(revision.target, cluster) && (await readRevisionIndex(services, revision)).find(id)) return true;
    }
    return false;
  };
}

/** Newest first, down to the one before that which was current at `since`. */
async function revisionsSince({ table }: Services, bundle: string, since: number): Promise<Revision[]> {
  const revisions: Revision[] = [];
  const current = await requireBundle(table, bundle);
  for await (const revision of revisionsFrom(table, current)) {
    if (!isExpired(current, revision.number)) revisions.push(revision);
    if ((revisions.at(-2)?.createdAt ?? Infinity) <= since) break;
    if (revisions.length > MAX_REVISIONS)
      throw new StatusError(`the bundle "${bundle}" has had over ${MAX_REVISIONS} revisions since then: start later`);
  }
  return revisions;
}
