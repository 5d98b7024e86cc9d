// The use cases behind `tidemark changes` and `tidemark history`. export.ts holds that of `tidemark export`.
import pMap from 'p-map';
import * as v from 'valibot';
import { authorize } from '../../auth/policy.ts';
import { checkNamespace, seesNamespace } from '../../auth/scope.ts';
import { fieldsBetween, objectIn } from '../../changes/describe.ts';
import {
  absencesIn,
  disconnectsBehind,
  presentAbsence,
  readDisconnects,
  withEarliest,
} from '../../changes/disconnects.ts';
import { loadEpochs, resourceNamed } from '../../changes/epochs.ts';
import { objectHistory, positionAbove } from '../../changes/object-history.ts';
import { fillPage, type PageOptions } from '../../changes/page.ts';
import { TimelinePositionSchema, type TimelinePosition } from '../../changes/position.ts';
import { quietStreams } from '../../changes/quiet.ts';
import { restorationOf } from '../../changes/restore.ts';
import { hasPart, stateOf } from '../../changes/steps.ts';
import { timeline } from '../../changes/timeline.ts';
import {
  clockWarnings,
  disconnectWarnings,
  lagWarnings,
  purgeWarnings,
  unrecordedWarnings,
  userWarnings,
} from '../../changes/warnings.ts';
import { WriteMarker } from '../../changes/writes.ts';
import { requireCluster } from '../../clusters/clusters.ts';
import { StatusError } from '../../common/errors.ts';
import { collect } from '../../common/streams.ts';
import { rfc3339 } from '../../common/time.ts';
import { Time } from '../../common/validate.ts';
import { NOISES, type ChangeDetail, type TimelinePage } from '../../contract/changes.ts';
import { currentEpoch, findEpoch } from '../../history/model/epochs.ts';
import { readStream, type Stream } from '../../history/model/streams.ts';
import { apiResourcesBetween, wasNamespaced } from '../../history/read/past-resources.ts';
import { requireView } from '../../history/read/read.ts';
import type { JsonObject } from '../../kube/json.ts';
import { objectKey } from '../../kube/resource.ts';
import type { Version } from '../../kube/version.ts';
import type { ApiResource } from '../../wire/messages.ts';
import { commitsFor } from './commits.ts';
import type { Paging, ReadCaller } from './input.ts';
import { refinementByOwners, type OwnerOptions } from './owners.ts';

const EVENTS = ['events', 'events.k8s.io/events'];

/** The cursor holds `until`, so that a range which ends "now" has the same end on every page. */
export const ChangesCursorSchema = v.strictObject({ until: Time, after: TimelinePositionSchema });

interface ListChangesInput extends PageOptions, OwnerOptions {
  cluster: string;
  since: number;
  until?: number;
  /** One or more kinds as kubectl takes them, such as `deploy,svc`. */
  kind?: string;
  namespace?: string;
  name?: string;
  /** A part of the name or, with a slash, of `namespace/name`. */
  nameContains?: string;
  managerContains?: string;
  /** Compare only the two ends of the range. */
  net: boolean;
}

