import { LRUCache } from 'lru-cache';
import { covers } from '../../auth/policy.ts';
import { findBundle, findRevision, isExpired } from '../../bundles/bundles.ts';
import type { CommitLookup, RevisionOrigin } from '../../changes/writes.ts';
import type { Token } from '../../contract/tokens.ts';
import type { Table } from '../../store/table.ts';

/** Finds the commits of revisions for one request. A token sees those of the revisions that it may list. */
export function commitsFor(table: Table, token: Token): CommitLookup {
  const known = new LRUCache<string, RevisionOrigin>({ max: 1000 });
  return async (bundle, number) => {
    const id = `${bundle} ${number}`;
    if (!known.has(id)) {
      const current = await findBundle(table, bundle);
      const isDeleted = current !== undefined && isExpired(current, number);
      const revision = current === undefined || isDeleted ? undefined : await findRevision(table, current, number);
      const git = revision && covers(token, revision) ? revision.git : undefined;
      known.set(id, isDeleted ? { revisionDeleted: true } : { git });
    }
    return known.get(id);
  };
}
