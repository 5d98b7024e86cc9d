// lib/notify is the work of the `notify` function. Surveys (here, survey-rollouts.ts and survey-silence.ts) turn changes
// of state into notices, and deliver.ts folds each receiver's notices and sends them. It never reaches a cluster. It
// imports notices, apply, reconcile, changes and the layers below those.
import pMap from 'p-map';
import { readAssignment } from '../bundles/assignment.ts';
import { isActiveIn, type Revision } from '../bundles/bundles.ts';
import { readIndexFor } from '../bundles/cluster-index.ts';
import type { RevisionIndex } from '../bundles/contents.ts';
import { findCluster, type Cluster } from '../clusters/clusters.ts';
import type { HasTime } from '../common/deadline.ts';
import { chunked, collect } from '../common/streams.ts';
import type { Topic } from '../contract/notify.ts';
import { clusterHealth, isForwarderSilent } from '../history/read/health.ts';
import { listInventory } from '../inventory/inventory.ts';
import { readBreaker, readPlacement } from '../inventory/placements.ts';
import { readRecords, type ObjectRecord } from '../inventory/records.ts';
import { identityOf } from '../manifests/manifests.ts';
import { newNotice, type EventNotice } from '../notices/notices.ts';
import { listReceivers, type Receiver } from '../notices/receivers.ts';
import { objectTopicsOf } from '../notices/surveys.ts';
import { RecordedHealth } from '../reconcile/recorded-health.ts';
import { toDoc, type Doc } from '../store/documents.ts';
import { isTransient } from '../store/errors.ts';
import type { Services } from '../store/services.ts';
import type { Table } from '../store/table.ts';
import { queueNotify, type NotifyMessage } from '../work/notify.ts';
import { tell, toldPartition, type Told } from './told.ts';
import { degradationIn, driftIn, failureIn, newsIn, type TroubleFinding, type ToldMarks } from './troubles.ts';

type ObjectsMessage = Extract<NotifyMessage, { type: 'objects' }>;

/** This stands for the bundle as a whole among the ids of its objects. */
const WHOLE_BUNDLE = '*';
const CONCURRENCY = 8;
const IDS_PER_STEP = 250;

/** What the steps of one survey share. */
interface ObjectSurvey {
  message: ObjectsMessage;
  cluster: Cluster;
  receivers: Receiver[];
  topics: Topic[];
  /** By revision number. */
  indexes: Map<number, RevisionIndex | undefined>;
}

/** Tells of the objects that have come to differ, to fail or to be Degraded. It always takes one step, and queues what it has no time for. */
export async function surveyObjects(services: Services, message: ObjectsMessage, hasTime: HasTime): Promise<void> {
  const { table } = services;
  const { bundle, after = '' } = message;
  const [receivers, cluster] = await Promise.all([listReceivers(table), findCluster(table, message.cluster)]);
  const topics = objectTopicsOf(receivers, message.cluster, bundle);
  if (cluster === undefined || topics.length === 0) return;
  const survey: ObjectSurvey = { message, cluster, receivers, topics, indexes: new Map() };
  const ids = [...new Set(message.ids ?? (await allIds(table, message)))].filter((id) => id > after).sort();
  let last: string | undefined;
  for (const some of chunked(ids, IDS_PER_STEP)) {
    if (last !== undefined && !hasTime()) return queueNotify(services, [{ ...message, after: last }]);
    await surveySome(services, survey, some);
    last = some.at(-1);
  }
}

/** An object that has left the bundle is among them for as long as something is stored as told of it. */
async function allIds(table: Table, { cluster, bundle }: ObjectsMessage): Promise<string[]> {
  const prefix = `${bundle}#`;
  const [inventory, told] = await Promise.all([
    listInventory(table, cluster, bundle),
    collect(table.query({ pk: toldPartition(cluster), prefix, only: [] })),
  ]);
  return [WHOLE_BUNDLE, ...inventory, ...told.map(({ sk }) => sk.slice(prefix.length))];
}

