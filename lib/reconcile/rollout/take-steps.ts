import type { IndexEntry } from '../../bundles/contents.ts';
import { sleep } from '../../common/wait.ts';
import { isFailing, type Holdup } from '../../contract/rollouts.ts';
import type { Progress } from '../../inventory/placements.ts';
import { queueBundles } from '../../work/reconcile.ts';
import type { ApplyAll } from '../apply-all.ts';
import type { Cancellation } from '../cancellation.ts';
import type { WritingContext } from '../context.ts';
import { runHooks } from '../hooks/run-hooks.ts';
import { CONTROLLER_WAIT, Gates } from './gates.ts';
import { afterStep, saveProgress, withHoldups } from './progress.ts';
import { stepsOf, type RolloutStep } from './steps.ts';
import { repairUnreached } from './unreached.ts';

/**
 * One check's part of a rollout. It repairs the waves that were written before, and then takes steps until one has to
 * wait. It does not wait for health itself: the next change to one of the objects queues the next check.
 */
export async function takeSteps(
  context: WritingContext,
  applyAll: ApplyAll,
  cancellation: Cancellation,
  before: Progress,
): Promise<Progress> {
  const { index, desired, services, paused, halted, underWay } = context;
  const steps = stepsOf(index, { install: before.install, atOnce: desired.atOnce });
  const startedAt = services.now();
  const gates = new Gates(context, before.generations);
  const written = (upTo: number): IndexEntry[][] =>
    steps.slice(0, upTo).flatMap((step) => (step.kind === 'write' ? [step.entries] : []));
  let progress = before;
  const take = async (step: RolloutStep): Promise<Holdup[]> => {
    if (step.kind === 'gate') {
      const { holdups, answersDueAt } = await gates.holdupsAt(step.entries, progress.answersDueAt);
      progress = { ...progress, answersDueAt };
      return holdups;
    }
    if (step.kind === 'hooks') return runHooks(context, cancellation, step, steps);
    await applyAll.run(step.entries);
    return [];
  };

  for (const entries of written(before.step)) await applyAll.run(entries);
  const mayGoOn = !paused && !halted;
  // A wave that has passed its gate can still fail, and must then stop the next one.
  const passed = steps.slice(0, before.step).flatMap((step) => (step.kind === 'gate' ? step.entries : []));
  let holdups =
    mayGoOn && !before.done && !cancellation.reason ? (await gates.holdupsAmong(passed)).filter(isFailing) : [];

  for (const step of mayGoOn && holdups.length === 0 ? steps.slice(before.step) : []) {
    if (!(await cancellation.isCurrent()) || cancellation.reason) break;
    // What has been passed is stored before anything more is written, so that a crash never leads back over it.
    if (step.kind !== 'gate' && progress !== before) await saveProgress(context, progress);
    holdups = await take(step);
    if (holdups.length > 0 || cancellation.reason) break;
    progress = { ...afterStep(progress, services.now()), generations: gates.generations };
  }
  if (cancellation.reason) return progress;

  const waitsAt = steps[progress.step];
  const doneAt = waitsAt ? undefined : (progress.doneAt ?? services.now());
  progress = { ...progress, stepName: waitsAt?.name, done: waitsAt === undefined, doneAt };
  if (waitsAt !== undefined)
    await repairUnreached(context, cancellation.fork(), progress, written(progress.step).flat());
  if (paused) holdups = [{ health: 'Unknown', reason: 'it was paused when it was last checked' }];
  else if (waitsAt === undefined && underWay) holdups = await gates.holdupsAmong(index.entries);
  else if (halted) holdups = progress.holdups;
  const seenAt = services.now();
  // No event marks the end of a wait for controllers.
  const { answersDueAt = 0 } = progress;
  if (mayGoOn && answersDueAt > startedAt)
    await checkAgainIn(context, cancellation, Math.min(answersDueAt - seenAt, CONTROLLER_WAIT));
  return withHoldups({ ...progress, generations: gates.generations }, holdups, seenAt);
}

/** A FIFO queue cannot delay one message, so this worker waits the few seconds itself. */
async function checkAgainIn(context: WritingContext, cancellation: Cancellation, ms: number): Promise<void> {
  const { services, cluster, bundle } = context;
  const time = performance.now() + ms;
  while (performance.now() < time && (await cancellation.isCurrent())) await sleep(250);
  await queueBundles(services, [{ cluster: cluster.name, bundle }], `waited ${crypto.randomUUID()}`);
}
