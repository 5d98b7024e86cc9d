import { putPause } from '../../bundles/pauses.ts';
import { listPlacements } from '../../inventory/placements.ts';
import { listStampRules } from '../../stamps/rules.ts';
import type { Services } from '../../store/services.ts';

/**
 * Call this when a name has come to stand for another cluster. That may be a rebuild, but it may be a mistake, so the
 * new cluster does not get the bundles and stamps of the earlier one until a user says so.
 */
export async function pauseReplacedCluster(
  { table, log, now }: Services,
  name: string,
  author: string,
  change: string,
): Promise<void> {
  const writers = [...(await listPlacements(table, name)), ...(await listStampRules(table, name))];
  if (writers.length === 0) return;
  const reason = `"${name}" ${change}. To write to this one: tidemark resume --cluster ${name}`;
  await putPause(table, { cluster: name, author, since: now(), reason });
  log.warn(`paused, because ${reason}`);
}
