import {
  commitRevision,
  desiredToRestore,
  findRevision,
  requireRevision,
  type Revision,
  type RevisionWithRollout,
} from '../bundles/bundles.ts';
import { listClusters } from '../clusters/clusters.ts';
import type { Services } from '../store/services.ts';
import type { Table } from '../store/table.ts';
import { queueRevision } from '../work/rollout.ts';
import { rulesOf } from './decide.ts';
import { newRollout } from './stages.ts';

/** The revision that `--rollback-on-failure` goes back to. */
export async function revisionToRestore({ table }: Services, failed: RevisionWithRollout): Promise<number | undefined> {
  if (!rulesOf(failed).rollbackOnFailure) return undefined;
  return (await findRestorable(table, failed, failed.rollout.lastFinished))?.number;
}

/** Going back to a deletion would delete the new objects, and going back to `--observe` would only stop repairing them. */
export async function findRestorable(table: Table, current: Revision, number: number): Promise<Revision | undefined> {
  const finished = await findRevision(table, current, number);
  return finished?.action === 'delete' || finished?.options.observe ? undefined : finished;
}

/** Makes the rollback that a failed rollout calls for. It does nothing if any newer revision exists, so it runs once. */
export async function rollBackAfterFailure(services: Services, failed: RevisionWithRollout): Promise<void> {
  const { table, now } = services;
  const { bundle, number } = failed;
  const restores = failed.rollout.failure?.restores;
  if (restores === undefined) return;
  const [earlier, clusters] = await Promise.all([requireRevision(table, failed, restores), listClusters(table)]);
  const restored = desiredToRestore(earlier, failed.confinedTo);
  // What had to be recreated on the way forward must be recreated on the way back.
  const recreate = [...new Set([...(earlier.options.recreate ?? []), ...(failed.options.recreate ?? [])])];
  const desired = { ...restored, options: { ...restored.options, ...(recreate.length > 0 && { recreate }) } };
  const { revision, changed } = await commitRevision(table, bundle, async (current: Revision | undefined) =>
    current?.number !== number
      ? undefined
      : {
          ...desired,
          rollout: newRollout(desired, current, clusters, now()),
          prunesCreatedAfter: restores,
          action: 'rollback',
          restores,
          undoes: number,
          message: `the rollout of revision ${number} failed`,
          author: failed.author,
          createdAt: now(),
        },
  );
  if (!changed) return;
  services.log.warn('rolled back', { bundle, revision: revision.number, restores, undoes: number });
  await queueRevision(services, { revision, before: failed, clusters }, `revision ${revision.number}`);
}
