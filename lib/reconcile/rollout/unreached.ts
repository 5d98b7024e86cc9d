import { findBundle, findRevision } from '../../bundles/bundles.ts';
import type { IndexEntry } from '../../bundles/contents.ts';
import { listInventory } from '../../inventory/inventory.ts';
import type { Progress } from '../../inventory/placements.ts';
import { desiredHashOf, readRecordsOf } from '../../inventory/records.ts';
import { objectId } from '../../manifests/manifests.ts';
import { ApplyAll } from '../apply-all.ts';
import type { Cancellation } from '../cancellation.ts';
import { atRevision, type WritingContext } from '../context.ts';

/**
 * A rollout can wait for a long time, or halt. Meanwhile each object that it has not reached is kept at the manifest
 * that it was last given, and so is each that it will prune:
 *
 *   revision 5 waits at wave 0, and someone edits a Deployment of wave 1   →  it is put back to revision 4
 */
export async function repairUnreached(
  context: WritingContext,
  cancellation: Cancellation,
  { fallbacks }: Progress,
  reached: readonly IndexEntry[],
): Promise<void> {
  const { services, cluster, bundle } = context;
  const { table } = services;
  const [current, inventory] = await Promise.all([
    findBundle(table, bundle),
    listInventory(table, cluster.name, bundle),
  ]);
  const dealtWith = new Set(reached.map(objectId));
  for (const number of [context.revision, ...fallbacks]) {
    const revision = current && (await findRevision(table, current, number));
    if (revision === undefined || cancellation.reason) return;
    const then: WritingContext = { ...(await atRevision(context, revision)), onlyRepairs: true };
    const entries = then.index.entries.filter((entry) => !dealtWith.has(objectId(entry)));
    const recordOf = await readRecordsOf(table, cluster.name, entries);
    const given = entries.filter((entry) => {
      const record = recordOf(entry);
      return record?.bundle === bundle && record.desiredHash === desiredHashOf(entry, revision.options);
    });
    for (const entry of given) dealtWith.add(objectId(entry));
    await new ApplyAll(then, cancellation, new Set(inventory)).run(given);
  }
}