/** Lists the changes in a range of time, oldest first. */
export async function listChanges(
  { services, token, deadline }: ReadCaller,
  input: ListChangesInput,
  { cursor, tokenFor }: Paging<v.InferOutput<typeof ChangesCursorSchema>>,
): Promise<TimelinePage> {
  authorize(token, 'readHistory', input.cluster);
  const { table, now } = services;
  const { since, namespace, name, net, include } = input;
  const until = cursor?.until ?? Math.min(input.until ?? Infinity, now());
  if (since > until) throw new StatusError(`the range starts at ${rfc3339(since)}, after its end at ${rfc3339(until)}`);
  if (net && input.user !== undefined)
    throw new StatusError("a net change may sum up several users' writes, so it has no user");
  if (namespace !== undefined) checkNamespace(token, namespace);
  const namespaces = namespace === undefined ? token.namespaces : [namespace];

  const cluster = await requireCluster(table, input.cluster);
  const epochs = await loadEpochs(table, cluster.name, since, until);
  const kinds = input.kind?.split(',');
  const resources =
    kinds && (await pMap(kinds, (kind) => resourceNamed(table, epochs, kind.trim()), { concurrency: 1 }));
  const isOfKind = ({ id }: Stream): boolean =>
    resources?.includes(id.resource) ?? (include.includes('events') || !EVENTS.includes(id.resource));
  const quiet = await quietStreams(table, epochs, { from: since, to: until });
  // This only picks the streams to read. Each object is then matched to the namespaces by its key (see `isWanted`).
  const isWithin = async (stream: Stream): Promise<boolean> =>
    namespaces === undefined ||
    (stream.id.resource === 'namespaces'
      ? seesNamespace(token, undefined)
      : quiet.has(stream)
        ? stream.apiResource.namespaced
        : wasNamespaced(table, stream, since, until));
  const ofKind = epochs.flatMap(({ streams }) => streams.filter(isOfKind));
  const wanted = (await pMap(ofKind, async (one) => ((await isWithin(one)) ? [one] : []), { concurrency: 16 })).flat();
  // A cluster-scoped kind within a namespace is an error, because an empty answer would mean that nothing changed.
  const outside = resources?.find((resource) => !wanted.some(({ id }) => id.resource === resource));
  if (outside !== undefined) {
    checkNamespace(token, undefined);
    throw new StatusError(`${outside} are in no namespace: leave the namespace out`);
  }
  const wantsStream = (stream: Stream): boolean => wanted.includes(stream);
  const steps = timeline(table, epochs, {
    since,
    until,
    namespaces,
    name,
    nameContains: input.nameContains,
    net,
    after: cursor?.after,
    wantsStream,
    quiet,
  });
  const marker = new WriteMarker(table, epochs, false, commitsFor(table, token));
  const refine = await refinementByOwners({ services, token }, cluster, epochs, input);
  const { items: filled, last } = await fillPage(steps, marker, { ...input, refine }, deadline);

  const part = input.managerContains;
  const items = filled.filter(
    (item) => item.type === 'gap' || part === undefined || item.managers.some((manager) => hasPart(manager, part)),
  );
  const next = last && (await tokenFor({ until, after: last }));

  const period = { from: since, to: until };
  const changed = wanted.filter((one) => one.time >= since && !quiet.has(one));
  const disconnects = await (cursor
    ? disconnectsBehind(table, changed, items)
    : readDisconnects(table, changed, period));
  const page = { items: net ? items : withEarliest(items, disconnects), continue: next };
  if (cursor !== undefined) return { ...page, warnings: [] };

  const streams = epochs.at(-1)?.streams ?? [];
  const asked = streams.filter(wantsStream);
  const ended = absencesIn(disconnects, period);
  const warnings = [
    ...lagWarnings(asked, until),
    ...(resources === undefined ? unrecordedWarnings(streams, false) : []),
    ...disconnectWarnings(ended),
    ...(input.user === undefined ? [] : await userWarnings(table, cluster.name, since)),
    ...(await clockWarnings(table, epochs, [period])),
  ];
  const absences = [...ended, ...presentAbsence(asked, until)];
  return { ...page, warnings, absences: absences.length > 0 ? absences : undefined };
}

interface ObjectHistoryInput extends PageOptions {
  cluster: string;
  kind: string;
  namespace?: string;
  name: string;
  /** Together, these start the list at the object's change at that version, or its last one before. */
  epoch?: number;
  version?: Version;
}

/**
 * Lists the changes of one object, newest first. As with kubectl, the namespace is ignored for a cluster-scoped
 * resource. So if a CRD was made again with the other scope, the name is followed through both.
 */
