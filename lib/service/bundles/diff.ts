// A diff runs as one job for each cluster. These use cases start the jobs, and `getJob` returns their results.
import { authorize } from '../../auth/policy.ts';
import { requireBundle, targets, type Desired, type Revision } from '../../bundles/bundles.ts';
import { storeIndex } from '../../bundles/contents.ts';
import { listClusters } from '../../clusters/clusters.ts';
import type { StartedDiffs } from '../../contract/jobs.ts';
import { newRollout } from '../../rollouts/stages.ts';
import type { Task } from '../../work/jobs.ts';
import type { Caller } from '../caller.ts';
import { startJobs } from '../jobs.ts';
import { isSame } from './apply.ts';
import { checkGuards } from './guards.ts';
import { planExpiry } from './history-limit.ts';
import { noticesOf, type StoredDraft } from './notices.ts';
import type { ApplyRequest, RollbackDiffRequest } from './requests.ts';
import { draftRollback } from './rollback.ts';
import { draftApply } from './uploads.ts';

export async function startDiff(caller: Caller, bundle: string, request: ApplyRequest): Promise<StartedDiffs> {
  authorize(caller.token, 'diffBundle');
  const { draft, current } = await draftApply(caller, bundle, request);
  await checkGuards(caller, draft, current, request);
  const index = await storeIndex(caller.services, bundle, draft.headers);
  const stays = current !== undefined && (await isSame(caller.services, current, draft.desired, draft.headers));
  const warnings = [...(draft.warnings ?? []), ...(stays ? [] : (await planExpiry(caller, draft, current)).warnings)];
  return startDiffs(caller, { ...draft, warnings, desired: { ...draft.desired, index } }, current, stays);
}

export async function startRollbackDiff(
  caller: Caller,
  bundle: string,
  { clusters, ...request }: RollbackDiffRequest,
): Promise<StartedDiffs> {
  authorize(caller.token, 'writeBundle');
  const current = await requireBundle(caller.services.table, bundle);
  const draft = await draftRollback(caller, current, request);
  return startDiffs(caller, draft, current, draft.restores === current.number, clusters);
}

async function startDiffs(
  caller: Caller,
  draft: StoredDraft & { desired: Desired },
  current: Revision | undefined,
  currentStays: boolean,
  only?: readonly string[],
): Promise<StartedDiffs> {
  const { bundle, desired } = draft;
  const clusters = (await listClusters(caller.services.table)).filter((cluster) => targets(desired.target, cluster));
  const task: Task = { kind: 'diff', bundle, desired, existing: currentStays ? current?.number : undefined };
  const work = clusters.filter(({ name }) => only?.includes(name) ?? true).map(({ name }) => ({ cluster: name, task }));
  const notices = await noticesOf(caller.services, draft, current);
  const stages = newRollout(desired, current, clusters, caller.services.now())?.stages;
  return { ...(await startJobs(caller, work)), ...notices, stages };
}
