// Asks the `notify` function to look for changes of state. With no receiver, each of these is one read that finds nothing.
import { messageOf } from '../common/errors.ts';
import type { Topic } from '../contract/notify.ts';
import { idAt } from '../inventory/records.ts';
import type { Services } from '../store/services.ts';
import { queueNotify, type NotifyMessage } from '../work/notify.ts';
import type { ReconcileMessage } from '../work/reconcile.ts';
import { deliveryTo } from './notices.ts';
import { listReceivers, wants, type Receiver } from './receivers.ts';

const OBJECT_TOPICS = ['drift', 'failed', 'degraded'] as const;

export function objectTopicsOf(receivers: readonly Receiver[], cluster: string, bundle: string): Topic[] {
  const concern = { clusters: [cluster], bundles: [bundle] };
  return OBJECT_TOPICS.filter((topic) => receivers.some((receiver) => wants(receiver, topic, concern)));
}

/** Follows a check, a repair or a step of a rollout, and never fails it: the schedule makes up for a lost survey. */
export async function queueSurveyAfter(services: Services, done: ReconcileMessage): Promise<void> {
  if (done.type === 'job') return;
  try {
    const receivers = await listReceivers(services.table);
    const { bundle } = done;
    if (done.type === 'rollout') {
      if (receivers.some((receiver) => wants(receiver, 'rollout', { bundles: [bundle] })))
        await queueNotify(services, [{ type: 'rollouts', bundle }]);
    } else if (objectTopicsOf(receivers, done.cluster, bundle).length > 0) {
      const ids = done.type === 'changed' ? done.changes.map(({ key }) => idAt(done.resource, key)) : undefined;
      await queueNotify(services, [{ type: 'objects', cluster: done.cluster, bundle, ids }]);
    }
  } catch (error) {
    services.log.warn('cannot queue a survey', { bundle: done.bundle, reason: messageOf(error) });
  }
}

/** The schedule's part. Objects need none, since the schedule checks each bundle and a survey follows each check. */
export async function queuePeriodicSurveys(services: Services): Promise<void> {
  const receivers = await listReceivers(services.table);
  const messages: NotifyMessage[] = receivers.map(deliveryTo);
  if (receivers.some((receiver) => wants(receiver, 'silent'))) messages.push({ type: 'silence' });
  if (receivers.some((receiver) => wants(receiver, 'rollout'))) messages.push({ type: 'rollouts' });
  await queueNotify(services, messages);
}
