import pMap from 'p-map';
import { authorize } from '../auth/policy.ts';
import { requireCluster } from '../clusters/clusters.ts';
import { StatusError } from '../common/errors.ts';
import { SECOND } from '../common/time.ts';
import type { JobReply, StartedJob, StartedJobs } from '../contract/jobs.ts';
import { parseJson, type Json } from '../kube/json.ts';
import { awaitJob, readResult, startJob, type Task } from '../work/jobs.ts';
import type { Caller } from './caller.ts';

const LONG_POLL = 5 * SECOND;

/** This is a step of other use cases, which have authorized the work already. */
export async function startJobs(
  { services, token }: Caller,
  work: readonly { cluster: string; task: Task }[],
): Promise<StartedJobs> {
  const start = async ({ cluster, task }: (typeof work)[number]): Promise<StartedJob> => {
    const { id } = await startJob(services, cluster, task, token.id);
    return { id, cluster, bundle: task.kind === 'diff' ? task.bundle : undefined };
  };
  return { jobs: await pMap(work, start, { concurrency: 8 }) };
}

/** Starts a job that compares a cluster's history with its live objects. */
export async function startVerify(caller: Caller, cluster: string): Promise<StartedJobs> {
  authorize(caller.token, 'verifyHistory', cluster);
  await requireCluster(caller.services.table, cluster);
  return startJobs(caller, [{ cluster, task: { kind: 'verify' } }]);
}

/** Starts a job that fetches a cluster's version and APIs. History has only the resources that are recorded. */
export async function startCapabilities(caller: Caller, cluster: string): Promise<StartedJobs> {
  authorize(caller.token, 'readCapabilities', cluster);
  await requireCluster(caller.services.table, cluster);
  return startJobs(caller, [{ cluster, task: { kind: 'capabilities' } }]);
}

/** Waits a few seconds for the job to end, but for no more than half of the time until `deadline`. */
export async function getJob(
  { services: { table, now }, token }: Caller,
  cluster: string,
  id: string,
  deadline: number,
): Promise<JobReply<Json>> {
  authorize(token, 'readJob', cluster);
  await requireCluster(table, cluster);
  const wait = Math.min(LONG_POLL, (deadline - now()) / 2);
  const job = /^[\w-]{1,80}$/.test(id) ? await awaitJob(table, cluster, id, wait) : undefined;
  if (job?.tokenId !== token.id) throw new StatusError('this token started no such job, or it has expired', 404);
  if (job.outcome === undefined) return { state: 'running' };
  if ('error' in job.outcome) return { state: 'failed', error: job.outcome.error };
  return { state: 'done', result: parseJson(await readResult(table, cluster, job.outcome.result)) };
}