async function surveySome(services: Services, shared: ObjectSurvey, ids: readonly string[]): Promise<void> {
  const { table, now } = services;
  const { message, cluster, receivers, topics, indexes } = shared;
  const { bundle } = message;
  // This is read before the state, so a worker that has read an older state loses its conditional write.
  const told = await readTold(table, message, ids);
  const [assignment, records] = await Promise.all([
    readAssignment(table, bundle, cluster),
    readRecords(table, cluster.name, ids),
  ]);
  const revision = assignment?.revision;
  if (revision && topics.includes('degraded') && !indexes.has(revision.number))
    indexes.set(revision.number, await indexOf(services, revision, cluster));
  const index = revision && indexes.get(revision.number);
  let opened: Promise<RecordedHealth> | undefined;
  const history = (): Promise<RecordedHealth> =>
    (opened ??= clusterHealth(services, cluster.name).then((recording) => new RecordedHealth(services, recording)));

  const find = async (topic: Topic, id: string, record: ObjectRecord | undefined): Promise<TroubleFinding> => {
    if (id === WHOLE_BUNDLE) return topic === 'failed' ? problemIn(services, message) : 'fine';
    if (record === undefined) return 'fine';
    if (topic !== 'degraded') return topic === 'drift' ? driftIn(record) : failureIn(record);
    const entry = index?.find(id);
    if (revision === undefined || entry === undefined || entry.hook !== undefined) return 'unsure';
    return degradationIn(record, await (await history()).of(entry, record, revision.options));
  };
  const survey = async (id: string): Promise<void> => {
    const stored = records.get(id)?.value;
    const record = stored?.bundle === bundle ? stored : undefined;
    const seen = told.get(id);
    const findings = await pMap(topics, async (topic) => [topic, await find(topic, id, record)] as const);
    const { marks, news } = newsIn(findings, seen?.value.state);
    const about = { cluster: cluster.name, bundle, revision: revision?.number, object: record && identityOf(record) };
    const notices = await pMap(news, async ([type, trouble]): Promise<EventNotice> => {
      const copy = type === 'drift' && record ? await (await history()).read(record) : undefined;
      const seenAt = copy && copy.kind !== 'unknown' ? { epoch: copy.epoch, version: copy.version } : undefined;
      return newNotice(now(), { type, ...about, ...trouble }, { seenAt });
    });
    const key = { pk: toldPartition(cluster.name), sk: `${bundle}#${id}` };
    await tell(services, receivers, { key, seen }, marks, notices);
  };
  await pMap(ids, survey, { concurrency: CONCURRENCY });
}

async function readTold(
  table: Table,
  message: ObjectsMessage,
  ids: readonly string[],
): Promise<Map<string, Doc<Told<ToldMarks>>>> {
  const [pk, prefix] = [toldPartition(message.cluster), `${message.bundle}#`];
  const docs = (await table.getMany(ids.map((id) => ({ pk, sk: prefix + id })))).map(toDoc<Told<ToldMarks>>);
  return new Map(docs.map((doc) => [doc.key.sk.slice(prefix.length), doc]));
}

async function indexOf(services: Services, revision: Revision, cluster: Cluster): Promise<RevisionIndex | undefined> {
  if (!isActiveIn(revision, cluster)) return undefined;
  return readIndexFor(services, revision, cluster).catch((error: unknown) => {
    if (isTransient(error)) throw error;
    // The check has met the same error, such as a missing value, and it is told as the bundle's failure.
    return undefined;
  });
}

/** A cluster that is offline is told of as `silent`, and not once for each bundle. */
async function problemIn(services: Services, { cluster, bundle }: ObjectsMessage): Promise<TroubleFinding> {
  const placement = (await readPlacement(services.table, cluster, bundle))?.value;
  if (placement?.problem === undefined) return 'fine';
  if ((await readBreaker(services.table, cluster)) || (await isForwarderSilent(services, cluster))) return 'unsure';
  return { state: 'Failed', marks: [String(placement.revision)] };
}
