// Decides which old revisions an apply with `--revision-history-limit` deletes. The new revision lists them as
// `expired`, so the one conditional write that makes it also orders their deletion against every other apply and
// rollback: whoever comes second sees the list, and reuses none of their blobs. revision-sweep.ts frees the space later.
import pMap from 'p-map';
import { covers } from '../../auth/policy.ts';
import { isExpired, needsNoStages, revisionsFrom, type Revision } from '../../bundles/bundles.ts';
import { possibleIds, readRevisionIndex } from '../../bundles/contents.ts';
import { listClusters } from '../../clusters/clusters.ts';
import { describeRanges, withNumbers } from '../../contract/revision-ranges.ts';
import { listInventory } from '../../inventory/inventory.ts';
import { placementsOf, revisionsNamedBy } from '../../inventory/placements.ts';
import { MOST_REVISIONS } from '../../reconcile/prune/safeguards.ts';
import { MissingBlob } from '../../store/blobs.ts';
import type { Services } from '../../store/services.ts';
import type { Caller } from '../caller.ts';
import type { StoredDraft } from './notices.ts';

/** One apply deletes no more than this many revisions. The next one goes on. */
const MAX_EXPIRED_AT_ONCE = 1000;

interface RevisionExpiry {
  numbers: number[];
  warnings: string[];
}

/** What becomes of the earlier revisions if `draft` replaces `current`. It stores nothing. */
export async function planExpiry(
  { services, token }: Caller,
  draft: StoredDraft,
  current: Revision | undefined,
): Promise<RevisionExpiry> {
  const limit = draft.desired.options.revisionHistoryLimit;
  if (limit === undefined || current === undefined) return { numbers: [], warnings: [] };
  const listed: Revision[] = [];
  for await (const revision of revisionsFrom(services.table, current)) {
    if (!isExpired(current, revision.number) && listed.push(revision) === limit + MAX_EXPIRED_AT_ONCE) break;
  }
  // A scoped token deletes only the revisions that it can see.
  const over = listed.slice(limit).flatMap((revision) => (covers(token, revision) ? revision.number : []));
  if (over.length === 0) return { numbers: [], warnings: [] };

  const needed = await neededRevisions(services, draft, current, listed);
  const [numbers, held] = [over.filter((one) => !needed.has(one)), over.filter((one) => needed.has(one))];
  const say = (verb: string, some: number[], rest: string): string[] =>
    some.length === 0
      ? []
      : [`--revision-history-limit ${limit} ${verb} ${describeRanges(withNumbers([], some))}${rest}`];
  return {
    numbers,
    warnings: [
      ...say('deletes', numbers, ', which no rollback can then restore'),
      ...say('keeps', held, ' only while a cluster, a rollback or pruning needs it'),
    ],
  };
}

/**
 * The next revision can name only what `current` does, or `current` itself, which every limit keeps. So a revision that
 * is not needed now is never assigned again, and no automatic rollback goes back to it.
 */
async function neededRevisions(
  services: Services,
  draft: StoredDraft,
  current: Revision,
  listed: readonly Revision[],
): Promise<Set<number>> {
  const { table } = services;
  const { bundle, rollout } = current;
  const clusters = (await listClusters(table)).map(({ name }) => name);
  const placements = await placementsOf(table, bundle, clusters);
  const inventories = await pMap(placements.keys(), (name) => listInventory(table, name, bundle), { concurrency: 8 });
  const recent = listed.filter(({ number }) => number > current.number - MOST_REVISIONS);
  return new Set([
    ...(rollout === undefined || needsNoStages(current)
      ? []
      : [rollout.lastFinished, ...rollout.earlier.map(({ revision }) => revision)]),
    ...[...placements.values()].flatMap(revisionsNamedBy),
    ...(await readByPruning(services, draft, recent, new Set(inventories.flat()))),
  ]);
}

/**
 * Pruning looks for a keep mark in a dropped object's last manifest. A manifest that has one counts even if no cluster
 * has the object, because a cluster that is behind may yet create it.
 */
async function readByPruning(
  services: Services,
  draft: StoredDraft,
  newestFirst: readonly Revision[],
  inClusters: ReadonlySet<string>,
): Promise<number[]> {
  const namedLater = new Set(draft.headers.flatMap(possibleIds));
  const numbers: number[] = [];
  for (const revision of newestFirst) {
    const index = await readRevisionIndex(services, revision).catch((error: unknown) => {
      if (error instanceof MissingBlob) return undefined;
      throw error;
    });
    const isRead = index?.all.some((entry) =>
      possibleIds(entry).some(
        (id) => !namedLater.has(id) && (inClusters.has(id) || entry.keepMark !== undefined || entry.unread),
      ),
    );
    if (isRead ?? true) numbers.push(revision.number);
    for (const id of index?.all.flatMap(possibleIds) ?? []) namedLater.add(id);
  }
  return numbers;
}
