import { LRUCache } from 'lru-cache';
import { covers } from '../../auth/policy.ts';
import { findBundle, findRevision } from '../../bundles/bundles.ts';
import type { CommitLookup } from '../../changes/writes.ts';
import type { GitSource } from '../../contract/git.ts';
import type { Token } from '../../contract/tokens.ts';
import type { Table } from '../../store/table.ts';

/** Finds the commits of revisions for one request. A token sees those of the revisions that it may list. */
export function commitsFor(table: Table, token: Token): CommitLookup {
  const known = new LRUCache<string, { git: GitSource | undefined }>({ max: 1000 });
  return async (bundle, number) => {
    const id = `${bundle} ${number}`;
    if (!known.has(id)) {
      const current = await findBundle(table, bundle);
      const revision = current && (await findRevision(table, current, number));
      known.set(id, { git: revision && covers(token, revision) ? revision.git : undefined });
    }
    return known.get(id)?.git;
  };
}