export async function listObjectHistory(
  { services: { table, now }, token, deadline }: ReadCaller,
  input: ObjectHistoryInput,
  { cursor, tokenFor }: Paging<TimelinePosition>,
): Promise<TimelinePage> {
  authorize(token, 'readHistory', input.cluster);
  const epochs = await loadEpochs(table, (await requireCluster(table, input.cluster)).name, 0, Infinity);
  const resource = await resourceNamed(table, epochs, input.kind);
  const ofKind = epochs.flatMap(({ streams }) => streams.filter(({ id }) => id.resource === resource));
  const past = await pMap(ofKind, (one) => collect(apiResourcesBetween(table, one, 0, Infinity)), { concurrency: 4 });
  const scopes = new Set(past.flat().map(({ namespaced }) => namespaced));
  const namespace = scopes.has(true) ? (input.namespace ?? 'default') : undefined;
  checkNamespace(token, namespace);
  // A token that is limited to namespaces always gets a key with its namespace, which no cluster-scoped object has.
  const seesAll = seesNamespace(token, undefined);
  const keyIn = ({ namespaced }: ApiResource): string =>
    objectKey(namespaced || !seesAll ? namespace : undefined, input.name);
  const steps = objectHistory(table, epochs, resource, keyIn, cursor ?? firstPosition(input));
  const marker = new WriteMarker(table, epochs, true, commitsFor(table, token));
  const { items, last } = await fillPage(steps, marker, input, deadline);
  const times = items.map(({ time }) => ({ from: time, to: time }));
  const warnings = [
    ...(cursor === undefined ? lagWarnings(ofKind.slice(-1), now()) : []),
    ...(cursor === undefined && scopes.size > 1 ? [scopeWarning(resource, seesAll)] : []),
    ...(cursor === undefined && input.user !== undefined ? await userWarnings(table, input.cluster, 0) : []),
    ...(cursor === undefined ? await purgeWarnings(table, ofKind, ({ apiResource }) => keyIn(apiResource)) : []),
    ...(await clockWarnings(table, epochs, times)),
  ];
  const dated = withEarliest(items, await disconnectsBehind(table, ofKind, items));
  return { items: dated, continue: last && (await tokenFor(last)), warnings };
}

function firstPosition({ epoch, version }: ObjectHistoryInput): TimelinePosition | undefined {
  if (epoch !== undefined && version !== undefined) return positionAbove(epoch, version);
  if (epoch === undefined && version === undefined) return undefined;
  throw new StatusError('epoch and version go together: give both or neither');
}

function scopeWarning(resource: string, seesAll: boolean): string {
  const then = seesAll ? 'this shows the object of that name in no namespace' : 'this token cannot read them';
  return `${resource} have been both namespaced and cluster-scoped: while they are cluster-scoped, ${then}`;
}

/** These members name a change in the same way as an item of a timeline does. */
interface GetChangeInput {
  cluster: string;
  epoch: number;
  resource: string;
  namespace?: string;
  name: string;
  version: Version;
  beforeVersion?: Version;
}

/** Returns one change in full, with the object before and after it. */
export async function getChange(
  { services: { table }, token }: ReadCaller,
  { cluster, epoch, resource, namespace, name, version, beforeVersion }: GetChangeInput,
): Promise<ChangeDetail> {
  authorize(token, 'readHistory', cluster);
  checkNamespace(token, namespace);
  const id = { cluster: (await requireCluster(table, cluster)).name, epoch, resource };
  const stream = (await findEpoch(table, id)) && (await readStream(table, id));
  if (stream === undefined) throw new StatusError(`epoch ${epoch} of ${resource} is not kept`, 410);
  const at = async (wanted: Version | undefined): Promise<JsonObject | undefined> => {
    const view = wanted === undefined ? undefined : await requireView(table, stream, wanted);
    return view && objectIn(stateOf(await view.get(objectKey(namespace, name)), view.apiResource));
  };
  const [before, after] = await Promise.all([at(beforeVersion), at(version)]);
  const detail = { before, after, fields: fieldsBetween(before, after, NOISES) };
  if (before === undefined || after !== undefined) return detail;
  const exportAt = (await currentEpoch(table, id.cluster))?.epoch === epoch ? beforeVersion : undefined;
  return { ...detail, restoration: restorationOf(before, stream.apiResource.custom !== undefined, exportAt) };
}
