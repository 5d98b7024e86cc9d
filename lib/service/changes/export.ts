import * as v from 'valibot';
import { ObjectName, placeIn, queryOf, SCOPE, Text, tokenFor } from '../../api/changes/query.ts';
import { json, type ApiResponse, type Call } from '../../api/http.ts';
import { epochOf, openSource, parseAsOf, viewOf, wasGone, type AsOf } from '../../history/read/read.ts';
import { checkNamespace, seesNamespace } from '../../auth/scope.ts';
import { behind, unrecorded } from '../../changes/warnings.ts';
import { cleanManifest, reasonToLeaveOut, SECRET_REASON } from '../../changes/clean.ts';
import { requireCluster } from '../../clusters/clusters.ts';
import { StatusError } from '../../common/errors.ts';
import { rfc3339 } from '../../common/time.ts';
import { NamespaceName, validate } from '../../common/validate.ts';
import type { ExportPage } from '../../contract/changes.ts';
import { listStreams, type Stream } from '../../history/model/streams.ts';
import type { View } from '../../history/read/view.ts';
import { getIn } from '../../kube/json.ts';
import { objectKey, splitObjectKey } from '../../kube/resource.ts';
import { isBefore, VersionSchema } from '../../kube/version.ts';
import { describeObject } from '../../manifests/manifests.ts';
import { objectOf, type Entry } from '../../wire/entries.ts';
import { planExport, type ExportPart } from './export-plan.ts';

const MAX_PAGE_BYTES = 4 * 2 ** 20;

const PlaceSchema = v.strictObject({
  epoch: v.pipe(v.number(), v.safeInteger(), v.minValue(1)),
  resource: v.string(),
  version: VersionSchema,
  after: v.string(),
});

export const EXPORT = { kind: Text, name: v.optional(ObjectName), at: v.optional(Text), ...SCOPE };

export async function exportObjects(call: Call): Promise<ApiResponse> {
  const { table, now } = call.services;
  const query = queryOf(call, EXPORT);
  const place = await placeIn(call, PlaceSchema);
  const asOf = query.at === undefined ? {} : parseAsOf(query.at);
  const { name: cluster } = await requireCluster(table, call.param('cluster'));
  const { epoch } = await epochOf(table, cluster, asOf, place?.epoch);
  const streams = await listStreams(table, { cluster, epoch });
  const { parts, wholeNamespace } = planExport(streams, query);
  const page: ExportPage = { objects: [], leftOut: [], warnings: [] };

  if (wholeNamespace === undefined) for (const { namespace } of parts) checkNamespace(call.token, namespace);
  else checkNamespace(call.token, validate(NamespaceName, wholeNamespace, 'the namespace'));
  if (place === undefined) {
    if (wholeNamespace !== undefined) page.warnings.push(...unrecorded(streams, true));
    if (wholeNamespace !== undefined && !seesNamespace(call.token, undefined))
      page.warnings.push('the Namespace itself is left out: this token cannot read it');
  }
  const asked = parts.map(({ stream }) => stream);
  const late = query.at === undefined ? behind(asked, now()) : [];
  page.warnings.push(...late);
  // Most resources would say the same, so one speaks for all.
  let hasDoubted = late.length > 0;

  const first = place === undefined ? 0 : parts.findIndex(({ stream }) => stream.id.resource === place.resource);
  if (first < 0) throw new StatusError('the continue token names a resource that is no longer kept', 410);
  let bytes = 0;
  for (const part of parts.slice(first)) {
    const { stream, namespace, name } = part;
    const { resource } = stream.id;
    if (wholeNamespace !== undefined && !(seesNamespace(call.token, namespace) && holds(stream, streams, asOf, page)))
      continue;
    const resumed = place?.resource === resource ? place : undefined;
    const path = { group: stream.apiResource.group, resource: stream.apiResource.name };
    const source = await openSource({ call, cluster, asOf, path }, epoch);
    const view = await viewOf(
      call,
      source,
      resumed ? { match: 'exact', version: resumed.version } : { match: 'latest' },
    );
    if (source.warning !== undefined && !hasDoubted) page.warnings.push(source.warning);
    hasDoubted ||= source.warning !== undefined;
    if (name !== undefined) {
      add(page, await named(view, part, query.at), view, wholeNamespace === undefined);
      continue;
    }
    for await (const chunk of view.scan({ prefix: namespace && `${namespace}/`, after: resumed?.after })) {
      for (const entry of chunk) {
        add(page, entry, view, false);
        if ((bytes += entry.body.length) < MAX_PAGE_BYTES) continue;
        return json({
          ...page,
          continue: await tokenFor(call, { epoch, resource, version: view.version, after: entry.key }),
        });
      }
    }
  }
  return json(page);
}

/** In a whole namespace, a resource that did not exist then is passed over, and one that is not recorded is named. */
function holds(stream: Stream, all: readonly Stream[], asOf: AsOf, { warnings }: ExportPage): boolean {
  const { id, problem, seenAt, goneAt, watermark } = stream;
  if (wasGone(stream, asOf) || (goneAt !== undefined && isBefore(watermark, asOf.version ?? watermark))) return false;
  const startsLater = ({ floor, floorTime }: Stream): boolean =>
    (asOf.time ?? Infinity) < floorTime || isBefore(asOf.version ?? floor, floor);
  const hasStopped =
    problem !== undefined && (seenAt < (asOf.time ?? 0) || isBefore(watermark, asOf.version ?? watermark));
  // If history itself starts later, reading the stream gives the refusal that says so.
  const joinedLater = startsLater(stream) && stream.floorTime === stream.since && !all.every(startsLater);
  if (hasStopped) warnings.push(`${id.resource} is left out: its record stops at ${rfc3339(seenAt)}`);
  else if (joinedLater) warnings.push(`${id.resource} is left out: its record starts at ${rfc3339(stream.since)}`);
  return !hasStopped && !joinedLater;
}

async function named(view: View, { namespace, name = '' }: ExportPart, at: string | undefined): Promise<Entry> {
  const entry = await view.get(objectKey(namespace, name));
  if (entry !== undefined) return entry;
  const object = describeObject({ kind: view.apiResource.kind, namespace, name });
  throw new StatusError(
    `${object} ${at ? `did not exist at ${at}` : 'does not exist'}: "tidemark history" shows when it did`,
    404,
  );
}

function add(page: ExportPage, entry: Entry, { apiResource: shape }: View, isByName: boolean): void {
  const object = objectOf(entry, shape);
  const identity = { kind: shape.kind, ...splitObjectKey(entry.key) };
  const reason = reasonToLeaveOut(object);
  if (reason === SECRET_REASON || (reason !== undefined && !isByName)) {
    page.leftOut.push({ kind: shape.kind, name: identity.name, reason });
    return;
  }
  if (getIn(object, 'metadata', 'deletionTimestamp') !== undefined) {
    page.warnings.push(`${describeObject(identity)} was already being deleted: an earlier time may hold more`);
  }
  page.objects.push(cleanManifest(object, shape.custom !== undefined));
}
