import type { ClusterServices } from '../clusters/clusters.ts';
import { queueSurveyAfter } from '../notices/surveys.ts';
import { checkBundle } from '../reconcile/check.ts';
import { repairObjects } from '../reconcile/repair.ts';
import { advanceRollout } from '../rollouts/advance.ts';
import type { CheckMessage, ReconcileMessage } from '../work/reconcile.ts';
import { runJob } from './jobs.ts';

/** Throws only when the table or a queue fails. An object's or a cluster's failure is recorded, and tried again later. */
export async function reconcile(services: ClusterServices, message: ReconcileMessage, deadline: number): Promise<void> {
  if (message.type === 'check') {
    // A survey reads every object of the bundle, so only the last part of a long check is followed by one.
    const goesOn = await checkBundle(services, message, deadline);
    if (goesOn) return;
  } else await handle(services, message, deadline);
  await queueSurveyAfter(services, message);
}

async function handle(
  services: ClusterServices,
  message: Exclude<ReconcileMessage, CheckMessage>,
  deadline: number,
): Promise<void> {
  switch (message.type) {
    case 'changed':
      return repairObjects(services, message, deadline);
    case 'rollout':
      return advanceRollout(services, message);
    case 'job':
      return runJob(services, message.cluster, message.id, deadline);
  }
}
