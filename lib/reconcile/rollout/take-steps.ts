import type { IndexEntry } from '../../bundles/contents.ts';
import { sleep } from '../../common/wait.ts';
import type { Holdup } from '../../contract/rollouts.ts';
import type { Progress } from '../../inventory/placements.ts';
import { queueBundles } from '../../work/reconcile.ts';
import type { ApplyAll } from '../apply-all.ts';
import type { Cancellation } from '../cancellation.ts';
import type { WritingContext } from '../context.ts';
import { Gates } from './gates.ts';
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
  const { index, desired, services, paused, halted, watched } = context;
  const steps = stepsOf(index, { install: before.install, atOnce: desired.atOnce });
  const gates = new Gates(context, before.generations);
  const written = (upTo: number): IndexEntry[][] =>
    steps.slice(0, upTo).flatMap((step) => (step.kind === 'write' ? [step.entries] : []));
  const take = async (step: RolloutStep): Promise<Holdup[]> => {
    if (step.kind === 'gate') return gates.holdupsAmong(step.entries);
    if (step.kind === 'write') await applyAll.run(step.entries);
    return [];
  };

  for (const entries of written(before.step)) await applyAll.run(entries);
  const mayGoOn = !paused && !halted;
  // A wave that has passed its gate can still fail, and must then stop the next one.
  const degraded = async (): Promise<Holdup[]> =>
    (await gates.holdupsAmong(written(before.step).flat())).filter(({ health }) => health === 'Degraded');
  let holdups = mayGoOn && !before.done && !desired.atOnce && !cancellation.reason ? await degraded() : [];

  let progress = before;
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
  progress = { ...progress, stepName: waitsAt?.name, done: waitsAt === undefined };
  if (waitsAt !== undefined) await repairUnreached(context, cancellation, progress, written(progress.step).flat());
  if (paused) holdups = [{ health: 'Unknown', reason: 'it was paused when it was last checked' }];
  else if (waitsAt === undefined && watched) holdups = await gates.holdupsAmong(index.entries);
  else if (halted) holdups = progress.holdups;
  const seenAt = services.now();
  if (gates.waitsUntil !== undefined) await checkAgainAt(context, cancellation, gates.waitsUntil);
  return withHoldups({ ...progress, generations: gates.generations }, holdups, seenAt);
}

/** A FIFO queue cannot delay one message, so this worker waits the few seconds itself. */
async function checkAgainAt(context: WritingContext, cancellation: Cancellation, time: number): Promise<void> {
  const { services, cluster, bundle } = context;
  while (performance.now() < time && (await cancellation.isCurrent())) await sleep(250);
  await queueBundles(services, [{ cluster: cluster.name, bundle }], `waited ${crypto.randomUUID()}`);
}
