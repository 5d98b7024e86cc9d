import * as v from 'valibot';
import {
  count,
  Flag,
  ObjectName,
  PAGING,
  placeIn,
  queryOf,
  SCOPE,
  Text,
  TimeText,
  tokenFor,
} from '../../api/changes/query.ts';
import { json, type ApiResponse, type Call } from '../../api/http.ts';
import { redactionWarning, warningHeaders } from '../../api/kube/warning.ts';
import { checkNamespace, seesNamespace } from '../../auth/scope.ts';
import { requireView } from '../../changes/between.ts';
import { disconnects, behind, unrecorded, wrongClocks } from '../../changes/warnings.ts';
import { fieldsBetween, objectIn } from '../../changes/describe.ts';
import { loadEpochs, resourceNamed, type LoadedEpoch } from '../../changes/epochs.ts';
import { objectHistory } from '../../changes/object-history.ts';
import { OrderSchema } from '../../changes/position.ts';
import { fillPage } from '../../changes/page.ts';
import { stateOf } from '../../changes/steps.ts';
import { timeline } from '../../changes/timeline.ts';
import { WriteMarker } from '../../changes/writes.ts';
import { requireCluster } from '../../clusters/clusters.ts';
import { StatusError } from '../../common/errors.ts';
import { rfc3339 } from '../../common/time.ts';
import { Time } from '../../common/validate.ts';
import { NOISES, type ChangeDetail, type TimelinePage } from '../../contract/changes.ts';
import { findEpoch } from '../../history/model/epochs.ts';
import { readStream, type Stream } from '../../history/model/streams.ts';
import type { JsonObject } from '../../kube/json.ts';
import { objectKey, ResourceIdSchema } from '../../kube/resource.ts';
import { VersionSchema, type Version } from '../../kube/version.ts';

const EVENTS = ['events', 'events.k8s.io/events'];

async function erasOf({ services: { table }, param }: Call, since: number, until: number): Promise<LoadedEpoch[]> {
  return loadEpochs(table, (await requireCluster(table, param('cluster'))).name, since, until);
}

/** `resources` are those whose values the reply holds. */
function reply(body: TimelinePage | ChangeDetail, resources: readonly string[]): ApiResponse {
  const response = json(body);
  return { ...response, headers: { ...response.headers, ...warningHeaders(redactionWarning(resources)) } };
}

function pageReply(page: TimelinePage): ApiResponse {
  return reply(
    page,
    page.items.flatMap((item) => (item.type === 'change' ? item.resource : [])),
  );
}

export const CHANGES = {
  ...PAGING,
  since: TimeText,
  until: v.optional(TimeText),
  kind: v.optional(Text),
  name: v.optional(ObjectName),
  net: Flag,
};

export async function changes(call: Call): Promise<ApiResponse> {
  const { table, now } = call.services;
  const query = queryOf(call, CHANGES);
  const { since, namespace, include } = query;
  const place = await placeIn(call, v.strictObject({ until: Time, after: OrderSchema }));
  const until = place?.until ?? Math.min(query.until ?? Infinity, now());
  if (since > until) throw new StatusError(`the range starts at ${rfc3339(since)}, after its end at ${rfc3339(until)}`);
  if (namespace !== undefined) checkNamespace(call.token, namespace);
  const namespaces = namespace === undefined ? call.token.namespaces : [namespace];

  const eras = await erasOf(call, since, until);
  const resources = query.kind?.split(',').map((kind) => resourceNamed(eras, kind.trim()));
  const isWithin = ({ id, apiResource: shape }: Stream): boolean =>
    namespaces === undefined ||
    shape.namespaced ||
    (id.resource === 'namespaces' && seesNamespace(call.token, undefined));
  const ofKind = eras.flatMap(({ streams }) => streams.filter(({ id }) => resources?.includes(id.resource)));
  // An empty answer would say that nothing changed.
  const outside = resources?.find((resource) => !ofKind.some((one) => one.id.resource === resource && isWithin(one)));
  if (outside !== undefined) {
    checkNamespace(call.token, undefined);
    throw new StatusError(`${outside} are in no namespace: leave the namespace out`);
  }
  const isAsked = (stream: Stream): boolean =>
    isWithin(stream) &&
    (resources === undefined
      ? include.includes('events') || !EVENTS.includes(stream.id.resource)
      : ofKind.includes(stream));
  const steps = timeline(table, eras, { ...query, until, namespaces, after: place?.after, isAsked });
  const { items, last } = await fillPage(steps, new WriteMarker(table, eras, false), query, call.deadline);

  const streams = eras.at(-1)?.streams ?? [];
  const asked = streams.filter(isAsked);
  const warnings = async (): Promise<string[]> => [
    ...behind(asked, until),
    ...(resources === undefined ? unrecorded(streams, false) : []),
    ...(await disconnects(table, asked, since, until)),
    ...(await wrongClocks(table, eras, [{ from: since, to: until }])),
  ];
  const next = last && (await tokenFor(call, { until, after: last }));
  return pageReply({ items, continue: next, warnings: place === undefined ? await warnings() : [] });
}

export const HISTORY = { kind: Text, name: ObjectName, ...PAGING };

export async function history(call: Call): Promise<ApiResponse> {
  const { table, now } = call.services;
  const query = queryOf(call, HISTORY);
  const before = await placeIn(call, OrderSchema);
  const eras = await erasOf(call, 0, Infinity);
  const resource = resourceNamed(eras, query.kind);
  const newest = eras.flatMap(({ streams }) => streams.filter(({ id }) => id.resource === resource)).slice(-1);
  const namespace = newest[0]?.apiResource.namespaced ? (query.namespace ?? 'default') : undefined;
  checkNamespace(call.token, namespace);
  const steps = objectHistory(table, eras, resource, objectKey(namespace, query.name), before);
  const { items, last } = await fillPage(steps, new WriteMarker(table, eras, true), query, call.deadline);
  const times = items.map(({ time }) => ({ from: time, to: time }));
  const warnings = [...(before === undefined ? behind(newest, now()) : []), ...(await wrongClocks(table, eras, times))];
  return pageReply({ items, continue: last && (await tokenFor(call, last)), warnings });
}

export const CHANGE = {
  namespace: SCOPE.namespace,
  name: ObjectName,
  resource: ResourceIdSchema,
  epoch: count(999_999),
  version: VersionSchema,
  beforeVersion: v.optional(VersionSchema),
};

export async function change(call: Call): Promise<ApiResponse> {
  const { table } = call.services;
  const { namespace, name, resource, epoch, version, beforeVersion } = queryOf(call, CHANGE);
  checkNamespace(call.token, namespace);
  const id = { cluster: (await requireCluster(table, call.param('cluster'))).name, epoch, resource };
  const stream = (await findEpoch(table, id)) && (await readStream(table, id));
  if (stream === undefined) throw new StatusError(`epoch ${epoch} of ${resource} is not kept`, 410);
  const at = async (wanted: Version | undefined): Promise<JsonObject | undefined> => {
    const view = wanted === undefined ? undefined : await requireView(table, stream, wanted);
    return view && objectIn(stateOf(await view.get(objectKey(namespace, name)), view.apiResource));
  };
  const [before, after] = await Promise.all([at(beforeVersion), at(version)]);
  return reply({ before, after, fields: fieldsBetween(before, after, NOISES) }, [resource]);
}
