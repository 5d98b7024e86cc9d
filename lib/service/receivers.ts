import { randomBytes, randomUUID } from 'node:crypto';
import pMap from 'p-map';
import { authorize } from '../auth/policy.ts';
import { authorOf } from '../auth/tokens.ts';
import { findBundle } from '../bundles/bundles.ts';
import { requireCluster } from '../clusters/clusters.ts';
import { StatusError } from '../common/errors.ts';
import { TOPICS } from '../contract/notify.ts';
import type {
  DeliveryAttempt,
  ReceiverInfo,
  ReceiverRequest,
  ReceiverStatus,
  SavedReceiver,
} from '../contract/notify.ts';
import { noticesPartition } from '../notices/notices.ts';
import { findReceiver, listReceivers, receiverKey, type Receiver } from '../notices/receivers.ts';
import { queuePeriodicSurveys } from '../notices/surveys.ts';
import { urlFault } from '../notify/addresses.ts';
import { testNotification } from '../notify/compose.ts';
import { addressRuleOf, openEndpoint, sealEndpoint } from '../notify/endpoint.ts';
import { countOf, forVersion, lastDeliveryKey, outboxKey, type ReceiverOutbox } from '../notify/outbox.ts';
import { newNotificationId, sendNotification } from '../notify/send.ts';
import { changeDoc, readDoc } from '../store/documents.ts';
import { isTransient } from '../store/errors.ts';
import type { Table } from '../store/table.ts';
import type { Caller } from './caller.ts';

/** The `notify` function has more workers than this, so that a worker is free even if every receiver hangs. */
export const MAX_RECEIVERS = 20;

export async function getReceivers({ services: { table }, token }: Caller): Promise<ReceiverStatus[]> {
  authorize(token, 'manageReceivers');
  return pMap(await listReceivers(table), async (receiver) => {
    const [stored, last] = await Promise.all([
      readDoc<ReceiverOutbox>(table, outboxKey(receiver.id)),
      readDoc<DeliveryAttempt>(table, lastDeliveryKey(receiver.id)),
    ]);
    const { fold, sending, stopped, lost = 0 } = forVersion(stored?.value, receiver.version);
    return {
      ...infoOf(receiver),
      lastDelivery: last?.value,
      waiting: countOf(fold?.counts) + (sending?.body.count ?? 0),
      lost: lost + (sending?.body.lost ?? 0),
      nextAttemptAt: (!stopped && sending?.nextAt) || undefined,
      stopped: stopped ?? false,
    };
  });
}

/** Adds a receiver, or replaces its settings. It keeps its secret for as long as it keeps its URL and format. */
export async function setReceiver(caller: Caller, name: string, request: ReceiverRequest): Promise<SavedReceiver> {
  const { services, token } = caller;
  authorize(token, 'manageReceivers');
  const { table, log, now } = services;
  const url = new URL(request.url);
  const fault = urlFault(url, addressRuleOf(services));
  if (fault !== undefined) throw new StatusError(`the URL cannot be used: ${fault}`);
  for (const cluster of request.clusters ?? []) await requireCluster(table, cluster);
  if ((await listReceivers(table)).filter((other) => other.name !== name).length >= MAX_RECEIVERS)
    throw new StatusError(`there can be at most ${MAX_RECEIVERS} receivers: remove one first`, 409);

  // A receiver may be set before the bundle is applied, so this is no error.
  const warnings: string[] = [];
  for (const bundle of request.bundles ?? []) {
    if ((await findBundle(table, bundle)) === undefined)
      warnings.push(`there is no bundle "${bundle}" so far: check its spelling with "tidemark status"`);
  }

  let told: Pick<SavedReceiver, 'outcome' | 'secret'> = { outcome: 'added' };
  const receiver = await changeDoc<Receiver>(table, receiverKey(name), async (earlier) => {
    // One whose key is gone can still be set again.
    const before = earlier && (await openEndpoint(services, earlier).catch(unlessTransient));
    // Slack checks no signature, so nobody was shown the secret of such a receiver.
    const keepsSecret = before?.url === url.href && earlier?.format === request.format;
    const secret = keepsSecret ? before.secret : `whsec_${randomBytes(32).toString('base64')}`;
    told = { outcome: earlier ? 'changed' : 'added', secret: secret === before?.secret ? undefined : secret };
    return {
      name,
      ...request,
      url: url.origin + (url.href === `${url.origin}/` ? '' : '/…'),
      on: TOPICS.filter((topic) => request.on.includes(topic)),
      createdAt: earlier?.createdAt ?? now(),
      createdBy: authorOf(token),
      id: earlier?.id ?? randomUUID(),
      version: randomUUID(),
      sealed: await sealEndpoint(services, name, { url: url.href, secret }),
    };
  });
  log.info('set a receiver', { receiver: name, author: receiver.createdBy });
  // A failure here must not cost the user the secret, and the next tick queues the same.
  await queuePeriodicSurveys(services).catch(() => undefined);
  return { ...infoOf(receiver), ...told, warnings };
}

/** Sends one notification now, with no retry. */
export async function testReceiver({ services, token }: Caller, name: string): Promise<DeliveryAttempt> {
  authorize(token, 'manageReceivers');
  const receiver = await requireReceiver(services.table, name);
  const body = testNotification(newNotificationId(), name, services.now());
  const { retryAfterMs: _retryAfterMs, ...delivery } = await sendNotification(services, receiver, body);
  return delivery;
}

export async function removeReceiver({ services, token }: Caller, name: string): Promise<{ name: string }> {
  authorize(token, 'manageReceivers');
  const { id } = await requireReceiver(services.table, name);
  await services.table.delete(receiverKey(name));
  await services.table.deleteAll({ pk: noticesPartition(id) });
  services.log.info('removed a receiver', { receiver: name, author: authorOf(token) });
  return { name };
}

async function requireReceiver(table: Table, name: string): Promise<Receiver> {
  const receiver = await findReceiver(table, name);
  if (receiver === undefined) throw new StatusError(`there is no receiver "${name}": see "tidemark notify list"`, 404);
  return receiver;
}

function infoOf({ name, url, format, on, clusters, bundles, createdAt, createdBy }: Receiver): ReceiverInfo {
  return { name, url, format, on, clusters, bundles, createdAt, createdBy };
}

function unlessTransient(error: unknown): undefined {
  if (isTransient(error)) throw error;
  return undefined;
}
