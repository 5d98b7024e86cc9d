// `api` cannot reach a cluster. When a request needs one, as `diff` does, it stores a job and `reconcile` runs it here.
import { digestKeyOf, findCluster, type Cluster, type ClusterServices } from '../clusters/clusters.ts';
import { timeFor } from '../common/deadline.ts';
import { verifyCluster, type VerifyProgress } from '../history/read/verify.ts';
import { fetchCapabilities, type Capabilities } from '../kube/capabilities.ts';
import { fetchSchemas } from '../kube/openapi.ts';
import { withBreaker } from '../reconcile/breaker.ts';
import { isClusterFailure, openContext } from '../reconcile/context.ts';
import { diffBundle } from '../reconcile/diff.ts';
import { Kinds } from '../reconcile/kinds.ts';
import { planPrune } from '../reconcile/prune/count.ts';
import { recallCapabilities, rememberCapabilities } from '../work/capabilities.ts';
import { continueJob, finishJob, readJob, readResult, type Job, type Task } from '../work/jobs.ts';

export async function runJob(services: ClusterServices, name: string, id: string, deadline: number): Promise<void> {
  const [cluster, job] = await Promise.all([findCluster(services.table, name), readJob(services.table, name, id)]);
  if (cluster === undefined || job === undefined || job.value.outcome !== undefined) return;
  try {
    const { task, input } = job.value;
    const ending =
      task.kind === 'verify'
        ? await verify(services, cluster, job.value, deadline)
        : { result: await perform(services, cluster, task, input, deadline) };
    await ('progress' in ending ? continueJob(services, job, ending.progress) : finishJob(services.table, job, ending));
  } catch (error) {
    if (!isClusterFailure(error)) throw error;
    await finishJob(services.table, job, { error: error.message.slice(0, 1000) });
  }
}

async function verify(
  services: ClusterServices,
  cluster: Cluster,
  { progress }: Job,
  deadline: number,
): ReturnType<typeof verifyCluster> {
  // Only half of the time is planned for, since the server may be slow to give the last page.
  const hasTime = timeFor((deadline - services.now()) / 2);
  const saved = progress && (await readResult(services.table, cluster.name, progress.saved));
  const verifier = {
    client: await services.connect(cluster),
    digestKey: await digestKeyOf(services, cluster),
    hasTime,
  };
  return verifyCluster(services, cluster.name, verifier, saved && (JSON.parse(saved.toString()) as VerifyProgress));
}

/** A cluster that is offline answers from memory, so that it does not hold up a chart for the rest of a fleet. */
async function askCapabilities(services: ClusterServices, cluster: Cluster, deadline: number): Promise<Capabilities> {
  let answer: Capabilities;
  try {
    answer = await fetchCapabilities(withBreaker(services, cluster, await services.connect(cluster), { deadline }));
  } catch (error) {
    if (!isClusterFailure(error)) throw error;
    const last = await recallCapabilities(services.table, cluster.name, error.message.slice(0, 1000));
    if (last === undefined) throw error;
    return last;
  }
  return rememberCapabilities(services.table, cluster.name, answer, services.now());
}

async function perform(
  services: ClusterServices,
  cluster: Cluster,
  task: Exclude<Task, { kind: 'verify' }>,
  input: Job['input'],
  deadline: number,
): Promise<unknown> {
  if (task.kind === 'prune-plan') return planPrune(services, cluster, task, input, deadline);
  if (task.kind === 'diff') {
    const stopAt = deadline - (deadline - services.now()) / 5;
    return diffBundle(
      { ...(await openContext(services, cluster, task.bundle, task.desired, { deadline })), asked: true },
      stopAt,
      task.existing,
    );
  }
  if (task.kind === 'capabilities') return askCapabilities(services, cluster, deadline);
  const client = await services.connect(cluster);
  if (task.kind === 'schemas') return fetchSchemas(withBreaker(services, cluster, client, { deadline }), task);
  return new Kinds(withBreaker(services, cluster, client, { deadline }), client).served(task.kinds, services.now());
}
