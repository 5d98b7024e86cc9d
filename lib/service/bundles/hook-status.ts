import type { Revision } from '../../bundles/bundles.ts';
import type { IndexEntry, RevisionIndex } from '../../bundles/contents.ts';
import type { SyncState } from '../../contract/status.ts';
import type { Placement } from '../../inventory/placements.ts';
import type { ObjectRecord } from '../../inventory/records.ts';
import { healthOfRun, type HookHealth } from '../../reconcile/hooks/ending.ts';
import { plannedRuns, runAt } from '../../reconcile/hooks/runs.ts';
import type { RecordedHealth } from '../../reconcile/recorded-health.ts';
import { installsAt } from '../../reconcile/rollout/progress.ts';

export const SYNC_STATE_OF_HOOK: Record<HookHealth['state'], SyncState> = {
  Healthy: 'InSync',
  Progressing: 'Pending',
  Degraded: 'Failed',
  Unknown: 'Unknown',
};

/** Returns a function that gives a hook's health. That is about its run, whatever has become of its object since. */
export function hookHealthIn(
  revision: Revision,
  index: RevisionIndex,
  placement: Placement | undefined,
  history: RecordedHealth,
): (entry: IndexEntry, record: ObjectRecord | undefined) => Promise<HookHealth> {
  const { bundle, number, atOnce, options } = revision;
  const runs = index.hooks.length === 0 ? [] : plannedRuns(index, { install: installsAt(placement, number), atOnce });
  const isDone = placement?.progress?.revision === number && placement.progress.done === true;
  return async (entry, record) => {
    const phases = runs.filter((one) => one.entry === entry).map(({ phase }) => phase);
    if (phases.length === 0) return { state: 'Healthy', reason: 'it does not run for this revision' };
    const run = phases.map((phase) => runAt(record, { bundle, revision: number, phase })).find((one) => one !== 'past');
    if (run !== undefined && record !== undefined) return healthOfRun(history, record, run, options);
    if (isDone) return { state: 'Healthy', reason: 'it has run' };
    const owner = record?.bundle === bundle ? undefined : record?.bundle;
    return { state: 'Progressing', reason: `it has not run yet${owner ? `, and belongs to the bundle ${owner}` : ''}` };
  };
}
