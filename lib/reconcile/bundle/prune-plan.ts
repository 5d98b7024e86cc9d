import pMap from 'p-map';
import type { Difference } from '../../desired/differences.ts';
import { identityOf, objectId } from '../../desired/manifests.ts';
import { listMembers, readRecords, type ObjectRecord } from '../../desired/records.ts';
import { fateOf } from './leftovers.ts';
import { CONCURRENCY, inWaves } from './order.ts';
import { readClaimants } from './ownership.ts';
import { isObjectFailure, isWithinReach, type Pass } from './pass.ts';
import { inspect } from './safeguards.ts';

/** What would become of the objects that the revision no longer names. It writes nothing. */
export async function droppedObjects(pass: Pass, failing: boolean): Promise<Difference[]> {
  const { services, cluster, bundle, index } = pass;
  const ids = (await listMembers(services.table, cluster.name, bundle)).filter((id) => index.find(id) === undefined);
  if (ids.length === 0) return [];
  const [records, stored] = await Promise.all([readRecords(services.table, cluster.name, ids), readClaimants(pass)]);
  const claimants = [...stored.filter((other) => other.bundle !== bundle), { bundle, index }];
  const owned = ids
    .flatMap((id) => records.get(id)?.value ?? [])
    .filter((record) => record.bundle === bundle && isWithinReach(pass.desired, record.namespace));
  const going = new Set<string>();
  const compare = async (record: ObjectRecord): Promise<Difference[]> => {
    const object = identityOf(record);
    try {
      const fate = fateOf(pass, record, claimants);
      const found = fate.kind === 'delete' ? await inspect(pass, record, going) : fate;
      if (found.kind === 'keep') return [{ object, action: 'keep', reason: found.reason }];
      going.add(objectId(record));
      // A dry run can fail where the write will not, so the deletion is shown all the same.
      const reason = failing ? 'once no object of the bundle fails' : undefined;
      return found.kind === 'delete' ? [{ object, action: 'delete', reason }] : [];
    } catch (error) {
      if (isObjectFailure(error)) return [{ object, action: 'fail', reason: error.message }];
      throw error;
    }
  };
  const differences: Difference[] = [];
  for (const wave of inWaves(owned, (record) => record).reverse()) {
    differences.push(...(await pMap(wave, compare, { concurrency: CONCURRENCY })).flat());
  }
  return differences;
}
