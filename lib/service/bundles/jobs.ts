import pMap from 'p-map';
import { bodyOf, json, type ApiResponse, type Call } from '../../api/http.ts';
import { bundleName, requireBundle, type Caller } from '../../auth/policy.ts';
import { checkNamespace } from '../../auth/scope.ts';
import { targets, type Desired, type Revision } from '../../bundles/bundles.ts';
import { storeIndex } from '../../bundles/contents.ts';
import { listClusters, requireCluster } from '../../clusters/clusters.ts';
import { StatusError } from '../../common/errors.ts';
import { SECOND } from '../../common/time.ts';
import type { StartedJob } from '../../contract/jobs.ts';
import { parseJson } from '../../kube/json.ts';
import { awaitJob, readResult, startJob, type Task } from '../../work/jobs.ts';
import { draftRollback } from './commit.ts';
import { checkGuards } from './guards.ts';
import { noticesOf, type StoredDraft } from './notices.ts';
import { RollbackSchema } from './revisions.ts';
import { ProposalSchema, readProposal } from './uploads.ts';

const LONG_POLL = 5 * SECOND;

/** `more` is added to the reply. */
export async function startJobs(
  { services, token }: Caller,
  work: readonly { cluster: string; task: Task }[],
  more: object = {},
): Promise<ApiResponse> {
  const start = async ({ cluster, task }: (typeof work)[number]): Promise<StartedJob> => {
    const { id } = await startJob(services, cluster, task, token.id);
    return { id, cluster, bundle: task.kind === 'diff' ? task.bundle : undefined };
  };
  return json({ jobs: await pMap(work, start, { concurrency: 8 }), ...more }, 202);
}

export async function startDiff(call: Call): Promise<ApiResponse> {
  const body = bodyOf(call, ProposalSchema);
  const { draft, current } = await readProposal(call, bundleName(call), body);
  await checkGuards(call, draft, current, body);
  const index = await storeIndex(call.services, draft.bundle, draft.headers);
  return startDiffs(call, { ...draft, desired: { ...draft.desired, index } }, current);
}

export async function startRollbackDiff(call: Call): Promise<ApiResponse> {
  const body = bodyOf(call, RollbackSchema);
  const current = await requireBundle(call.services.table, bundleName(call));
  return startDiffs(call, await draftRollback(call, current, body), current);
}

async function startDiffs(
  caller: Caller,
  draft: StoredDraft & { desired: Desired },
  current: Revision | undefined,
): Promise<ApiResponse> {
  const { bundle, desired } = draft;
  const clusters = (await listClusters(caller.services.table)).filter((cluster) => targets(desired.target, cluster));
  const task: Task = { kind: 'diff', bundle, desired };
  const work = clusters.map(({ name }) => ({ cluster: name, task }));
  return startJobs(caller, work, await noticesOf(caller.services, draft, current));
}

export async function startVerify(call: Call): Promise<ApiResponse> {
  checkNamespace(call.token, undefined);
  const { name } = await requireCluster(call.services.table, call.param('cluster'));
  return startJobs(call, [{ cluster: name, task: { kind: 'verify' } }]);
}

export async function getJob(call: Call): Promise<ApiResponse> {
  const { table } = call.services;
  const { name } = await requireCluster(table, call.param('cluster'));
  const id = call.param('job');
  const wait = Math.min(LONG_POLL, (call.deadline - call.services.now()) / 2);
  const job = /^[\w-]{1,80}$/.test(id) ? await awaitJob(table, name, id, wait) : undefined;
  if (job?.tokenId !== call.token.id) throw new StatusError('this token started no such job, or it has expired', 404);
  if (job.outcome === undefined) return json({ state: 'running' });
  if ('error' in job.outcome) return json({ state: 'failed', error: job.outcome.error });
  return json({ state: 'done', result: parseJson(await readResult(table, name, job.outcome.result)) });
}
