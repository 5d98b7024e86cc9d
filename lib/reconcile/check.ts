// The ordered reconciler. It alone brings objects to a new revision, prunes, and writes the bundle's placement.
import { findBundle, isActiveIn, type Revision } from '../bundles/bundles.ts';
import { pauseOver, readPauses } from '../bundles/pauses.ts';
import { findCluster, type Cluster, type ClusterServices } from '../clusters/clusters.ts';
import { messageOf } from '../common/errors.ts';
import { readBreaker, readPlacement, updatePlacement, type Placement } from '../inventory/placements.ts';
import { listInventory } from '../inventory/records.ts';
import { deleteDoc, type Doc } from '../store/documents.ts';
import { isTransient } from '../store/errors.ts';
import { queueBundles, type CheckMessage } from '../work/reconcile.ts';
import { Gate } from './cancellation.ts';
import { openContext, type WritingContext } from './context.ts';
import { pruneDropped } from './prune/prune.ts';
import { Walk } from './apply-all.ts';

/** How many pruned objects a placement names. */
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
  if (cluster === undefined || revision === undefined || isCovered(message, placement?.value, startedAt)) return;
  const active = isActiveIn(revision, cluster);
  if (!active && placement === undefined) return;
  if (!active && placement?.value.leftAt !== undefined) return forgetIfOld(services, cluster, revision, placement);
  // A command is noted before it is carried out, so that a pause or an outage does not lose it.
  const askedAt = (message.keepsHolds ? undefined : message.askedAt) ?? placement?.value.askedAt;
  const start = { askedAt, ...(active && { revision: revision.number, leftAt: undefined }) };
  if (Object.entries(start).some(([field, value]) => placement?.value[field as keyof Placement] !== value)) {
    await updatePlacement(table, name, bundle, () => start);
  }

  const answer = (current: Placement): number => Math.max(current.answered ?? 0, askedAt ?? 0, message.askedAt ?? 0);
  let result: Result;
  try {
    const pass: WritingContext = {
      ...(await openContext(services, cluster, bundle, revision, { deadline, stored })),
      revision: revision.number,
      paused: pauseOver(pauses, name, bundle) !== undefined,
      readAt,
      asked: askedAt !== undefined,
      retry: (askedAt ?? message.askedAt) !== undefined || message.retry === true,
    };
    result = await runPass(pass, revision, message, deadline);
  } catch (error) {
    if (isTransient(error)) throw error;
    const problem = messageOf(error).slice(0, 1000);
    services.log.warn('cannot work on the cluster', { cluster: name, bundle, reason: problem });
    services.log.metric('UnreachableClusters', 1, 'Count');
    result = { kind: 'failed', problem };
  }

  if (result.kind === 'outdated') return;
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
        // A check that failed covers no other, so `startedAt` stays.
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

type Result =
  | { kind: 'finished'; pruned: Placement['pruned'] }
  /** The bundle is paused, so objects were only compared. */
  | { kind: 'compared' }
  /** The bundle wants nothing in the cluster, and has no record there any more. */
  | { kind: 'released' }
  /** Time ran out, and another message goes on from there. */
  | { kind: 'interrupted' }
  /** A newer revision or a pause cut in. */
  | { kind: 'outdated' }
  | { kind: 'failed'; problem: string };

async function runPass(
  pass: WritingContext,
  revision: Revision,
  message: CheckMessage,
  deadline: number,
): Promise<Result> {
  const { services, cluster, bundle, index } = pass;
  const { askedAt, keepsHolds, retry, resume } = message;
  const active = isActiveIn(revision, cluster);
  const members = await listInventory(services.table, cluster.name, bundle);
  const gate = new Gate(pass, deadline);
  const walk = new Walk(pass, gate, new Set(members));
  // Objects that were only compared during a pause must still be written in order, so that pass starts again.
  const goesOn = resume?.revision === revision.number && (resume.paused ?? false) === pass.paused;
  const position = active ? await walk.run(goesOn ? resume.position : 0) : 0;
  const dropped = members.filter((id) => !active || index.find(id) === undefined || walk.misplaced.has(id));
  const toClear = gate.closed || pass.paused ? [] : dropped;
  const { remaining, deleted } = await pruneDropped(pass, toClear, gate);

  const next = { cluster: cluster.name, bundle };
  if (gate.closed === 'deadline') {
    const from = { revision: revision.number, position, paused: pass.paused };
    await queueBundles(
      services,
      [{ ...next, askedAt, keepsHolds, retry, resume: from }],
      `resume ${crypto.randomUUID()}`,
    );
  }
  // `ingest` queues nothing for an object with no record, so a change just before its first record needs a new look.
  if (walk.adopted && !gate.closed) await queueBundles(services, [next], `adopted ${crypto.randomUUID()}`);

  if (gate.closed) return { kind: gate.closed === 'deadline' ? 'interrupted' : 'outdated' };
  if (pass.paused) return { kind: 'compared' };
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
function isCovered({ dueAt = Infinity }: CheckMessage, placement: Placement | undefined, now: number): boolean {
  const startedAt = placement?.startedAt ?? 0;
  return dueAt < startedAt && startedAt <= now;
}

/** Status names a cluster that was left behind for as long as the cluster keeps history, or until the bundle is deleted. */
async function forgetIfOld(
  { table, now }: ClusterServices,
  { retentionMs }: Cluster,
  { action }: Revision,
  placement: Doc<Placement>,
): Promise<void> {
  if (action === 'delete' || now() - (placement.value.leftAt ?? 0) > retentionMs) await deleteDoc(table, placement);
}
