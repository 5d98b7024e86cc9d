import { join } from 'node:path';
import { sleep } from '../lib/common/wait.ts';
import { listIn, textIn, type Json } from '../lib/kube/json.ts';
import { startCluster } from './support/cluster.ts';
import { startUp } from './support/local.ts';
import { median, ms, timed, type Report } from './support/report.ts';
import { Scope, until } from './support/scope.ts';

const ROUNDS = 5;

/**
 * Matches the last CRD that kubectl creates. Polling for it is quicker than the `kubectl wait` in kube-prometheus's
 * instructions.
 */
const isLast = (resource: Json): boolean => textIn(resource, 'name') === 'thanosrulers';

/** `manifests` is kube-prometheus's folder of that name. Each apply has a fresh API server. */
export async function firstApply(manifests: string, report: Report): Promise<void> {
  const [ours, theirs]: [number[], number[]] = [[], []];
  for (let round = 0; round < ROUNDS; round++) {
    await Scope.run(async (scope) => {
      const tidemark = await startUp(scope, await startCluster(scope));
      await sleep(2000);
      ours.push(await timed(() => tidemark('apply', 'monitoring', '-f', manifests, '--wait')));
    });
    await Scope.run(async (scope) => {
      const { kubectl, ok } = await startCluster(scope);
      await sleep(2000);
      const steps = async (): Promise<void> => {
        await kubectl('apply', '--server-side', '-f', join(manifests, 'setup'));
        await until('the CRDs are served', async () =>
          listIn(await ok('GET', '/apis/monitoring.coreos.com/v1').catch(() => null), 'resources').some(isLast),
        );
        await kubectl('apply', '--server-side', '-f', manifests);
      };
      theirs.push(await timed(steps));
    });
  }
  const peer = `\`kubectl apply --server-side\`, twice: ${ms(median(theirs))}`;
  report({
    work: 'First apply of kube-prometheus',
    tidemark: ms(median(ours)),
    peer,
    result: median(ours) / median(theirs),
    atMost: 1,
  });
}
