// The wanted and live values behind "it differs in …". They are worked out on request from the manifest and history, so
// that no value is stored a second time, and a viewer needs no job in the cluster.
import { authorize } from '../../auth/policy.ts';
import { readManifest, readRevisionIndex } from '../../bundles/contents.ts';
import { changedFields } from '../../changes/fields.ts';
import { shortened } from '../../changes/shorten.ts';
import { StatusError } from '../../common/errors.ts';
import type { DriftedFields } from '../../contract/status.ts';
import { clusterHealth } from '../../history/read/health.ts';
import { readRecordsOf } from '../../inventory/records.ts';
import { printJson, type JsonObject } from '../../kube/json.ts';
import { isSensitive, REDACTED } from '../../kube/sensitive.ts';
import { describeObject, objectId, type Identity } from '../../manifests/manifests.ts';
import { editObject } from '../../patch/edit.ts';
import { printPath } from '../../patch/field.ts';
import { merge } from '../../patch/merge.ts';
import { inferSchema } from '../../patch/schema.ts';
import { RecordedHealth } from '../../reconcile/recorded-health.ts';
import type { Caller } from '../caller.ts';
import { hiderFor, revisionToShow, withValues } from './show.ts';

/** It needs what reading the manifests needs, and shows nothing that they or history would hide. */
export async function getDrift(
  caller: Caller,
  bundle: string,
  cluster: string,
  object: Identity,
): Promise<DriftedFields> {
  authorize(caller.token, 'readRevisions');
  const { services } = caller;
  const { revision, forCluster } = await revisionToShow(caller, bundle, undefined, cluster);
  const entry = (await readRevisionIndex(services, revision)).find(objectId(object));
  if (entry === undefined) throw new StatusError(`the bundle "${bundle}" has no ${describeObject(object)}`, 404);
  const record = (await readRecordsOf(services.table, cluster, [entry]))(entry);
  if (forCluster === undefined || record?.bundle !== bundle || isSensitive(entry)) return { fields: [] };
  const copy = await new RecordedHealth(services, await clusterHealth(services, cluster)).read(record);
  if (copy.kind !== 'found' || copy.object['apiVersion'] !== entry.apiVersion) return { fields: [] };
  const stored = await readManifest(services, bundle, entry);
  const hide = await hiderFor(services.table);
  const manifest = hide(withValues(stored, entry, forCluster), entry);
  const fields = changedFields(copy.object, withNamedFields(copy.object, manifest, record.status.reason ?? ''), []);
  return {
    fields: shortened(
      fields.filter((field) => !printJson([field.old, field.new]).includes(REDACTED)),
      'true',
    ),
  };
}

/**
 * Gives the live object with the manifest's values in the fields that the last check named. Only a check knows which
 * differences are drift, and which are a server's normalization or an autoscaler's.
 */
function withNamedFields(live: JsonObject, manifest: JsonObject, reason: string): JsonObject {
  const isNamed = (path: string): boolean => [',', ';', ':'].some((end) => `${reason},`.includes(` ${path}${end}`));
  const { edit } = merge({
    manifest,
    live,
    schema: inferSchema(live),
    applied: {},
    normalized: new Set(),
    predecessors: [],
    conflicting: new Set(),
    ignoredBecause: ({ path }) =>
      path.some((_, depth) => isNamed(printPath(path.slice(0, depth + 1)))) ? undefined : 'it has not drifted',
  });
  return edit === undefined ? live : editObject(live, edit);
}
