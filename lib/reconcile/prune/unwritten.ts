import { manifestDigestOf } from '../../apply/state.ts';
import { possibleIds, type IndexEntry } from '../../bundles/contents.ts';
import { readLastApplied } from '../../inventory/last-applied.ts';
import { desiredHashOf, readRecords, type ObjectRecord } from '../../inventory/records.ts';
import { identityOf, type Identity } from '../../manifests/manifests.ts';
import { isObjectFailure, type ReconcileContext } from '../context.ts';
import { manifestFor } from '../locate.ts';

/**
 * The first of these objects that is not in place. Nothing is deleted while there is one, since what was dropped may be
 * what it replaces, or what its running version still uses:
 *
 *   `web` is renamed `web-v2`, with a typo               →  `web-v2` fails, and `web` goes on serving
 *   `web` is paused, and moves from `cfg-v1` to `cfg-v2`  →  `cfg-v1` stays
 */
export async function firstUnwritten(
  context: ReconcileContext,
  entries: readonly IndexEntry[],
  isWritten: typeof isInPlace = isInPlace,
): Promise<Identity | undefined> {
  const records = await readRecords(context.services.table, context.cluster.name, entries.flatMap(possibleIds));
  for (const entry of entries) {
    // While its kind was unknown, an object may have got a record with a namespace and one without. Only the real one
    // has a uid.
    const record = possibleIds(entry)
      .flatMap((id) => records.get(id)?.value ?? [])
      .find(({ bundle, uid }) => bundle === context.bundle && uid !== undefined);
    if (record === undefined || !(await isWritten(context, entry, record))) return entry;
  }
  return undefined;
}

/** A contested object is not in place, since whoever keeps changing it may be putting the old reference back. */
async function isInPlace(context: ReconcileContext, entry: IndexEntry, record: ObjectRecord): Promise<boolean> {
  if (record.status.state === 'Paused') return isLastWritten(context, entry, record);
  return record.status.state === 'InSync' && record.desiredHash === desiredHashOf(entry, context.desired.options);
}

/**
 * Whether this manifest is the one that was last written to the object. If it is, the object's pause has held nothing
 * back.
 */
export async function isLastWritten(
  context: ReconcileContext,
  entry: IndexEntry,
  record: ObjectRecord,
): Promise<boolean> {
  if (record.intent) return false;
  try {
    const lastApplied = await readLastApplied(context.services, context.cluster.name, record);
    return (
      lastApplied?.manifest ===
      manifestDigestOf(await manifestFor(context, { id: '', entry, identity: identityOf(record) }))
    );
  } catch (error) {
    if (isObjectFailure(error)) return false;
    throw error;
  }
}
