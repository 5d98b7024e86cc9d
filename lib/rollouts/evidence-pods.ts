// The part of the evidence that says how the failing objects fared: their pods, and the Events about them.
import { MINUTE, SECOND } from '../common/time.ts';
import type { EvidenceEvent } from '../contract/evidence.ts';
import { failingPods, podSelectorOf } from '../health/pods.ts';
import { podFault } from '../health/pod-fault.ts';
import { boundedLine } from '../health/reasons.ts';
import { conditionOf, numberIn } from '../health/status.ts';
import { latestViewOf } from '../history/read/latest.ts';
import { isObject, listIn, textIn, type JsonObject } from '../kube/json.ts';
import { kindId, type Identity } from '../manifests/manifests.ts';
import { omit } from '../patch/prepare.ts';
import { RecordedHealth } from '../reconcile/recorded-health.ts';
import { objectOf } from '../wire/entries.ts';
import { isWithinRevision, streamOfKind, type Gathering } from './gathering.ts';

const MOST_EVENTS_KEPT = 500;
const MOST_DELETED_PODS = 3;

const metadata = (object: JsonObject, name: string): string => textIn(object, 'metadata', name) ?? '';

export async function gatherPodsAndEvents(gathering: Gathering): Promise<void> {
  const { services, recording, failing, evidence, hasTime } = gathering;
  const history = new RecordedHealth(services, recording);
  for (const identity of failing.filter((one) => isWithinRevision(gathering, one))) {
    // The Events of a cluster-scoped object are in a namespace that is not the revision's.
    const { namespace } = identity;
    if (namespace === undefined || !hasTime()) continue;
    const copy = await history.read(identity);
    if (copy.kind === 'unknown') evidence.notes.push(copy.reason);
    // A hook that failed may have been deleted already.
    const object = copy.kind === 'found' ? copy.object : await history.readLast(identity);
    if (object === undefined) continue;
    let pods = await addPods(gathering, history, identity, object);
    if (pods.length === 0 && kindId(identity) === 'batch/Job') pods = await addDeletedPods(gathering, history, object);
    const events = (await eventsAbout(gathering, object, pods)).map((event) => summaryOf(event, namespace));
    evidence.events = inOrder([...evidence.events, ...events]);
  }
}

async function addPods(
  gathering: Gathering,
  history: RecordedHealth,
  identity: Identity,
  object: JsonObject,
): Promise<JsonObject[]> {
  const { services, evidence } = gathering;
  const isPod = kindId(identity) === 'Pod';
  if (!isPod && podSelectorOf(object) === undefined) return [];
  const latest = await latestViewOf(services, 'pods', streamOfKind(gathering, 'Pod'));
  if (latest.kind === 'unknown') {
    evidence.notes.push(latest.reason);
    return [];
  }
  if (!isPod) return addFailing(gathering, object, await history.unreadyPodsOf(object), latest.view.version);
  const reason = podFault(object)?.reason;
  const [namespace, resourceVersion] = [metadata(object, 'namespace'), metadata(object, 'resourceVersion')];
  if (reason) evidence.pods.push({ namespace, name: identity.name, reason: boundedLine(reason), resourceVersion });
  return [];
}

/** A Job's pods may go when it fails. Its Events still name them, and history has their last state. */
async function addDeletedPods(gathering: Gathering, history: RecordedHealth, job: JsonObject): Promise<JsonObject[]> {
  const names = (await eventsAbout(gathering, job, []))
    .flatMap((event) => /^Created pod: (\S+)$/.exec(textIn(event, 'message') ?? '')?.[1] ?? [])
    .slice(-MOST_DELETED_PODS);
  const namespace = metadata(job, 'namespace');
  const found = await Promise.all(
    names.map((name) => history.readLast({ apiVersion: 'v1', kind: 'Pod', namespace, name })),
  );
  // `failingPods` passes over a pod that is being deleted.
  const pods = found.flatMap((pod) =>
    pod && isObject(pod.metadata) ? { ...pod, metadata: omit(pod.metadata, (key) => key === 'deletionTimestamp') } : [],
  );
  return addFailing(gathering, job, pods, undefined);
}

