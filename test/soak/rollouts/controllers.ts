// The part of the Deployment, Job and TTL controllers. They decide which release is healthy, and when.
import { rfc3339 } from '../../../lib/common/time.ts';
import { sleep } from '../../../lib/common/wait.ts';
import type { TestCluster } from '../../support/cluster.ts';
import type { Body } from '../objects.ts';
import { FLAWS, PATHS, releaseOf, type ClusterName, type Release } from './releases.ts';

/** Answers a write to a Deployment or a Job, unless the object changes again within `delayMs`. */
export async function answer(
  cluster: TestCluster,
  where: ClusterName,
  object: Body,
  release: Release | undefined,
  delayMs: number,
): Promise<void> {
  const { name, namespace, uid } = object.metadata;
  const flaw = release?.flaw && FLAWS[release.flaw];
  const how = flaw?.cluster === where && flaw.name === name ? flaw.how : undefined;
  if (how === 'hangs') return;
  await sleep(delayMs);
  if (object.kind === 'Deployment') return report(cluster, object, how === 'fails');

  const now = rfc3339(Math.floor(Date.now() / 1000) * 1000);
  const conditions = (...types: string[]): object[] =>
    types.map((type) => ({ type, status: 'True', reason: 'Soak', lastTransitionTime: now }));
  const status =
    how === 'fails'
      ? { startTime: now, failed: 1, conditions: conditions('FailureTarget', 'Failed') }
      : { startTime: now, completionTime: now, succeeded: 1, conditions: conditions('SuccessCriteriaMet', 'Complete') };
  const path = `${PATHS.jobs(namespace)}/${name}`;
  if (!(await writeStatus(cluster, path, object, status))) return;
  if (object.spec.ttlSecondsAfterFinished === 0) {
    await cluster.request('DELETE', path, { preconditions: { uid }, propagationPolicy: 'Background' });
  }
  const isLastHook = name === 'notify' && flaw?.how === 'fails later' && flaw.cluster === where;
  if (!isLastHook) return;
  await sleep(5 * delayMs);
  const victim = await cluster.ok('GET', `${PATHS.deployments(namespace)}/${flaw.name}`);
  if (releaseOf(victim) === release?.name) await report(cluster, victim, true);
}

async function report(cluster: TestCluster, deployment: Body, hasFailed: boolean): Promise<void> {
  const { name, namespace, generation } = deployment.metadata;
  const ready = hasFailed ? 0 : 1;
  const reason = hasFailed ? 'ProgressDeadlineExceeded' : 'NewReplicaSetAvailable';
  await writeStatus(cluster, `${PATHS.deployments(namespace)}/${name}`, deployment, {
    observedGeneration: generation,
    replicas: 1,
    updatedReplicas: 1,
    readyReplicas: ready,
    availableReplicas: ready,
    conditions: [{ type: 'Progressing', status: hasFailed ? 'False' : 'True', reason }],
  });
}

/** Returns false if the object has changed or gone. */
async function writeStatus(cluster: TestCluster, path: string, seen: Body, status: object): Promise<boolean> {
  const metadata = { resourceVersion: seen.metadata.resourceVersion };
  const reply = await cluster.request('PATCH', `${path}/status`, { metadata, status });
  if (![200, 404, 409].includes(reply.status)) throw new Error(`${path}/status: ${reply.body.message}`);
  return reply.status === 200;
}
