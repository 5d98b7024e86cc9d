// Compares the repair of a manual edit with that by a bare watch and PUT.
import { startCluster } from './support/cluster.ts';
import {
  applyDeployments,
  deployment,
  DEPLOYMENTS,
  EDITS,
  editsInTurn,
  IMAGE,
  medianAndTail,
  WARM_UP,
  type EditTimes,
} from './support/edits.ts';
import { startUp } from './support/local.ts';
import { Pods } from './support/pods.ts';
import { startRole } from './support/processes.ts';
import { figure, median, type Report } from './support/report.ts';
import { atRate, type Scope } from './support/scope.ts';

export async function repair(scope: Scope, report: Report): Promise<void> {
  const cluster = await startCluster(scope);
  const { server, ca, token, ok } = cluster;
  const pods = new Pods(cluster, 500);
  await pods.create();
  await ok('POST', DEPLOYMENTS, deployment('peer'));
  const owned = await applyDeployments(scope, await startUp(scope, cluster), 'owned');
  await startRole(scope, 'put-loop').ask({ server, ca, token, path: DEPLOYMENTS, name: 'peer', image: IMAGE });

  const compare = await editsInTurn([cluster, owned], [cluster, () => 'peer']);
  const show = (work: string, [ours, theirs]: EditTimes): void =>
    report({
      work,
      tidemark: medianAndTail(ours),
      peer: `watch and PUT: ${medianAndTail(theirs)}`,
      result: median(ours) / median(theirs),
      atMost: 2.5,
    });

  await compare(WARM_UP);
  show('Hand edit to repair, median', await compare(EDITS));
  const stop = atRate(100, () => pods.touch());
  const busy = await compare(EDITS);
  show(`The same under ${figure(await stop())} other events a second`, busy);
}
