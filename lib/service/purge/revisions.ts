// Finds the revisions that a purge concerns. Manifests are what a rollback writes, so a purge never changes one.
import { covers } from '../../auth/policy.ts';
import { isScoped } from '../../auth/scope.ts';
import { isExpired, listBundles, revisionsFrom, type Revision } from '../../bundles/bundles.ts';
import { readManifest, readRevisionIndex } from '../../bundles/contents.ts';
import type { HasTime } from '../../common/deadline.ts';
import type { PurgeReply } from '../../contract/purges.ts';
import { objectId, type Identity } from '../../manifests/manifests.ts';
import { MissingBlob } from '../../store/blobs.ts';
import type { Caller } from '../caller.ts';
import { valuesIn, type PurgeTarget } from './search.ts';

export interface ConcernedRevisions {
  holding: PurgeReply['unreached']['revisions'];
  /** Whether the token has a scope. What lies outside it is not read, or a path could test a guess at a value there. */
  isScoped: boolean;
  /** Those that failed in the cluster, and whose failure may quote the object. */
  failed: Revision[];
  searchedAll: boolean;
}

/** A revision counts whichever clusters it is for, since the same manifest is often applied to several. */
export async function searchRevisions(
  { services, token }: Caller,
  { cluster, object, target }: { cluster: string; object: Identity; target: PurgeTarget },
  hasTime: HasTime,
): Promise<ConcernedRevisions> {
  const found: ConcernedRevisions = { holding: [], isScoped: isScoped(token), failed: [], searchedAll: true };
  const holds = async (revision: Revision): Promise<boolean> => {
    const entry = (await readRevisionIndex(services, revision)).find(objectId(object));
    if (entry === undefined || (entry.namespace ?? object.namespace) !== (object.namespace ?? entry.namespace))
      return false;
    return valuesIn(await readManifest(services, revision.bundle, entry), target) !== undefined;
  };
  for (const current of await listBundles(services.table)) {
    const revisions: number[] = [];
    for await (const revision of revisionsFrom(services.table, current)) {
      if (mayQuote(revision, cluster, object)) found.failed.push(revision);
      found.searchedAll &&= hasTime();
      if (!found.searchedAll || isExpired(current, revision.number) || !covers(token, revision)) continue;
      if (await holds(revision).catch(unlessSwept)) revisions.unshift(revision.number);
    }
    if (revisions.length > 0) found.holding.push({ bundle: current.bundle, revisions });
  }
  return found;
}

function mayQuote({ rollout, namespaces }: Revision, cluster: string, { kind, namespace, name }: Identity): boolean {
  if (rollout?.failure?.cluster !== cluster) return false;
  const isWithin = namespaces === undefined || namespace === undefined || namespaces.includes(namespace);
  // Evidence has an Event's message, and not its name.
  return isWithin && (kind === 'Event' || JSON.stringify(rollout.failure).includes(name));
}

function unlessSwept(error: unknown): false {
  if (error instanceof MissingBlob) return false;
  throw error;
}
