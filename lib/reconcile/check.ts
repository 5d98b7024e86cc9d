// lib/reconcile keeps a bundle's objects in one cluster as its revision says. There are two ways in:
//
//   checkBundle (here)          the whole bundle, in order: after an apply, and on the schedule
//   repairObjects (repair.ts)   the few objects that a watch event is about, at once
//
// Both call reconcileObject (object.ts) for each object. Only a check writes a new revision, prunes (prune/), and
// writes the placement. This folder imports apply, inventory, bundles, clusters, history, work and the layers below
// those.
import { findBundle, isActiveIn, type Revision } from '../bundles/bundles.ts';
import { pauseOver, readPauses } from '../bundles/pauses.ts';
import { findCluster, type Cluster, type ClusterServices } from '../clusters/clusters.ts';
import { messageOf } from '../common/errors.ts';
import { listInventory } from '../inventory/inventory.ts';
import { readBreaker, readPlacement, updatePlacement, type Placement } from '../inventory/placements.ts';
import { deleteDoc, type Doc } from '../store/documents.ts';
import { isTransient } from '../store/errors.ts';
import { queueBundles, type CheckMessage } from '../work/reconcile.ts';
import { ApplyAll } from './apply-all.ts';
import { Cancellation } from './cancellation.ts';
import { openContext, type WritingContext } from './context.ts';
import { pruneDropped } from './prune/prune.ts';

/** A placement names at most this many pruned objects. */
const NAMED = 20;

/** Checks every object of a bundle in one cluster, deals with those that it has dropped, and records how that went. */
export async function checkBundle(services: ClusterServices, message: CheckMessage, deadline: number): Promise<void> {
  const { table, now } = services;
  const { cluster: name, bundle } = message;
  const [startedAt, readAt] = [now(), performance.now()];
  const stored = readBreaker(table, name);
  const [cluster, revision, pauses, placement] = await Promise.all([
    findCluster(table, name),
    findBundle(table, bundle),
    readPauses(services),
    readPlacement(table, name, bundle),
    stored,
  ]);
  if (cluster === undefined || revision === undefined || isRedundant(message, placement?.value, startedAt)) return;
  const active = isActiveIn(revision, cluster);
  if (!active && placement === undefined) return;
  if (!active && placement?.value.leftAt !== undefined) return forgetIfOld(services, cluster, revision, placement);
  // A user's command is stored before it is carried out, so that a pause or an outage does not lose it.
  const askedAt = (message.keepsHolds ? undefined : message.askedAt) ?? placement?.value.askedAt;
  const start = { askedAt, ...(active && { revision: revision.number, leftAt: undefined }) };
  if (Object.entries(start).some(([field, value]) => placement?.value[field as keyof Placement] !== value)) {
    await updatePlacement(table, name, bundle, () => start);
  }

  const answer = (current: Placement): number => Math.max(current.answered ?? 0, askedAt ?? 0, message.askedAt ?? 0);
  let result: CheckResult;
  try {
    const context: WritingContext = {
      ...(await openContext(services, cluster, bundle, revision, { deadline, stored })),
      revision: revision.number,
      paused: pauseOver(pauses, name, bundle) !== undefined,
      readAt,
      asked: askedAt !== undefined,
      retry: (askedAt ?? message.askedAt) !== undefined || message.retry === true,
    };
    result = await applyAndPrune(context, revision, message, deadline);
  } catch (error) {
    if (isTransient(error)) throw error;
    const problem = messageOf(error).slice(0, 1000);
    services.log.warn('cannot work on the cluster', { cluster: name, bundle, reason: problem });
    services.log.metric('UnreachableClusters', 1, 'Count');
    result = { kind: 'failed', problem };
  }

  if (result.kind === 'superseded') return;
  if (result.kind === 'released' && revision.action === 'delete') {
    const latest = await readPlacement(table, name, bundle);
    // Another worker may have given the cluster a newer revision meanwhile.
    if (latest !== undefined && (latest.value.revision ?? 0) < revision.number) await deleteDoc(table, latest);
    return;
  }
  const times = { checkedAt: now(), ...(message.resume === undefined && { startedAt }) };
  await updatePlacement(table, name, bundle, (current) => {
    switch (result.kind) {
      case 'failed':
        // A failed check must not make a scheduled one redundant, so `startedAt` is not set.
        return { checkedAt: times.checkedAt, problem: result.problem, answered: answer(current) };
      case 'interrupted':
      case 'compared':
        return { ...times, problem: undefined };
      case 'released':
        return {
          ...times,
          problem: undefined,
          askedAt: undefined,
          leftAt: now(),
          revision: current.revision ?? current.finished,
        };
      case 'finished': {
        const isNews = current.finished !== revision.number || askedAt !== undefined;
        const pruned = isNews ? result.pruned : current.pruned;
        const done = { finished: revision.number, answered: answer(current), askedAt: undefined };
        return { ...times, ...done, problem: undefined, pruned };
      }
    }
  });
}

type CheckResult =
  | { kind: 'finished'; pruned: Placement['pruned'] }
  /** The bundle is paused, so objects were only compared. */
  | { kind: 'compared' }
  /** The bundle wants nothing in the cluster, and has no record there any more. */
  | { kind: 'released' }
  /** Time ran out, and another message goes on from there. */
  | { kind: 'interrupted' }
  /** A newer revision or a pause cut in. */
  | { kind: 'superseded' }
  | { kind: 'failed'; problem: string };

async function applyAndPrune(
  context: WritingContext,
  revision: Revision,
  message: CheckMessage,
  deadline: number,
): Promise<CheckResult> {
  const { services, cluster, bundle, index } = context;
  const { askedAt, keepsHolds, retry, resume } = message;
  const active = isActiveIn(revision, cluster);
  const inventory = await listInventory(services.table, cluster.name, bundle);
  const cancellation = new Cancellation(context, deadline);
  const applyAll = new ApplyAll(context, cancellation, new Set(inventory));
  // A check that ran out of time continues where it stopped. It starts again if the revision has changed, or if a pause
  // has begun or ended: objects that were only compared during a pause must still be written in order.
  const goesOn = resume?.revision === revision.number && (resume.paused ?? false) === context.paused;
  const position = active ? await applyAll.run(goesOn ? resume.position : 0) : 0;
  const dropped = inventory.filter((id) => !active || index.find(id) === undefined || applyAll.misplaced.has(id));
  const toPrune = cancellation.reason || context.paused ? [] : dropped;
  const { remaining, deleted } = await pruneDropped(context, toPrune, cancellation);

  const next = { cluster: cluster.name, bundle };
  if (cancellation.reason === 'deadline') {
    const from = { revision: revision.number, position, paused: context.paused };
    await queueBundles(
      services,
      [{ ...next, askedAt, keepsHolds, retry, resume: from }],
      `resume ${crypto.randomUUID()}`,
    );
  }
  // `ingest` queues no repair for an object that has no record. A change just before an object's first record would go
  // unnoticed, so one more check follows.
  if (applyAll.madeFirstRecord && !cancellation.reason)
    await queueBundles(services, [next], `adopted ${crypto.randomUUID()}`);

  if (cancellation.reason) return { kind: cancellation.reason === 'deadline' ? 'interrupted' : 'superseded' };
  if (context.paused) return { kind: 'compared' };
  if (!active && remaining === 0) return { kind: 'released' };
  const pruned = deleted.length > 0 ? { count: deleted.length, first: deleted.slice(0, NAMED) } : undefined;
  return { kind: 'finished', pruned };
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