/** Without `version`, each pod is to be read at its own. */
function addFailing(
  { evidence }: Gathering,
  workload: JsonObject,
  pods: JsonObject[],
  version: string | undefined,
): JsonObject[] {
  return failingPods(workload, pods).flatMap(({ name, uid, reason }) => {
    const pod = pods.find((one) => metadata(one, 'uid') === uid) ?? {};
    const resourceVersion = version ?? metadata(pod, 'resourceVersion');
    evidence.pods.push({ namespace: metadata(workload, 'namespace'), name, reason, resourceVersion });
    return [pod];
  });
}

async function eventsAbout(gathering: Gathering, object: JsonObject, pods: JsonObject[]): Promise<JsonObject[]> {
  const { services, revision, evidence, hasTime } = gathering;
  const latest = await latestViewOf(services, 'events', streamOfKind(gathering, 'Event'));
  if (latest.kind === 'unknown') {
    evidence.notes.push(latest.reason);
    return [];
  }
  const podUids = new Set(pods.map((pod) => metadata(pod, 'uid')));
  const owners = pods.flatMap((pod) => listIn(pod, 'metadata', 'ownerReferences'));
  const ownerUids = new Set([metadata(object, 'uid'), ...owners.flatMap((owner) => textIn(owner, 'uid') ?? [])]);
  // A ReplicaSet that may not create pods, as under a quota, has none to lead to it.
  const replicaSet = /"([^"]+)"/.exec(conditionOf(object, 'Progressing')?.message ?? '')?.[1];
  const isWanted = (event: JsonObject): boolean => {
    const about = (name: string): string => textIn(event, 'involvedObject', name) ?? '';
    if (podUids.has(about('uid'))) return true;
    const isOwner = ownerUids.has(about('uid')) || (about('kind') === 'ReplicaSet' && about('name') === replicaSet);
    // An Event's time is cut to the second. A warning is worth keeping even if the cluster's clock is a minute behind.
    const slack = textIn(event, 'type') === 'Warning' ? MINUTE : SECOND;
    return isOwner && (timeOf(event) || Infinity) >= revision.createdAt - slack;
  };
  const events: JsonObject[] = [];
  for await (const entries of latest.view.scan({ prefix: `${metadata(object, 'namespace')}/` })) {
    events.push(...entries.map((entry) => objectOf(entry, latest.view.apiResource)).filter(isWanted));
    if (!hasTime() || events.length >= MOST_EVENTS_KEPT) break;
  }
  return events;
}

function timeOf(event: JsonObject): number {
  const text =
    textIn(event, 'series', 'lastObservedTime') ?? textIn(event, 'lastTimestamp') ?? textIn(event, 'eventTime');
  return Date.parse(text ?? '') || 0;
}

function summaryOf(event: JsonObject, namespace: string): EvidenceEvent {
  const text = (...path: string[]): string => boundedLine(textIn(event, ...path) ?? '');
  return {
    object: { kind: text('involvedObject', 'kind'), namespace, name: text('involvedObject', 'name') },
    type: text('type'),
    reason: text('reason'),
    message: text('message'),
    count: numberIn(event, 'series', 'count') ?? (numberIn(event, 'count') || 1),
    time: timeOf(event),
  };
}

/** Warnings come first, and then the newest. What many pods say alike is kept for one of them. */
function inOrder(events: EvidenceEvent[]): EvidenceEvent[] {
  const rank = ({ type }: EvidenceEvent): number => (type === 'Warning' ? 0 : 1);
  const distinct = new Map<string, EvidenceEvent>();
  for (const event of events.toSorted((a, b) => rank(a) - rank(b) || b.time - a.time)) {
    const key = `${event.object.kind} ${event.reason} ${event.message}`;
    if (!distinct.has(key)) distinct.set(key, event);
  }
  return [...distinct.values()];
}
