import { currentEpoch } from '../../lib/history/model/epochs.ts';
import type { ForwarderStatus } from '../../lib/history/model/forwarder-status.ts';
import { forwarderStatusKey } from '../../lib/history/model/keys.ts';
import { changeDoc } from '../../lib/store/documents.ts';
import { eventually } from './eventually.ts';
import type { TestTidemark } from './tidemark.ts';

/** Stops a cluster's forwarder for good, so that no heartbeat undoes the edit, and then edits its stored status. */
export async function editForwarderStatus(
  { local, services: { table } }: TestTidemark,
  cluster: string,
  edit: (status: ForwarderStatus) => Partial<ForwarderStatus>,
) {
  await local.forwarders.get(cluster)!.stop();
  await eventually(() => {
    if (local.runtime.queues.ingest.size > 0) throw new Error('ingest is still busy');
  });
  const key = forwarderStatusKey((await currentEpoch(table, cluster))!);
  await changeDoc<ForwarderStatus>(table, key, async (status) => ({ ...status!, ...edit(status!) }));
}
