import { timeFor } from '../common/deadline.ts';
import { deliver } from '../notify/deliver.ts';
import { surveyObjects } from '../notify/survey-objects.ts';
import { surveyRollouts } from '../notify/survey-rollouts.ts';
import { surveySilence } from '../notify/survey-silence.ts';
import type { Services } from '../store/services.ts';
import type { NotifyMessage } from '../work/notify.ts';

/** Throws only when the table or a queue fails. A receiver's failure is recorded, and tried again later. */
export async function notify(services: Services, message: NotifyMessage, deadline: number): Promise<void> {
  switch (message.type) {
    case 'objects':
      // Half of the time is reserved for finishing the current step.
      return surveyObjects(services, message, timeFor((deadline - Date.now()) / 2));
    case 'rollouts':
      return surveyRollouts(services, message.bundle);
    case 'silence':
      return surveySilence(services);
    case 'deliver':
      return deliver(services, message);
  }
}
