// The work of one check. check.ts reads what it needs beforehand, and stores its result in the placement.
import type { Revision } from '../bundles/bundles.ts';
import { valuesDigestOf } from '../bundles/cluster-index.ts';
import { readRevisionIndex } from '../bundles/contents.ts';
import { listInventory } from '../inventory/inventory.ts';
import type { Placement, Progress } from '../inventory/placements.ts';
import { queueBundles, type CheckMessage } from '../work/reconcile.ts';
import { ApplyAll } from './apply-all.ts';
import { Cancellation } from './cancellation.ts';
import type { WritingContext } from './context.ts';
import { pruneDropped } from './prune/prune.ts';
import { takeSteps } from './rollout/take-steps.ts';

/** A placement names at most this many pruned objects. */
const NAMED = 20;

export type CheckResult =
  | ({ progress?: Progress | undefined } & (
      | { kind: 'finished'; pruned: Placement['pruned'] }
      /** The rollout waits at a step, or has halted. */
      | { kind: 'waiting' }
      /** The bundle is paused, so objects were only compared. */
      | { kind: 'compared' }
      /** The bundle wants nothing in the cluster, and has no record there any more. */
      | { kind: 'released' }
      /** Time ran out, and another message goes on from there. */
      | { kind: 'interrupted' }
    ))
  /** A newer revision, a failed rollout or a pause cut in. */
  | { kind: 'superseded' }
  | { kind: 'failed'; problem: string };

interface CheckInput {
  message: CheckMessage;
  /** The bundle's newest revision. The context has an earlier one while the cluster waits for its stage. */
  current: Revision;
  /** The revision wants objects in this cluster. */
  active: boolean;
  progress: Progress | undefined;
  /** See `Placement.finished`. */
  finished: number | undefined;
  /** A user's command has not been carried out in full, so deletions that were held back may go ahead. */
  asked: boolean;
  deadline: number;
}

export async function applyAndPrune(context: WritingContext, input: CheckInput): Promise<CheckResult> {
  const { services, cluster, bundle, index, revision, paused } = context;
  const { message, current, active, asked, deadline } = input;
  const { askedAt, keepsHolds, retry, mustReport, resume } = message;
  const inventory = await listInventory(services.table, cluster.name, bundle);
  const cancellation = new Cancellation(context, deadline);
  // A check that ran out of time continues where it stopped. It starts again if the revision or a value has changed,
  // or if a pause has begun or ended: objects that were only compared during a pause must still be written in order.
  const values = valuesDigestOf(index, cluster);
  const goesOn = resume?.revision === revision && resume.values === values && (resume.paused ?? false) === paused;
  const applyAll = new ApplyAll(context, cancellation, new Set(inventory), goesOn ? resume.position : 0);
  const progress = input.progress && (await takeSteps(context, applyAll, cancellation, input.progress));
  if (active && progress === undefined) await applyAll.run(index.entries);

  // Old objects go only while all the new ones are healthy, though each may have passed its own gate earlier.
  const isInDoubt = input.finished !== revision && (context.halted || (progress?.holdups.length ?? 0) > 0);
  const waits = progress !== undefined && (progress.done !== true || isInDoubt);
  // A cluster that waits for its stage keeps every object that the coming revision names.
  const awaited = current.number === revision ? undefined : await readRevisionIndex(services, current);
  const dropped = inventory
    .filter((id) => !active || index.find(id) === undefined || applyAll.misplaced.has(id))
    .filter((id) => awaited?.find(id) === undefined);
  const toPrune = cancellation.reason || paused || waits ? [] : dropped;
  const { remaining, deleted } = await pruneDropped({ ...context, asked }, toPrune, cancellation);

  const next = { cluster: cluster.name, bundle };
  if (cancellation.reason === 'deadline') {
    const from = { revision, position: applyAll.position, paused, values };
    const rest = { ...next, askedAt, keepsHolds, retry, mustReport, resume: from };
    await queueBundles(services, [rest], `resume ${crypto.randomUUID()}`);
  }
  // `ingest` queues no repair for an object that has no record. A change just before an object's first record would go
  // unnoticed, so one more check follows.
  if (applyAll.madeFirstRecord && !cancellation.reason)
    await queueBundles(services, [next], `adopted ${crypto.randomUUID()}`);

  if (cancellation.reason === 'superseded') return { kind: 'superseded' };
  if (cancellation.reason === 'deadline') return { kind: 'interrupted', progress };
  if (paused) return { kind: 'compared', progress };
  if (waits) return { kind: 'waiting', progress };
  if (!active && remaining === 0) return { kind: 'released' };
  const pruned = deleted.length > 0 ? { count: deleted.length, first: deleted.slice(0, NAMED) } : undefined;
  return { kind: 'finished', pruned, progress };
}
