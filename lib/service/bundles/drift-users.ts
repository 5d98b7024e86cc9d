import pMap from 'p-map';
import { UserFinder } from '../../audit/users.ts';
import { whoDrifted } from '../../changes/drifted-by.ts';
import type { ClusterStatus, ObjectStatus } from '../../contract/status.ts';
import { findEpoch } from '../../history/model/epochs.ts';
import { objectKey } from '../../kube/resource.ts';
import type { RecordedHealth } from '../../reconcile/recorded-health.ts';
import { isTransient } from '../../store/errors.ts';
import type { Table } from '../../store/table.ts';

/** Each takes several reads of history, so only a cluster's latest repairs get a name. The timeline has them all. */
const MAX_REPAIRS = 20;

/** Adds to each object's last repair who made the drift. `status` holds only objects that the token may see. */
export async function withDriftUsers(
  table: Table,
  status: ClusterStatus,
  history: RecordedHealth,
): Promise<ClusterStatus> {
  const users = new UserFinder(table, status.cluster);
  const repairedAt = ({ lastRepair }: ObjectStatus): number => lastRepair?.at ?? 0;
  const latest = status.objects
    .filter(repairedAt)
    .sort((a, b) => repairedAt(b) - repairedAt(a))
    .slice(0, MAX_REPAIRS);
  if (latest.length === 0 || !(await users.hasSource())) return status;

  const named = async (object: ObjectStatus): Promise<ObjectStatus> => {
    const { lastRepair, namespace, name } = object;
    const stream = latest.includes(object) ? history.streamOf(object) : undefined;
    if (lastRepair === undefined || stream === undefined) return object;
    try {
      // The versions of a repair in an earlier epoch mean something else in this one.
      if (lastRepair.at < ((await findEpoch(table, stream.id))?.startedAt ?? Infinity)) return object;
      const driftedBy = await whoDrifted(table, users, { stream, key: objectKey(namespace, name) }, lastRepair);
      return { ...object, lastRepair: { ...lastRepair, driftedBy } };
    } catch (error) {
      // History that has just expired, or is damaged, must not hide the status.
      if (isTransient(error)) throw error;
      return object;
    }
  };
  return { ...status, objects: await pMap(status.objects, named, { concurrency: 4 }) };
}
