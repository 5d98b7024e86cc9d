// Exports objects from history as manifests that can be applied again.
import * as v from 'valibot';
import { authorize } from '../../auth/policy.ts';
import { checkNamespace, seesNamespace } from '../../auth/scope.ts';
import { cleanManifest, reasonToLeaveOut, SECRET_REASON } from '../../changes/clean.ts';
import { lagWarnings, unrecordedWarnings } from '../../changes/warnings.ts';
import { requireCluster } from '../../clusters/clusters.ts';
import { StatusError } from '../../common/errors.ts';
import { rfc3339 } from '../../common/time.ts';
import { NamespaceName, validate } from '../../common/validate.ts';
import type { ExportPage } from '../../contract/changes.ts';
import { listStreams, type Stream } from '../../history/model/streams.ts';
import { missingCrdBehind } from '../../history/read/crds.ts';
import { epochOf, openSource, viewOf, wasGone, type AsOf } from '../../history/read/read.ts';
import type { View } from '../../history/read/view.ts';
import { getIn } from '../../kube/json.ts';
import { objectKey, splitObjectKey } from '../../kube/resource.ts';
import { isRedacted } from '../../kube/sensitive.ts';
import { isBefore, VersionSchema, type Version } from '../../kube/version.ts';
import { describeObject } from '../../manifests/manifests.ts';
import { objectOf, type Entry } from '../../wire/entries.ts';
import { planExport, type ExportPart } from './export-plan.ts';
import type { Paging, ReadCaller } from './input.ts';

const MAX_PAGE_BYTES = 4 * 2 ** 20;

/** The next page continues in `resource` after the key `after`, at the same version as the page before it. */
export const ExportCursorSchema = v.strictObject({
  epoch: v.pipe(v.number(), v.safeInteger(), v.minValue(1)),
  resource: v.string(),
  version: VersionSchema,
  after: v.string(),
});

interface ExportInput {
  cluster: string;
  kind: string;
  name?: string;
  namespace?: string;
  asOf: AsOf;
  /** `asOf` as the user wrote it, for messages. It is absent in an export of the present. */
  at?: string;
}

export async function exportObjects(
  caller: ReadCaller,
  input: ExportInput,
  { cursor, tokenFor }: Paging<v.InferOutput<typeof ExportCursorSchema>>,
): Promise<ExportPage> {
  authorize(caller.token, 'readHistory', input.cluster);
  const { table, now } = caller.services;
  const { asOf } = input;
  const { name: cluster } = await requireCluster(table, input.cluster);
  const { epoch } = await epochOf(table, cluster, asOf, cursor?.epoch);
  const streams = await listStreams(table, { cluster, epoch });
  const { parts, wholeNamespace } = await planExport(table, streams, input);
  const page: ExportPage = { objects: [], leftOut: [], warnings: [] };

  if (wholeNamespace === undefined) for (const { namespace } of parts) checkNamespace(caller.token, namespace);
  else checkNamespace(caller.token, validate(NamespaceName, wholeNamespace, 'the namespace'));
  if (cursor === undefined) {
    if (wholeNamespace !== undefined) page.warnings.push(...unrecordedWarnings(streams, true));
    if (wholeNamespace !== undefined && !seesNamespace(caller.token, undefined))
      page.warnings.push('the Namespace itself is left out: this token cannot read it');
  }
  const asked = parts.map(({ stream }) => stream);
  const late = input.at === undefined ? lagWarnings(asked, now()) : [];
  page.warnings.push(...late);
  // Most resources would give the same warning, so only the first is reported.
  let hasWarned = late.length > 0;

  const first = cursor === undefined ? 0 : parts.findIndex(({ stream }) => stream.id.resource === cursor.resource);
  if (first < 0) throw new StatusError('the continue token names a resource that is no longer kept', 410);
  let bytes = 0;
  for (const part of parts.slice(first)) {
    const { stream, namespace, name } = part;
    const { resource } = stream.id;
    if (
      wholeNamespace !== undefined &&
      !(seesNamespace(caller.token, namespace) && shouldRead(stream, streams, asOf, page))
    )
      continue;
    const resumed = cursor?.resource === resource ? cursor : undefined;
    const opened = await openPart(caller, { cluster, asOf, resource, epoch }, resumed?.version);
    if ('missingCrd' in opened) {
      if (wholeNamespace === undefined) throw opened.missingCrd;
      continue;
    }
    const { view, warning } = opened;
    if (wholeNamespace === undefined && view.apiResource.namespaced !== (namespace !== undefined))
      throw new StatusError(`${resource} changed their scope during the export: try again`, 409);
    if (warning !== undefined && !hasWarned) page.warnings.push(warning);
    hasWarned ||= warning !== undefined;
    if (name !== undefined) {
      add(page, await named(view, part, input.at), view, wholeNamespace === undefined);
      continue;
    }
    for await (const chunk of view.scan({ prefix: namespace && `${namespace}/`, after: resumed?.after })) {
      for (const entry of chunk) {
        add(page, entry, view, false);
        if ((bytes += entry.body.length) < MAX_PAGE_BYTES) continue;
        return { ...page, continue: await tokenFor({ epoch, resource, version: view.version, after: entry.key }) };
      }
    }
  }
  return page;
}

