// Puts notifications on the stack's event bus. One that the bus refuses waits in the outbox's `forBus`, and is tried
// again on its own: the receiver neither gets it a second time nor waits for the bus.
import { messageOf } from '../common/errors.ts';
import { HOUR } from '../common/time.ts';
import type { NotificationBody } from '../contract/notify.ts';
import { changeDoc, readDoc, writeDoc } from '../store/documents.ts';
import type { Services } from '../store/services.ts';
import { MAX_ATTEMPTS, outboxKey, pauseAfter, type ReceiverOutbox } from './outbox.ts';

/** No forwarder may use this source, and the rule that feeds `ingest` does not match it. */
export const NOTIFICATION_SOURCE = 'tidemark.notifications';

/** Each has up to 19 KB, and the outbox is one item. */
const MOST_WAITING = 5;

export async function putOnBus({ bus, log }: Services, body: NotificationBody): Promise<boolean> {
  try {
    await bus?.send({ Source: NOTIFICATION_SOURCE, DetailType: body.type, Detail: JSON.stringify(body) });
    return true;
  } catch (error) {
    log.warn('a notification was not put on the bus', { receiver: body.receiver, reason: messageOf(error) });
    log.metric('FailedDeliveries', 1, 'Count');
    return false;
  }
}

/** Adds a notification that the bus has refused once. If too many wait, it gives up on the oldest. */
export function keepForBus(services: Services, outbox: ReceiverOutbox, body: NotificationBody): ReceiverOutbox {
  const all = [...(outbox.forBus ?? []), { body, attempts: 1, nextAt: services.now() + pauseAfter(1) }];
  for (const oldest of all.slice(0, -MOST_WAITING)) logGivenUp(services, oldest.body);
  return { ...outbox, forBus: all.slice(-MOST_WAITING) };
}

/** Tries each notification that is due again. Returns when to come back, if there is a reason to. */
export async function retryBus(services: Services, receiverId: string): Promise<number | undefined> {
  const { table, now, bus } = services;
  const doc = bus && (await readDoc<ReceiverOutbox>(table, outboxKey(receiverId)));
  const waiting = doc?.value.forBus ?? [];
  if (doc === undefined || waiting.length === 0) return undefined;
  // A time that is further ahead than any pause came from a clock that was ahead.
  const due = waiting.filter(({ nextAt }) => nextAt <= now() || nextAt > now() + HOUR);
  if (due.length === 0) return Math.min(...waiting.map(({ nextAt }) => nextAt));

  const forBus = waiting.map((one) =>
    due.includes(one) ? { ...one, attempts: one.attempts + 1, nextAt: now() + pauseAfter(one.attempts + 1) } : one,
  );
  if (!(await writeDoc(table, doc.key, { ...doc.value, forBus }, doc))) return undefined;
  const arrived = await Promise.all(due.map(({ body }) => putOnBus(services, body)));
  const givenUp = due.filter(({ attempts }, i) => !arrived[i] && attempts + 1 >= MAX_ATTEMPTS);
  for (const { body } of givenUp) logGivenUp(services, body);
  const ended = [...due.filter((_, i) => arrived[i]), ...givenUp].map(({ body }) => body.id);
  if (ended.length > 0) {
    await changeDoc<ReceiverOutbox, ReceiverOutbox | undefined>(
      table,
      doc.key,
      (current) => current && { ...current, forBus: current.forBus?.filter(({ body }) => !ended.includes(body.id)) },
    );
  }
  return now();
}

function logGivenUp({ log }: Services, { receiver, id, count }: NotificationBody): void {
  log.error('gave up putting a notification on the bus', { receiver, id, count });
}
