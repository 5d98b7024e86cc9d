import { digestKeyOf, findCluster, type Cluster, type ClusterServices } from '../desired/clusters.ts';
import { finishJob, readJob, type Job } from '../desired/jobs.ts';
import { verifyCluster } from '../history/verify.ts';
import { fetchSchemas } from '../kube/openapi.ts';
import { withBreaker } from './breaker.ts';
import { diffBundle } from './bundle/diff.ts';
import { Kinds } from './bundle/kinds.ts';
import { isClusterFailure, openPass } from './bundle/pass.ts';
import { planPrune } from './bundle/prune-count.ts';

export async function runJob(services: ClusterServices, name: string, id: string, deadline: number): Promise<void> {
  const [cluster, job] = await Promise.all([findCluster(services.table, name), readJob(services.table, name, id)]);
  if (cluster === undefined || job === undefined || job.value.outcome !== undefined) return;
  try {
    await finishJob(services.table, job, { result: await perform(services, cluster, job.value, deadline) });
  } catch (error) {
    if (!isClusterFailure(error)) throw error;
    await finishJob(services.table, job, { error: error.message.slice(0, 1000) });
  }
}

async function perform(services: ClusterServices, cluster: Cluster, job: Job, deadline: number): Promise<unknown> {
  const { task } = job;
  if (task.kind === 'prune-plan') return planPrune(services, cluster, task, job.input, deadline);
  if (task.kind === 'diff') {
    const stopAt = deadline - (deadline - services.now()) / 5;
    return diffBundle(
      { ...(await openPass(services, cluster, task.bundle, task.desired, { deadline })), asked: true },
      stopAt,
    );
  }
  const client = await services.connect(cluster);
  if (task.kind === 'verify')
    return verifyCluster(services, client, cluster.name, await digestKeyOf(services, cluster));
  if (task.kind === 'schemas') return fetchSchemas(withBreaker(services, cluster, client, { deadline }), task);
  return new Kinds(withBreaker(services, cluster, client, { deadline }), client).served(task.kinds, services.now());
}
