// Puts events into words, and makes the body of a notification from them. These functions are pure.
import { listSome, oneLine, plural } from '../common/text.ts';
import { MINUTE, rfc3339 } from '../common/time.ts';
import { describeUser } from '../contract/changes.ts';
import type { NotificationBody, NotifiedEvent, NotifiedType } from '../contract/notify.ts';
import { splitApiVersion } from '../kube/resource.ts';
import { describeObject } from '../manifests/manifests.ts';
import { countOf } from './outbox.ts';

/** Standard Webhooks advises bodies under 20 KB. */
export const MAX_NOTIFICATION_BYTES = 19_000;
const [MOST_FIELDS, MOST_NAMES, MAX_NAME_LENGTH] = [5, 3, 256];

const COUNTED: Record<NotifiedType, string> = {
  drift: 'drift',
  failed: 'failure',
  degraded: 'degraded object',
  rollout: 'rollout event',
  silent: 'silent cluster',
  heard: 'returned cluster',
};

export function composeNotification(
  head: Pick<NotificationBody, 'id' | 'receiver' | 'counts' | 'lost'>,
  listed: readonly NotifiedEvent[],
  now: number,
): NotificationBody {
  const events = listed.map((event) => ({
    ...bounded(event),
    summary: describeEvent(bounded(event)),
    command: commandFor(event),
  }));
  const counted = Object.entries(head.counts) as [NotifiedType, number][];
  const count = countOf(head.counts);
  const only = count === 1 ? events[0] : undefined;
  const body: NotificationBody = {
    type: (counted.length === 1 && counted[0]?.[0]) || 'mixed',
    timestamp: rfc3339(now),
    ...head,
    summary: only?.summary ?? counted.map(([type, some]) => plural(some, COUNTED[type])).join(', '),
    count,
    events,
    command: only?.command ?? commandForAll(listed, count),
  };
  while (body.events.length > 0 && Buffer.byteLength(JSON.stringify(body)) > MAX_NOTIFICATION_BYTES)
    body.events = withoutOne(body.events);
  return body;
}

export function testNotification(id: string, receiver: string, now: number): NotificationBody {
  const [summary, command] = [`a test of the receiver ${receiver}`, 'tidemark notify list'];
  return { type: 'test', timestamp: rfc3339(now), id, receiver, summary, count: 0, counts: {}, events: [], command };
}

/** Tells of events that were given up on, when there is no later event to carry their count. */
export function lossNotification(id: string, receiver: string, lost: number, now: number): NotificationBody {
  const [summary, command] = [describeLoss(lost), 'tidemark status'];
  return { ...testNotification(id, receiver, now), type: 'lost', summary, lost, command };
}

export function describeLoss(lost: number): string {
  return `${plural(lost, 'earlier event')} could not be delivered`;
}

/** Leaves out the last event of the type that has the most. */
export function withoutOne<Event extends NotifiedEvent>(events: readonly Event[]): Event[] {
  const ranks = events.map(({ type }, i) => events.slice(0, i).filter((earlier) => earlier.type === type).length);
  return events.toSpliced(ranks.lastIndexOf(Math.max(...ranks)), 1);
}

/** Never ends in half of a surrogate pair. */
export function cut(text: string, length: number): string {
  return text.slice(0, length).replace(/[\ud800-\udbff]$/, '');
}

function bounded(event: NotifiedEvent): NotifiedEvent {
  const short = (name: string): string => cut(name, MAX_NAME_LENGTH);
  return {
    ...event,
    object: event.object && { ...event.object, name: short(event.object.name) },
    fields: event.fields?.slice(0, MOST_FIELDS),
    managers: event.managers?.slice(0, MOST_NAMES).map(short),
    users: event.users?.slice(0, MOST_NAMES).map((user) => ({ ...user, name: short(user.name) })),
  };
}

function describeEvent(event: NotifiedEvent): string {
  const { type, state, cluster, bundle, revision, object, stage, lastHeard } = event;
  if (type === 'heard') return `the cluster ${cluster} is heard again`;
  if (type === 'silent')
    return `the cluster ${cluster} is silent: ${lastHeard ? `it was last heard at ${lastHeard}` : 'no heartbeat has come'}`;
  if (type === 'rollout') {
    const rollout = `${bundle}: the rollout of revision ${revision}`;
    if (state === 'AwaitingPromotion') return `${rollout} has passed stage ${stage}, and waits for "promote"`;
    if (state === 'RolledBack') return `${bundle}: the rollback has finished, as revision ${revision}`;
    if (state === 'Finished') return `${rollout} has finished`;
    const where = `${cluster ? ` in ${cluster}` : ''}${object ? `, at ${describeObject(object)}` : ''}`;
    return oneLine(`${rollout} has failed${where}`);
  }
  const subject = `${bundle} in ${cluster}: ${object ? describeObject(object) : `revision ${revision}`}`;
  if (type === 'drift') return oneLine(`${subject} ${describeDrifted(event)}`);
  const what = state === 'PodsFailing' ? 'has failing pods' : state === 'Degraded' ? 'is Degraded' : 'failed to sync';
  return oneLine(`${subject} ${what}`);
}

function describeDrifted({ state, fields = [], deleted, managers = [], users = [] }: NotifiedEvent): string {
  const names = users.map(describeUser);
  const by = [names, managers].filter((some) => some.length > 0).map((some) => some.join(', '));
  const missing = state === 'Drifted' && by.length === 0 ? 'is missing' : 'was deleted';
  const what = deleted ? missing : `drifted${fields.length > 0 ? ` in ${listSome(fields, 3)}` : ''}`;
  const end = state === 'Repaired' ? 'was repaired' : state === 'Contested' ? 'is contested' : 'was left as it is';
  return `${what}${by.length > 0 ? ` by ${by.join(' with ')}` : ''}, and ${end}`;
}

/** People paste a command into a shell, so it holds a name only if no shell would act on it. */
function isPlain(name: string): boolean {
  return /^\w[\w.:-]{0,252}$/.test(name);
}

function commandFor(event: NotifiedEvent): string {
  const { type, state, cluster, bundle, object } = event;
  if (type === 'silent' || type === 'heard') return 'tidemark cluster list';
  if (state === 'AwaitingPromotion') return `tidemark promote ${bundle}`;
  if (type !== 'drift' || object === undefined) return `tidemark status ${bundle}`;
  const { apiVersion, kind, namespace, name } = object;
  const { group } = splitApiVersion(apiVersion);
  const named = kind.toLowerCase() + (group.includes('.') ? `.${group}` : '');
  if (![named, name, namespace ?? 'default'].every(isPlain)) return commandForAll([event], 1);
  return `tidemark history ${named}/${name}${namespace ? ` -n ${namespace}` : ''} --cluster ${cluster}`;
}

function commandForAll(listed: readonly NotifiedEvent[], count: number): string {
  const drifts = listed.filter(({ type }) => type === 'drift');
  if (drifts.length === 0) return 'tidemark status';
  // The edit came a little before the event.
  const since = rfc3339(Math.min(...drifts.map(({ time }) => Date.parse(time))) - MINUTE);
  const clusters = new Set(drifts.map(({ cluster }) => cluster));
  const where = clusters.size === 1 && count === listed.length ? `--cluster ${drifts[0]?.cluster}` : '--all-clusters';
  return `tidemark changes --since ${since} ${where}`;
}
