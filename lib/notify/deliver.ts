// Takes one receiver's notices to it. Each step is one conditional write of its outbox:
//
//   notices ─▶ fold ─▶ sending, with its id and body fixed ─▶ an attempt is claimed ─▶ its result
//
// A worker that loses a write stops, since another is at work. After a crash the same body is sent with the same id.
import { SECOND } from '../common/time.ts';
import { sleep } from '../common/wait.ts';
import { deliveryTo, noticesOf, noticesPartition, type EventNotice } from '../notices/notices.ts';
import { findReceiver, type Receiver } from '../notices/receivers.ts';
import { changeDoc, queryDocs, readDoc, writeDoc, type Doc } from '../store/documents.ts';
import type { Services } from '../store/services.ts';
import { queueNotifyAt } from '../work/notify.ts';
import { withAuthors } from './authors.ts';
import { keepForBus, putOnBus, retryBus } from './bus.ts';
import { composeNotification, lossNotification } from './compose.ts';
import { afterAttempt, dueAt, forVersion, NOTICES_PER_FOLD, outboxKey, withNotices, withSending } from './outbox.ts';
import type { ReceiverOutbox } from './outbox.ts';
import { POST_TIMEOUT } from './post.ts';
import { newNotificationId, sendNotification } from './send.ts';

const LEASE = POST_TIMEOUT + 5 * SECOND;
const ASK_AGAIN_AFTER = SECOND;
/** On AWS a worker waits this long in all. The schedule sees to what is due later. */
const PATIENCE = 5 * SECOND;
const FOLDS_PER_STEP = 25;

export async function deliver(services: Services, to: Pick<Receiver, 'name' | 'id'>): Promise<void> {
  const { table, now } = services;
  const until = performance.now() + PATIENCE;
  for (;;) {
    const receiver = await findReceiver(table, to.name);
    // A notice can be stored just after its receiver was removed.
    if (receiver?.id !== to.id) {
      await table.deleteAll({ pk: noticesPartition(to.id) });
      return;
    }
    const next = Math.min((await step(services, receiver)) ?? Infinity, (await retryBus(services, to.id)) ?? Infinity);
    if (next === Infinity) return;
    const waitMs = Math.max(0, next - now());
    if (services.queues.sendAt || performance.now() + waitMs > until)
      return queueNotifyAt(services, deliveryTo(to), next);
    await sleep(waitMs);
  }
}

/** Returns when to come back, if there is a reason to. */
async function step(services: Services, receiver: Receiver): Promise<number | undefined> {
  const { table, now } = services;
  const doc = await foldNotices(services, receiver);
  if (doc === undefined) return undefined;
  let outbox = forVersion(doc.value, receiver.version);
  const due = dueAt(outbox, now());
  if (due === undefined || due > now()) return due;

  if (outbox.sending === undefined && outbox.fold !== undefined) {
    const { counts, listed } = outbox.fold;
    const events = await withAuthors(services, listed);
    if (events === 'wait') return now() + ASK_AGAIN_AFTER;
    const head = { id: newNotificationId(), receiver: receiver.name, counts, lost: outbox.lost };
    outbox = withSending(outbox, composeNotification(head, events, now()), now());
  } else if (outbox.sending === undefined && outbox.lost !== undefined) {
    outbox = withSending(outbox, lossNotification(newNotificationId(), receiver.name, outbox.lost, now()), now());
  }
  const sending = outbox.sending && { ...outbox.sending, attempts: outbox.sending.attempts + 1, nextAt: now() + LEASE };
  if (sending === undefined || !(await writeDoc(table, doc.key, { ...outbox, sending }, doc))) return undefined;

  const { body, attempts } = sending;
  const [result, onBus] = await Promise.all([
    sendNotification(services, receiver, body),
    sending.onBus || putOnBus(services, body),
  ]);
  if (!result.ok) {
    services.log.warn('a notification was not delivered', { receiver: receiver.name, attempts, reason: result.error });
    services.log.metric('FailedDeliveries', 1, 'Count');
  }
  // Another worker may have folded more notices meanwhile.
  await changeDoc<ReceiverOutbox, ReceiverOutbox | undefined>(table, doc.key, (current) => {
    if (current?.sending?.body.id !== body.id || current.version !== receiver.version) return undefined;
    const kept = onBus || current.sending.onBus ? current : keepForBus(services, current, body);
    return afterAttempt({ ...kept, sending: { ...current.sending, onBus: true } }, result, now());
  });
  return now();
}

/** Gives undefined if there is no outbox and no notice, or if another worker came first. */
async function foldNotices({ table, now }: Services, receiver: Receiver): Promise<Doc<ReceiverOutbox> | undefined> {
  const key = outboxKey(receiver.id);
  let doc = await readDoc<ReceiverOutbox>(table, key);
  for (let round = 0; round < FOLDS_PER_STEP; round++) {
    const found: Doc<EventNotice>[] = [];
    const query = { ...noticesOf(receiver.id), pageSize: NOTICES_PER_FOLD };
    for await (const notice of queryDocs<EventNotice>(table, query)) if (found.push(notice) === NOTICES_PER_FOLD) break;
    if (found.length === 0) break;
    const notices = found.map(({ value }) => value);
    doc = await writeDoc(table, key, withNotices(forVersion(doc?.value, receiver.version), notices, now()), doc);
    if (doc === undefined) break;
    await table.deleteMany(found.map((notice) => notice.key));
    if (found.length < NOTICES_PER_FOLD) break;
  }
  return doc;
}
