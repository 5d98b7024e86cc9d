// lib/reconcile keeps a bundle's objects in one cluster as its revision says. There are two ways in:
//
//   checkBundle (here)          the whole bundle, in order: after an apply, and on the schedule
//   repairObjects (repair.ts)   the few objects that a watch event is about, at once
//
// Both call reconcileObject (object.ts) for each object. Only a check writes a new revision, waits for health (rollout/),
// prunes (prune/), and writes the placement. This folder imports apply, changes, inventory, bundles, clusters, history,
// work and the layers below those.
import { assignmentOf, type Assignment } from '../bundles/assignment.ts';
import { findBundle, isActiveIn, type Revision } from '../bundles/bundles.ts';
import { pauseOver, readPauses } from '../bundles/pauses.ts';
import { findCluster, type Cluster, type ClusterServices } from '../clusters/clusters.ts';
import { messageOf } from '../common/errors.ts';
import { SECOND } from '../common/time.ts';
import { readBreaker, readPlacement, updatePlacement, type Placement, type Progress } from '../inventory/placements.ts';
import { deleteDoc, type Doc } from '../store/documents.ts';
import { isTransient } from '../store/errors.ts';
import { queueCheckAt, type CheckMessage } from '../work/reconcile.ts';
import { queueRollout } from '../work/rollout.ts';
import { applyAndPrune, type CheckResult } from './apply-and-prune.ts';
import { openContext, type WritingContext } from './context.ts';
import { placementAfter, progressAfter } from './placement-after.ts';
import { isNews, laterProgress, progressAt } from './rollout/progress.ts';

/**
 * Checks every object of a bundle in one cluster, deals with those that it has dropped, and records how that went.
 * Returns whether it ran out of time, and another message goes on with it.
 */
export async function checkBundle(
  services: ClusterServices,
  message: CheckMessage,
  deadline: number,
): Promise<boolean> {
  const { table, now } = services;
  const { cluster: name, bundle } = message;
  const [startedAt, readAt] = [now(), performance.now()];
  const stored = readBreaker(table, name);
  const [cluster, current, pauses, doc] = await Promise.all([
    findCluster(table, name),
    findBundle(table, bundle),
    readPauses(services),
    readPlacement(table, name, bundle),
    stored,
  ]);
  const placement = doc?.value;
  if (cluster === undefined || current === undefined || isRedundant(message, placement, startedAt)) return false;
  const assignment = await assignmentOf(table, current, cluster);
  const { revision, halted, underWay } = assignment;
  if (revision === undefined) return false;
  const active = isActiveIn(revision, cluster);
  if (!active && doc === undefined) return false;
  if (!active && doc?.value.leftAt !== undefined) {
    await forgetIfOld(services, cluster, revision, doc);
    return false;
  }

  // A user's command is stored before it is carried out, so that a pause or an outage does not lose it.
  const askedAt = askedAtOf(message, { ...assignment, revision }, placement);
  const progress = active ? progressAt(revision, placement, startedAt) : undefined;
  const start = { askedAt, ...(active && { revision: revision.number, leftAt: undefined }) };
  if (Object.entries(start).some(([field, value]) => placement?.[field as keyof Placement] !== value)) {
    await updatePlacement(table, name, bundle, (was) => ({
      ...start,
      progress: laterProgress(was.progress, progress),
    }));
  }

  // A rollout takes many checks. Only the first retries and learns anew for the user, since that costs requests.
  const isFresh = askedAt !== undefined && (progress === undefined || (placement?.answered ?? 0) < askedAt);
  let result: CheckResult;
  try {
    const context: WritingContext = {
      ...(await openContext(services, cluster, bundle, revision, { deadline, stored })),
      revision: revision.number,
      paused: pauseOver(pauses, name, bundle) !== undefined,
      halted,
      underWay,
      readAt,
      asked: isFresh,
      askedAt,
      retry: isFresh || message.askedAt !== undefined || message.retry === true,
    };
    const asked = askedAt !== undefined;
    result = await applyAndPrune(context, {
      message,
      current,
      active,
      progress,
      finished: placement?.finished,
      asked,
      deadline,
    });
  } catch (error) {
    if (isTransient(error)) throw error;
    const problem = messageOf(error).slice(0, 1000);
    services.log.warn('cannot work on the cluster', { cluster: name, bundle, reason: problem });
    services.log.metric('UnreachableClusters', 1, 'Count');
    result = { kind: 'failed', problem };
  }

  if (result.kind === 'superseded') return false;
  if (result.kind === 'released' && revision.action === 'delete') {
    const latest = await readPlacement(table, name, bundle);
    // Another worker may have given the cluster a newer revision meanwhile.
    if (latest !== undefined && (latest.value.revision ?? 0) < revision.number) await deleteDoc(table, latest);
    return false;
  }
  const ended = {
    result,
    message,
    revision: revision.number,
    isDeletion: revision.action === 'delete',
    askedAt,
    startedAt,
    checkedAt: now(),
  };
  let after: Progress | undefined;
  await updatePlacement(table, name, bundle, (was) => {
    after = progress && progressAfter(was.progress ?? progress, ended);
    return { ...placementAfter(was, ended), ...(after && { progress: after }) };
  });
  // History can catch up with no change to any object, and so with no event. The pauses grow with the wait.
  if (underWay && result.kind !== 'compared' && after?.holdups.some(({ health }) => health === 'Unknown')) {
    queueCheckAt(services, { cluster: name, bundle }, now() + Math.max(SECOND, Math.round((now() - after.since) / 4)));
  }
  if (underWay && after !== undefined && (message.mustReport || isNews(progress, after))) {
    await queueRollout(services, { bundle, cluster: name }, `checked ${crypto.randomUUID()}`);
  }
  return result.kind === 'interrupted';
}

/** The time of the user's command that this check is to carry out, if there is one. */
function askedAtOf(
  message: CheckMessage,
  { revision, halted }: Assignment & { revision: Revision },
  placement: Placement | undefined,
): number | undefined {
  if (halted) return undefined;
  const asked = (message.keepsHolds ? undefined : message.askedAt) ?? placement?.askedAt;
  // No user asked for a rollback after a failure, and a command for the failed revision does not carry over to it.
  if (revision.undoes !== undefined) return asked !== undefined && asked > revision.createdAt ? asked : undefined;
  // The command's own message goes only to the clusters of the first stage.
  const begins = revision.rollout !== undefined && (placement?.progress?.revision ?? 0) < revision.number;
  return begins ? Math.max(asked ?? 0, revision.createdAt) : asked;
}

/**
 * Checks that are slower than the sync period would pile up. So one that was due before the last one began is skipped:
 *
 *   due 0:00, runs to 2:30     due 1:00, runs to 5:00     due 2:00, skipped     due 3:00, runs
 *
 * A start that lies in the future came from a clock that was ahead, and does not count.
 */
function isRedundant({ dueAt = Infinity }: CheckMessage, placement: Placement | undefined, now: number): boolean {
  const startedAt = placement?.startedAt ?? 0;
  return dueAt < startedAt && startedAt <= now;
}

/**
 * When a bundle stops targeting a cluster, status goes on naming that cluster for as long as it keeps history. After
 * that, or once the bundle is deleted, the placement goes.
 */
async function forgetIfOld(
  { table, now }: ClusterServices,
  { retentionMs }: Cluster,
  { action }: Revision,
  placement: Doc<Placement>,
): Promise<void> {
  if (action === 'delete' || now() - (placement.value.leftAt ?? 0) > retentionMs) await deleteDoc(table, placement);
}
