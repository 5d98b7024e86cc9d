// Compares a cluster that is reached through the relay with one that `up` reaches itself.
import { sleep } from '../lib/common/wait.ts';
import { startCluster } from './support/cluster.ts';
import { applyDeployments, EDITS, editsInTurn, medianAndTail, WARM_UP } from './support/edits.ts';
import { startUp, startUpWithRelay, type RunCli } from './support/local.ts';
import { peakMemory } from './support/processes.ts';
import { figure, median, ms, progress, timed, type Report } from './support/report.ts';
import { Scope } from './support/scope.ts';

const ROUNDS = 3;

export async function relay(_scope: Scope, report: Report, kubePrometheus: string | undefined): Promise<void> {
  await Scope.run((scope) => repairs(scope, report));
  if (kubePrometheus === undefined) progress('the first apply is not run: it needs --kube-prometheus');
  else await firstApplies(kubePrometheus, report);
}

/** Each way has a cluster of its own, so that neither records the other's edits. */
async function repairs(scope: Scope, report: Report): Promise<void> {
  const [one, other] = await Promise.all([startCluster(scope), startCluster(scope)]);
  const viaRelay = await applyDeployments(scope, (await startUpWithRelay(scope, one)).tidemark, 'relayed');
  const directly = await applyDeployments(scope, await startUp(scope, other), 'direct');
  const compare = await editsInTurn([one, viaRelay], [other, directly]);
  await compare(WARM_UP);
  const [relayed, direct] = await compare(EDITS);
  report({
    work: 'Hand edit to repair, through the relay',
    tidemark: medianAndTail(relayed),
    peer: `direct: ${medianAndTail(direct)}`,
    result: median(relayed) / median(direct),
    atMost: 2,
  });
}

async function firstApplies(manifests: string, report: Report): Promise<void> {
  const [relayed, direct, memory]: [number[], number[], number[]] = [[], [], []];
  const apply = async (tidemark: RunCli): Promise<number> => {
    await sleep(2000);
    return timed(() => tidemark('apply', 'monitoring', '-f', manifests, '--wait'));
  };
  for (let round = 0; round < ROUNDS; round++) {
    await Scope.run(async (scope) => {
      const { tidemark, forwarder } = await startUpWithRelay(scope, await startCluster(scope));
      relayed.push(await apply(tidemark));
      memory.push(peakMemory(forwarder));
    });
    await Scope.run(async (scope) => direct.push(await apply(await startUp(scope, await startCluster(scope)))));
  }
  report({
    work: 'First apply of kube-prometheus, through the relay',
    tidemark: ms(median(relayed)),
    peer: `direct: ${ms(median(direct))}`,
    result: median(relayed) / median(direct),
    atMost: 1.5,
  });
  const peak = Math.max(...memory);
  report({
    work: "The forwarder's peak memory in that",
    tidemark: `${figure(peak)} MB`,
    peer: '',
    result: peak,
    atMost: 200,
  });
}
