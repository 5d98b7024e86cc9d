// A receiver's outbox, and the pure rules by which it changes. It holds one notification that is being sent, and one
// fold of all that has happened since, so its size is bounded however long the receiver is down.
import { HOUR, MINUTE, SECOND } from '../common/time.ts';
import { backoff } from '../common/wait.ts';
import type { NotificationBody } from '../contract/notify.ts';
import { noticesPartition, type EventNotice } from '../notices/notices.ts';
import type { Key } from '../store/table.ts';
import type { PostResult } from './post.ts';

export interface NoticeFold {
  /** When its first notice was folded. */
  since: number;
  counts: NotificationBody['counts'];
  /** The first few notices of each type, so that a flood of one does not hide another. */
  listed: EventNotice[];
}

export interface ReceiverOutbox {
  /** The version of the receiver that `stopped` and the attempts are about. */
  version: string;
  /** The ids of the last notices that were folded. One that comes again after a crash is not counted again. */
  taken: string[];
  fold?: NoticeFold | undefined;
  /** `onBus` says that the bus has it, or that it has joined `forBus`. */
  sending?: { body: NotificationBody; attempts: number; nextAt: number; onBus?: boolean } | undefined;
  /** What the bus has refused, oldest first. See bus.ts. */
  forBus?: { body: NotificationBody; attempts: number; nextAt: number }[] | undefined;
  /** See `dueAt`. */
  busyUntil: number;
  /** How many events were given up on, and are in no notification yet. */
  lost?: number | undefined;
  /** A notification of nothing but `lost` was given up on too, so the count waits for the next event. */
  lostWaits?: true | undefined;
  stopped?: true | undefined;
}

export const NOTICES_PER_FOLD = 200;
export const MAX_ATTEMPTS = 20;
const LISTED_PER_TYPE = 20;
const GATHER = SECOND;
const [COST_OF_EVENT, MAX_COST, ALLOWANCE] = [3 * SECOND, 20 * SECOND, 15 * SECOND];
const [FIRST_RETRY, LONGEST_RETRY, LONGEST_RETRY_AFTER] = [2 * SECOND, 5 * MINUTE, HOUR];

/** A receiver that has lost events has been down for an hour already, so word of that is tried over half a day. */
const [FIRST_RETRY_OF_LOSS, LONGEST_RETRY_OF_LOSS] = [MINUTE, HOUR];

export function outboxKey(receiverId: string): Key {
  return { pk: noticesPartition(receiverId), sk: 'outbox' };
}

export function lastDeliveryKey(receiverId: string): Key {
  return { pk: noticesPartition(receiverId), sk: 'last' };
}

export function countOf(counts: NoticeFold['counts'] = {}): number {
  return Object.values(counts).reduce((sum, count) => sum + count, 0);
}

/** Setting a receiver again ends a stop, and has what is waiting tried at once. */
export function forVersion(outbox: ReceiverOutbox | undefined, version: string): ReceiverOutbox {
  if (outbox === undefined) return { version, taken: [], busyUntil: 0 };
  if (outbox.version === version) return outbox;
  const sending = outbox.sending && { ...outbox.sending, attempts: 0, nextAt: 0 };
  return { ...outbox, version, sending, stopped: undefined, lostWaits: undefined };
}

export function withNotices(outbox: ReceiverOutbox, notices: readonly EventNotice[], now: number): ReceiverOutbox {
  const ids = notices.map(({ id }) => id);
  const taken = [...outbox.taken.filter((id) => !ids.includes(id)), ...ids].slice(-NOTICES_PER_FOLD);
  const fresh = notices.filter(({ id }) => !outbox.taken.includes(id));
  if (fresh.length === 0) return { ...outbox, taken };
  const fold = structuredClone(outbox.fold) ?? { since: now, counts: {}, listed: [] };
  for (const notice of fresh) {
    const { type } = notice.event;
    const count = (fold.counts[type] = (fold.counts[type] ?? 0) + 1);
    if (count <= LISTED_PER_TYPE) fold.listed.push(notice);
  }
  // Word of a loss must not hold events back. Their notification carries the count instead.
  const { sending } = outbox;
  if (sending?.body.type === 'lost') return { ...outbox, taken, fold, sending: undefined, lost: sending.body.lost };
  return { ...outbox, taken, fold };
}

/**
 * When there is next something to send. A notification keeps the receiver busy for 3 s an event, and at most 20 s. The
 * next one waits until no more than 15 s of that are left. So a single event goes out after a second, and a flood:
 *
 *   1,000 drifts, evenly from 0:00 to 1:00   →  notifications at 0:01, 0:06, 0:26, 0:46 and 1:06
 *
 * A time that is further ahead than any wait came from a clock that was ahead, and does not count.
 */
export function dueAt(outbox: ReceiverOutbox, now: number): number | undefined {
  const { sending, fold, busyUntil, lost, lostWaits, stopped } = outbox;
  if (stopped) return undefined;
  const within = (time: number, longest: number): number => (time - now > longest ? now : time);
  if (sending !== undefined) return within(sending.nextAt, LONGEST_RETRY_AFTER + MINUTE);
  if (fold === undefined) return lost && !lostWaits ? now : undefined;
  return Math.max(within(fold.since + GATHER, MINUTE), within(busyUntil - ALLOWANCE, MINUTE));
}

/** Turns the fold, and the count of what was lost, into the notification that is being sent. */
export function withSending(outbox: ReceiverOutbox, body: NotificationBody, now: number): ReceiverOutbox {
  const from = Math.min(Math.max(outbox.busyUntil, now), now + ALLOWANCE);
  const busyUntil = from + Math.min(MAX_COST, COST_OF_EVENT * body.count);
  // The bus has lost nothing, so it is not told of the receiver's loss alone.
  const sending = { body, attempts: 0, nextAt: now, onBus: body.type === 'lost' };
  return { ...outbox, fold: undefined, lost: undefined, lostWaits: undefined, busyUntil, sending };
}

export function pauseAfter(attempts: number): number {
  return Math.ceil(backoff(attempts - 1, FIRST_RETRY, LONGEST_RETRY));
}

export function afterAttempt(outbox: ReceiverOutbox, result: PostResult, now: number): ReceiverOutbox {
  const { sending } = outbox;
  if (sending === undefined || result.ok) return { ...outbox, sending: undefined };
  if (result.status === 410) return { ...outbox, stopped: true };
  const { body, attempts } = sending;
  const isOfLoss = body.type === 'lost';
  if (attempts >= MAX_ATTEMPTS)
    return { ...outbox, sending: undefined, lost: body.count + (body.lost ?? 0), lostWaits: isOfLoss || undefined };
  const pause = isOfLoss ? backoff(attempts - 1, FIRST_RETRY_OF_LOSS, LONGEST_RETRY_OF_LOSS) : pauseAfter(attempts);
  const asked = Math.min(result.retryAfterMs ?? 0, LONGEST_RETRY_AFTER);
  const nextAt = now + Math.ceil(Math.max(asked, pause));
  return { ...outbox, sending: { ...sending, nextAt } };
}
