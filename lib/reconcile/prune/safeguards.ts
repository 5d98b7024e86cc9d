// Inspects the live copy of a dropped object that the revisions allow to be deleted. What would go with it is in
// cascade.ts.
import { managingTool } from '../../apply/adoption.ts';
import { findBundle, isExpired, revisionsFrom } from '../../bundles/bundles.ts';
import { possibleIds, readRevisionIndex, type RevisionIndex } from '../../bundles/contents.ts';
import { StatusError } from '../../common/errors.ts';
import type { ObjectRecord } from '../../inventory/records.ts';
import { FIELD_MANAGER, isPausedByAnnotation, PAUSED_ANNOTATION } from '../../kube/annotations.ts';
import { ApiServerError } from '../../kube/client.ts';
import { listIn, textIn, type JsonObject } from '../../kube/json.ts';
import { keepMarkOf } from '../../manifests/keep-marks.ts';
import { objectId } from '../../manifests/manifests.ts';
import { isObjectFailure, type ReconcileContext } from '../context.ts';
import type { ActiveBundle } from '../bundle-owners.ts';
import { adviceToDelete, type KeepAction } from './dropped.ts';
import { lookUp, type LiveObject } from './lookup.ts';

/** The kind is `release` if the object is gone or replaced, or if a revision names it under another API group. */
export type Inspection = { kind: 'release' } | KeepAction | ({ kind: 'delete' } & LiveObject);

/** A dropped object's last manifest is looked for in this many revisions. */
export const MOST_REVISIONS = 100;

export async function inspect(
  context: ReconcileContext,
  record: ObjectRecord,
  owners: readonly ActiveBundle[],
): Promise<Inspection> {
  const found = await lookUp(context, record);
  if (found === undefined) return { kind: 'release' };
  const { uid, object: live } = found;
  if (uid !== record.uid && !(record.intent && wasWrittenByUs(live))) return { kind: 'release' };
  if (await isNamedByAlias(context, record, uid, owners)) return { kind: 'release' };

  const keep = { kind: 'keep', version: textIn(live, 'metadata', 'resourceVersion') } as const;
  const keepMark = await markOfLastManifest(context, record);
  if (keepMark !== undefined) return { ...keep, reason: `its last manifest has ${keepMark}`, keepMark };
  const mark = keepMarkOf(live);
  if (mark !== undefined) return { ...keep, reason: `it has ${mark}` };
  if (isPausedByAnnotation(live)) return { ...keep, reason: `it has the annotation ${PAUSED_ANNOTATION}` };
  // Users hand an object to another tool by dropping it. A `--prune` months later must not delete it from under that
  // tool.
  const other = context.desired.options.takeOver ? undefined : managingTool(live, undefined);
  if (other !== undefined) {
    return {
      ...keep,
      reason: `${other.tool} manages it: ${other.sign} (${adviceToDelete(context.desired, '--take-over')})`,
    };
  }
  return { kind: 'delete', ...found };
}

export function wasWrittenByUs(live: JsonObject): boolean {
  return listIn(live, 'metadata', 'managedFields').some((entry) => textIn(entry, 'manager') === FIELD_MANAGER);
}

/** One object can be served in two groups, as an Event is in `v1` and `events.k8s.io/v1`. Only its uid shows that. */
async function isNamedByAlias(
  context: ReconcileContext,
  record: ObjectRecord,
  uid: string,
  owners: readonly ActiveBundle[],
): Promise<boolean> {
  const namesakes = owners
    .flatMap(({ index }) => index.all.filter(({ name }) => name === record.name))
    .filter((entry) => entry.namespace === record.namespace && objectId(entry) !== objectId(record));
  for (const entry of namesakes) {
    try {
      if ((await lookUp(context, entry))?.uid === uid) return true;
    } catch (error) {
      // An object that Tidemark may not read cannot be one that it manages. And an error from another kind must not
      // stop pruning.
      const isForbidden = error instanceof ApiServerError && error.status === 403;
      if (!isObjectFailure(error) || (entry.kind === record.kind && !isForbidden)) throw error;
    }
  }
  return false;
}

/**
 * This reads the revisions and not the record, because the revision that added the mark may have been replaced before
 * it was written.
 */
async function markOfLastManifest(context: ReconcileContext, record: ObjectRecord): Promise<string | undefined> {
  const id = objectId(record);
  for await (const index of recentIndexes(context)) {
    const entry = index.find(id) ?? index.leftOut.find((one) => possibleIds(one).includes(id));
    if (entry?.unread) throw new StatusError('its last manifest could not be read');
    if (entry !== undefined) return entry.keepMark;
  }
  return record.keepMark;
}

async function* recentIndexes({ services, bundle }: ReconcileContext): AsyncGenerator<RevisionIndex> {
  const current = await findBundle(services.table, bundle);
  if (current === undefined) return;
  for await (const revision of revisionsFrom(services.table, current)) {
    if (revision.number <= current.number - MOST_REVISIONS) return;
    // An expired revision has the last manifest of no object that matters here, and its index may be gone.
    if (!isExpired(current, revision.number)) yield await readRevisionIndex(services, revision);
  }
}
