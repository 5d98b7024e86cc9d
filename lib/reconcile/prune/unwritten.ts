import { manifestDigestOf } from '../../apply/state.ts';
import type { LastApplied } from '../../apply/last-applied.ts';
import { possibleIds, type IndexEntry } from '../../bundles/contents.ts';
import { unpackLastApplied } from '../../inventory/last-applied.ts';
import { readRecords, desiredHashOf, type ObjectRecord } from '../../inventory/records.ts';
import { identityOf, type Identity } from '../../manifests/manifests.ts';
import { manifestFor } from '../locate.ts';
import { isObjectFailure, type ReconcileContext } from '../context.ts';

/**
 * The first of these objects that is not in place. Nothing is deleted while there is one, since what was dropped may be
 * what it replaces, or what its running version still uses:
 *
 *   `web` is renamed `web-v2`, with a typo               →  `web-v2` fails, and `web` goes on serving
 *   `web` is paused, and moves from `cfg-v1` to `cfg-v2`  →  `cfg-v1` stays
 */
export async function firstUnwritten(
  pass: ReconcileContext,
  entries: readonly IndexEntry[],
  isWritten: typeof isInPlace = isInPlace,
): Promise<Identity | undefined> {
  const records = await readRecords(pass.services.table, pass.cluster.name, entries.flatMap(possibleIds));
  for (const entry of entries) {
    // While its kind was unknown, an object may have been filed under both ids. Only the real one has a uid.
    const record = possibleIds(entry)
      .flatMap((id) => records.get(id)?.value ?? [])
      .find(({ bundle, uid }) => bundle === pass.bundle && uid !== undefined);
    if (record === undefined || !(await isWritten(pass, entry, record))) return entry;
  }
  return undefined;
}

/** A contested object is not in place, since whoever keeps changing it may be putting the old reference back. */
async function isInPlace(pass: ReconcileContext, entry: IndexEntry, record: ObjectRecord): Promise<boolean> {
  if (record.verdict.state === 'Paused') return isLastWritten(pass, entry, record);
  return record.verdict.state === 'InSync' && record.spec === desiredHashOf(entry, pass.desired.options);
}

/** Whether this manifest is the one that was last written to the object. If so, a pause has held nothing back. */
export async function isLastWritten(pass: ReconcileContext, entry: IndexEntry, record: ObjectRecord): Promise<boolean> {
  if (record.intent) return false;
  try {
    const memory = await unpackLastApplied<LastApplied>(pass.services, pass.cluster.name, record);
    return (
      memory?.manifest === manifestDigestOf(await manifestFor(pass, { id: '', entry, identity: identityOf(record) }))
    );
  } catch (error) {
    if (isObjectFailure(error)) return false;
    throw error;
  }
}
