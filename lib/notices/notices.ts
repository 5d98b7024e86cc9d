// A notice is one event on its way to one receiver. It stays in the table until lib/notify has folded it.
import { randomBytes } from 'node:crypto';
import { rfc3339 } from '../common/time.ts';
import type { NotifiedEvent } from '../contract/notify.ts';
import type { Version } from '../kube/version.ts';
import { toItem } from '../store/documents.ts';
import type { Services } from '../store/services.ts';
import type { Query } from '../store/table.ts';
import { queueNotify, type NotifyMessage } from '../work/notify.ts';
import { wants, type Concern, type Receiver } from './receivers.ts';

export interface EventNotice {
  id: string;
  at: number;
  event: NotifiedEvent;
  /** For drift, a version at which history shows it. Who wrote it is looked up from there. */
  seenAt?: { epoch: number; version: Version } | undefined;
  /** By default, the event's own cluster and bundle. */
  concern?: Concern | undefined;
}

export function newNotice(
  at: number,
  event: Omit<NotifiedEvent, 'time'>,
  more?: Pick<EventNotice, 'seenAt' | 'concern'>,
): EventNotice {
  return { id: randomBytes(9).toString('base64url'), at, event: { ...event, time: rfc3339(at) }, ...more };
}

/** It also holds the receiver's outbox and its last delivery. */
export function noticesPartition(receiverId: string): string {
  return `notices#${receiverId}`;
}

export function noticesOf(receiverId: string): Query {
  return { pk: noticesPartition(receiverId), prefix: 'n#' };
}

export function deliveryTo({ name, id }: Pick<Receiver, 'name' | 'id'>): NotifyMessage {
  return { type: 'deliver', name, id };
}

/** Stores each notice for the receivers that want it. Doing so again stores the same items. */
export async function postNotices(
  services: Services,
  receivers: readonly Receiver[],
  notices: readonly EventNotice[],
): Promise<void> {
  const wanted = receivers.flatMap((receiver) =>
    notices.filter((notice) => isFor(receiver, notice)).map((notice) => ({ receiver, notice })),
  );
  if (wanted.length === 0) return;
  await services.table.putMany(
    wanted.map(({ receiver, notice: { concern: _concern, ...notice } }) =>
      toItem({ pk: noticesPartition(receiver.id), sk: `n#${notice.at}#${notice.id}` }, notice),
    ),
  );
  await queueNotify(services, [...new Set(wanted.map(({ receiver }) => receiver))].map(deliveryTo));
}

function isFor(receiver: Receiver, { event: { type, cluster = '', bundle = '' }, concern }: EventNotice): boolean {
  return wants(receiver, type === 'heard' ? 'silent' : type, concern ?? { clusters: [cluster], bundles: [bundle] });
}