async function openPart(
  caller: ReadCaller,
  target: { cluster: string; resource: string; asOf: AsOf; epoch: number },
  version: Version | undefined,
): Promise<{ view: View; warning: string | undefined } | { missingCrd: StatusError }> {
  try {
    const source = await openSource(caller, target);
    const view = await viewOf(
      caller,
      source,
      version === undefined ? { match: 'latest' } : { match: 'exact', version },
    );
    return { view, warning: source.warning };
  } catch (error) {
    const missingCrd = await missingCrdBehind(error, caller.services.table, target);
    if (missingCrd === undefined) throw error;
    return { missingCrd };
  }
}

/**
 * Whether the export of a whole namespace reads this stream. A resource that did not exist at that time is skipped
 * silently. One that was not being recorded is skipped with a warning.
 */
function shouldRead(stream: Stream, all: readonly Stream[], asOf: AsOf, { warnings }: ExportPage): boolean {
  const { id, problem, seenAt, goneAt, watermark } = stream;
  if (wasGone(stream, asOf) || (goneAt !== undefined && isBefore(watermark, asOf.version ?? watermark))) return false;
  const startsLater = ({ floor, floorTime }: Stream): boolean =>
    (asOf.time ?? Infinity) < floorTime || isBefore(asOf.version ?? floor, floor);
  const hasStopped =
    problem !== undefined && (seenAt < (asOf.time ?? 0) || isBefore(watermark, asOf.version ?? watermark));
  // If all of history starts later, the stream is not skipped, so that reading it fails with a 410 that says so.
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

function add(page: ExportPage, entry: Entry, { apiResource }: View, isByName: boolean): void {
  const object = objectOf(entry, apiResource);
  const identity = { kind: apiResource.kind, ...splitObjectKey(entry.key) };
  const reason = reasonToLeaveOut(object);
  const leaveOut = (why: string): void =>
    void page.leftOut.push({ kind: apiResource.kind, name: identity.name, reason: why });
  if (reason === SECRET_REASON || (reason !== undefined && !isByName)) return leaveOut(reason);
  const manifest = cleanManifest(object, apiResource.custom !== undefined);
  // Without the field it would be no safer to apply, since `kubectl apply` could then remove the live value.
  if (isRedacted(manifest)) return leaveOut('some of their values are redacted');
  if (getIn(object, 'metadata', 'deletionTimestamp') !== undefined) {
    page.warnings.push(`${describeObject(identity)} was already being deleted: an earlier time may hold more`);
  }
  page.objects.push(manifest);
}
