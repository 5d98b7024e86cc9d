// The use cases behind `tidemark purge` and `tidemark purges`.
import pMap from 'p-map';
import { authorize } from '../../auth/policy.ts';
import { checkNamespace, seesNamespace } from '../../auth/scope.ts';
import { authorOf } from '../../auth/tokens.ts';
import { loadEpochs, resourceNamed } from '../../changes/epochs.ts';
import { listClusters, requireCluster } from '../../clusters/clusters.ts';
import { timeFor, type HasTime } from '../../common/deadline.ts';
import { StatusError } from '../../common/errors.ts';
import { firstOf } from '../../common/streams.ts';
import { SECOND } from '../../common/time.ts';
import { backoff, sleep } from '../../common/wait.ts';
import type { PurgeInfo, PurgeReply, PurgeRequest, PurgeSubject } from '../../contract/purges.ts';
import { listEpochs } from '../../history/model/epochs.ts';
import { readHead, type Head } from '../../history/model/head.ts';
import { streamName, streamPartition } from '../../history/model/keys.ts';
import { lifeOf } from '../../history/model/mask.ts';
import { addPurge, checkRoom, listPurges, markPurged, needsErasing, type Purge } from '../../history/model/purges.ts';
import { readStream, type Stream } from '../../history/model/streams.ts';
import { isCurrent } from '../../history/read/health.ts';
import { wasNamespaced } from '../../history/read/past-resources.ts';
import { requireView } from '../../history/read/read.ts';
import { getIn, parseUnlessTooDeep, type JsonObject } from '../../kube/json.ts';
import { hidesPath, parseRedactedPath } from '../../kube/redaction-rules.ts';
import { objectKey, splitObjectKey } from '../../kube/resource.ts';
import { isBefore, isVersion, laterOf, unpadVersion, type Version } from '../../kube/version.ts';
import { blobPartition } from '../../store/blobs.ts';
import type { Table } from '../../store/table.ts';
import { queueErasing } from '../../work/compact.ts';
import type { Caller } from '../caller.ts';
import type { ReadCaller } from '../changes/input.ts';
import { scrubOwnRecords } from './own-records.ts';
import { searchRevisions } from './revisions.ts';
import { searchHistory, valuesIn } from './search.ts';
import { unreachedNotes } from './unreached.ts';

/** A little more than the time between two heartbeats on AWS. */
const LONGEST_WAIT = 35 * SECOND;
const LONGEST_SEARCH = 20 * SECOND;

/** Hides an object's values in every recorded version, and queues their erasing. It is safe to repeat. */
export async function purgeObject(caller: ReadCaller, name: string, request: PurgeRequest): Promise<PurgeReply> {
  const { services, token, deadline } = caller;
  const { table, now } = services;
  const { field, dryRun } = request;
  authorize(token, 'purgeHistory', name);
  const paths = field === undefined ? undefined : [parseRedactedPath(field)];
  const registered = await requireCluster(table, name);
  const cluster = registered.name;
  const share = (most: number): HasTime => timeFor(Math.min(most, (deadline - Date.now()) / 4));

  const named = await subjectOf(table, cluster, request);
  const { subject } = named;
  const { resource, kind, namespace } = subject;
  checkNamespace(token, namespace);
  const startedAt = now();
  if (!dryRun) await awaitPresent(caller, named.stream, startedAt, share(LONGEST_WAIT));

  const epochs = await loadEpochs(table, cluster, 0, Infinity);
  const stream =
    epochs.flatMap(({ streams }) => streams).findLast(({ id }) => id.resource === resource) ?? named.stream;
  const key = objectKey(namespace, subject.name);
  const target = { resource, key, paths };
  const purges = await listPurges(table, cluster, resource);
  const equal = purges.findLast((one) => one.key === key && one.field === field);
  const found = await searchHistory(table, epochs, target, equal?.copies ?? [], () => share(LONGEST_SEARCH));
  if (!found.exists && found.searchedAll) {
    const hint = namespace === request.namespace || namespace === undefined ? '' : '. For another namespace, pass -n';
    throw new StatusError(`history holds no ${kind} ${key}${hint}`, 404);
  }
  // A hidden boolean or time reads as null, so a field that was purged before may no longer be found.
  if (found.versions === 0 && found.searchedAll && equal === undefined) {
    const hint = found.likely === undefined ? ': see "tidemark history"' : `. Did you mean ${found.likely}?`;
    throw new StatusError(`no recorded version of ${kind} ${key} has a value at ${field}${hint}`, 404);
  }
  if (found.isSpelledOut) {
    throw new StatusError(
      'the path holds a value that it would hide, and a path is kept and shown in "tidemark purges". ' +
        'Pick the element by its position, as in args[2], or every element with [*]',
    );
  }

  const view = await requireView(table, stream, stream.watermark);
  const entry = await view.get(key);
  const newest = entry && (parseUnlessTooDeep(entry.body) as JsonObject | undefined);
  const hasField = entry !== undefined && (newest === undefined || valuesIn(newest, target) !== undefined);
  const { versions, searchedAll, uids, values, copies, foundAllCopies } = found;
  const liveCopies = copies
    .filter(({ at }) => getIn(newest, ...at) !== undefined)
    .filter(({ before }) => before === undefined || isBefore(entry?.version ?? before, before));
  const live = hasField || liveCopies.length > 0;
  const upTo = await lastStoredVersion(table, stream);
  // A new purge ends every watch of the resource, and counts toward its limit.
  const isCovered = equal?.epoch === stream.id.epoch && !isBefore(equal.upTo, upTo);
  const reused = !found.isShown && (isCovered || (searchedAll && upTo === stream.watermark)) ? equal : undefined;
  if (reused === undefined) checkRoom(purges, target);
  const object = { apiVersion: stream.apiVersion, kind, namespace, name: subject.name };
  const revisions = await searchRevisions(caller, { cluster, object, target }, share(LONGEST_SEARCH));
  const isBehind = dryRun ? !isCurrent(stream, now()) : stream.seenAt < startedAt;
  const recordedUntil = isBehind && stream.goneAt === undefined ? stream.seenAt : undefined;
  const isOnAws = services.stack !== undefined;
  const hasRule = ({ redact = [] }: { redact?: readonly string[] | undefined }): boolean =>
    paths?.every((path) => hidesPath(redact, subject, path)) ?? false;
  const notes = unreachedNotes({
    cluster,
    subject,
    live: hasField,
    hasRule: hasRule(registered),
    isHiddenInShow: (await listClusters(table)).some(hasRule),
    liveCopies,
    foundAllCopies,
    revisions,
    recordedUntil,
    isOnAws,
  });
  const unreached = { live, revisions: revisions.holding, notes };
  const reply = { cluster, subject, versions, searchedAll, upTo, unreached };
  if (dryRun) return reply;

  // Once the values are hidden, a second attempt could not find them to seek their copies. So the records come first,
  // and then again for what a worker has copied meanwhile.
  const own = { cluster: registered, object, values, failed: revisions.failed };
  await scrubOwnRecords(services, own);
  const liveUid = entry && (live || upTo !== stream.watermark) ? lifeOf(entry).uid : undefined;
  const reach = { epoch: stream.id.epoch, upTo, uids, liveUid, copies };
  const purge =
    reused ??
    (await addPurge(table, cluster, { resource, kind, key, field, by: authorOf(token), at: now(), ...reach }));
  const heads: Head[] = [];
  for (const { epoch } of await listEpochs(table, cluster)) {
    const head = await markPurged(table, { cluster, epoch, resource }, purge.number);
    if (head !== undefined) heads.push(head);
  }
  await scrubOwnRecords(services, own);
  await queueErasing(services, heads.filter(needsErasing));
  services.log.info('purged', { cluster, resource, key, field, by: purge.by });
  return { ...reply, purge: infoOf(purge, heads) };
}

