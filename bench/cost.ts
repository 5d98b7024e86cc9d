// Estimates a month's bill for one cluster, from a few minutes of usage with the intervals that are used on AWS.
import { DAY, MINUTE, SECOND } from '../lib/common/time.ts';
import { sleep } from '../lib/common/wait.ts';
import { listHeads } from '../lib/history/model/head.ts';
import { dollarsFor, estimateMonth, MONTH, type Usage } from '../lib/service/clusters/cost.ts';
import { lastOf } from './recording.ts';
import { startCluster } from './support/cluster.ts';
import { usedSince } from './support/meter.ts';
import { Pods } from './support/pods.ts';
import { figure, progress, type Report } from './support/report.ts';
import { atRate, until, type Scope } from './support/scope.ts';
import { startStack } from './support/stack.ts';

const RETENTION = 30 * DAY;

export async function cost(scope: Scope, report: Report): Promise<void> {
  const [cluster, stack] = await Promise.all([startCluster(scope), startStack(scope)]);
  const { runtime } = stack;
  const pods = new Pods(cluster, 1000);
  await pods.create();
  await stack.forward(scope, 'live', cluster);
  await sleep(15 * SECOND);
  const schedule = setInterval(() => void runtime.tick(), MINUTE);
  scope.defer(() => clearInterval(schedule));
  await sleep(5 * SECOND);

  const month = async (work: string, during: () => Promise<unknown>, atMost?: number): Promise<void> => {
    const [before, since] = [{ ...stack.usage }, Date.now()];
    await during();
    const usage = usedSince(before, stack.usage, MONTH / (Date.now() - since));
    const heads = await listHeads(runtime.services.table, { cluster: 'live', epoch: 1 });
    const estimate = estimateMonth(
      heads.map((head) => ({ ...head, since })),
      RETENTION,
      Date.now(),
    );
    report({
      work: `${work}: dollars a month`,
      tidemark: perSecond(usage),
      peer: `\`cluster list\` estimates ${figure(estimate)}`,
      result: dollarsFor(usage, RETENTION),
      atMost,
    });
  };

  progress('counting for two idle minutes');
  await month('An idle cluster', () => sleep(2 * MINUTE), 2);
  progress('counting at 10 events a second, up to the first snapshot after two minutes');
  await month('A cluster at 10 events a second', async () => {
    const stop = atRate(10, () => pods.touch());
    await sleep(2 * MINUTE);
    await until('a snapshot is due', () => runtime.queues.compact.size > 0, 5);
    await stop();
    await stack.untilIdle('live', lastOf(pods.versions));
  });
}

function perSecond(usage: Usage): string {
  const rates = Object.entries(usage).map(
    ([name, used]) => `${figure((used * SECOND) / MONTH)} ${name.replace(/[A-Z]/, (c) => ` ${c.toLowerCase()}`)}`,
  );
  return `a second: ${rates.join(', ')}`;
}
