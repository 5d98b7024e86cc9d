// The parameters `roots` and `bundle` of a list of changes, which both look at the owners of each changed object.
import { seesNamespace } from '../../auth/scope.ts';
import type { LoadedEpoch } from '../../changes/epochs.ts';
import type { Refinement } from '../../changes/page.ts';
import { RootFinder } from '../../changes/roots.ts';
import type { Cluster } from '../../clusters/clusters.ts';
import { membershipOf } from './bundle-members.ts';
import type { ReadCaller } from './input.ts';

export interface OwnerOptions {
  /** Name the root owner of each change that a controller made. */
  roots: boolean;
  /** Only the objects of this bundle, and with `roots` also what they own. */
  bundle?: string;
}

export async function refinementByOwners(
  { services, token }: Pick<ReadCaller, 'services' | 'token'>,
  cluster: Cluster,
  epochs: readonly LoadedEpoch[],
  { roots, bundle, since }: OwnerOptions & { since: number },
): Promise<Refinement> {
  const finder = roots ? new RootFinder(services.table, epochs, seesNamespace(token, undefined)) : undefined;
  const isMember = bundle === undefined ? undefined : await membershipOf({ services, token }, bundle, cluster, since);
  return async (change, transition) => {
    const { owners = [], isByController = false } = (await finder?.ancestryOf(change, transition)) ?? {};
    if (isMember !== undefined) {
      const answers = await Promise.all([change, ...owners].map((object) => isMember(object, change)));
      if (!answers.includes(true)) return undefined;
    }
    return isByController ? { ...change, root: owners.at(-1) } : { ...change, ownedBy: owners.at(-1) };
  };
}
