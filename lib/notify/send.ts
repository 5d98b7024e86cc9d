import { randomBytes } from 'node:crypto';
import { messageOf } from '../common/errors.ts';
import type { DeliveryAttempt, NotificationBody } from '../contract/notify.ts';
import type { Receiver } from '../notices/receivers.ts';
import { toItem } from '../store/documents.ts';
import type { Services } from '../store/services.ts';
import { addressRuleOf, openEndpoint } from './endpoint.ts';
import { lastDeliveryKey } from './outbox.ts';
import { post, type PostResult } from './post.ts';
import { slackBody } from './slack.ts';

export function newNotificationId(): string {
  return `msg_${randomBytes(16).toString('hex')}`;
}

/** Makes one attempt, and stores it as the receiver's last delivery. */
export async function sendNotification(
  services: Services,
  receiver: Receiver,
  notification: NotificationBody,
): Promise<DeliveryAttempt & PostResult> {
  const { id } = notification;
  const body = receiver.format === 'slack' ? slackBody(notification) : JSON.stringify(notification);
  const result = await openEndpoint(services, receiver).then(
    (endpoint) => post(endpoint, { id, body, now: services.now() }, addressRuleOf(services)),
    (error: unknown): PostResult => ({ ok: false, error: `its URL cannot be unsealed: ${messageOf(error)}` }),
  );
  const delivery: DeliveryAttempt = {
    at: services.now(),
    id,
    ok: result.ok,
    status: result.status,
    error: result.error,
  };
  await services.table.put(toItem(lastDeliveryKey(receiver.id), delivery));
  return { ...result, ...delivery };
}