/** Lists a cluster's purges, oldest first. */
export async function getPurges({ services: { table }, token }: Caller, cluster: string): Promise<PurgeInfo[]> {
  authorize(token, 'readHistory', cluster);
  await requireCluster(table, cluster);
  const [all, epochs] = await Promise.all([listPurges(table, cluster), listEpochs(table, cluster)]);
  const purges = all.filter(({ key }) => seesNamespace(token, splitObjectKey(key).namespace));
  const resources = [...new Set(purges.map(({ resource }) => resource))];
  const ids = epochs.flatMap(({ epoch }) => resources.map((resource) => ({ cluster, epoch, resource })));
  const heads = (await pMap(ids, (id) => readHead(table, id), { concurrency: 16 })).filter((one) => one !== undefined);
  return purges.map((purge) => infoOf(purge, heads)).sort((a, b) => a.at - b.at);
}

function infoOf({ resource, number, kind, key, field, by, at }: Purge, all: readonly Head[]): PurgeInfo {
  const heads = all.filter(({ id }) => id.resource === resource);
  const isHidden = heads.every(({ id }) => (id.purged ?? 0) >= number);
  // A pass that is due or under way does not say which purge it is for, so it counts for all.
  const state = !isHidden ? 'Incomplete' : heads.some(needsErasing) ? 'Erasing' : 'Erased';
  return { resource, number, kind, ...splitObjectKey(key), field, by, at, state };
}

/** As with kubectl, the namespace is ignored for a kind that never had one. `stream` is the resource's newest. */
async function subjectOf(
  table: Table,
  cluster: string,
  request: PurgeRequest,
): Promise<{ subject: PurgeSubject; stream: Stream }> {
  const epochs = await loadEpochs(table, cluster, 0, Infinity);
  const resource = await resourceNamed(table, epochs, request.kind);
  const streams = epochs.flatMap((epoch) => epoch.streams.filter(({ id }) => id.resource === resource));
  const stream = streams.at(-1);
  if (stream === undefined) throw new StatusError(`${resource} is not recorded`, 404);
  const { kind, namespaced } = stream.apiResource;
  const hadOne = (await pMap(streams, (one) => wasNamespaced(table, one, 0, Infinity))).includes(true);
  const namespace = namespaced ? (request.namespace ?? 'default') : hadOne ? request.namespace : undefined;
  return { subject: { resource, kind, namespace, name: request.name, field: request.field }, stream };
}

/** The user has often just changed the object. A version that is still on its way would escape the purge. */
async function awaitPresent(caller: ReadCaller, first: Stream, time: number, hasTime: HasTime): Promise<void> {
  const { services, signal } = caller;
  let stream: Stream | undefined = first;
  for (let attempt = 0; stream !== undefined && stream.seenAt < time; attempt++) {
    if (stream.goneAt !== undefined || !isCurrent(stream, services.now()) || !hasTime() || signal.aborted) return;
    await sleep(backoff(attempt, 50, 500), signal);
    stream = await readStream(services.table, first.id);
  }
}

/** Batches beyond a hole in the log, and blobs that lack parts, are not readable yet. They are older than the purge. */
async function lastStoredVersion(table: Table, { id, watermark }: Stream): Promise<Version> {
  let last = watermark;
  for (const pk of [streamPartition('log', id), streamPartition('pending', id), blobPartition(streamName(id))]) {
    const item = await firstOf(table.query({ pk, descending: true, pageSize: 1, only: [] }));
    const version = item && unpadVersion(item.sk.slice(0, item.sk.indexOf('#')));
    if (isVersion(version)) last = laterOf(last, version);
  }
  return last;
}
