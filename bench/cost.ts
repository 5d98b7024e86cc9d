// Estimates a month's bill for one cluster, from some minutes of usage with the intervals that are used on AWS.
import { collect } from '../lib/common/streams.ts';
import { DAY, MINUTE, SECOND } from '../lib/common/time.ts';
import { sleep } from '../lib/common/wait.ts';
import { listHeads } from '../lib/history/model/head.ts';
import { snapshotsFrom } from '../lib/history/model/snapshots.ts';
import { billFor, dollarsFor, estimateMonth, MONTH } from '../lib/service/clusters/cost.ts';
import { startCluster, type Cluster } from './support/cluster.ts';
import { usedSince } from './support/meter.ts';
import { Pods } from './support/pods.ts';
import { figure, progress, type Report } from './support/report.ts';
import { atRate, Scope, until } from './support/scope.ts';
import { startStack, type Stack } from './support/stack.ts';

const RETENTION = 30 * DAY;
const EPOCH = { cluster: 'live', epoch: 1 };

/** These count and do not time, and they mostly wait. So they run side by side. */
export async function cost(_scope: Scope, report: Report): Promise<void> {
  progress('counting for about ten minutes');
  await Promise.all([
    Scope.run((scope) => idle(scope, report)),
    Scope.run((scope) => busy(scope, report, { work: 'A cluster at 10 events a second', resources: 1, atMost: 15 })),
    Scope.run((scope) => busy(scope, report, { work: 'The same over ten resources', resources: 10, atMost: 20 })),
  ]);
}

async function idle(scope: Scope, report: Report): Promise<void> {
  const cluster = await startCluster(scope);
  await Promise.all(
    [undefined, '1m'].map(async (heartbeat) => {
      const stack = await record(scope, cluster, heartbeat === undefined ? [] : ['--heartbeat', heartbeat]);
      const work = `An idle cluster${heartbeat === undefined ? '' : `, with --heartbeat ${heartbeat}`}`;
      // The forwarder asks about every stream in one poll of ten, so this is a whole number of such rounds.
      await month(stack, report, { work, atMost: 0.5 }, () => sleep(10 * MINUTE));
    }),
  );
}

async function busy(
  scope: Scope,
  report: Report,
  row: { work: string; resources: number; atMost: number },
): Promise<void> {
  const cluster = await startCluster(scope);
  const pods = new Pods(cluster, 1000, row.resources);
  await pods.create();
  const stack = await record(scope, cluster);
  const snapshotsOf = async (resource: string): Promise<number> =>
    (await collect(snapshotsFrom(stack.unmetered, { ...EPOCH, resource }, '1'))).length;
  await month(stack, report, row, async () => {
    scope.defer(atRate(10, () => pods.touch()));
    await sleep(4 * MINUTE);
    // Each resource gets one more snapshot, so that whole cycles are counted.
    const waitForNext = async (resource: string): Promise<void> => {
      const before = await snapshotsOf(resource);
      await until(`${resource} has a snapshot`, async () => (await snapshotsOf(resource)) > before, SECOND);
    };
    await Promise.all(pods.resources.map(waitForNext));
  });
}

/** Starts a stack with its schedule, and a forwarder that has sent its baselines. */
async function record(scope: Scope, cluster: Cluster, flags?: string[]): Promise<Stack> {
  const stack = await startStack(scope);
  await stack.forward(scope, EPOCH.cluster, cluster, flags);
  await sleep(15 * SECOND);
  const schedule = setInterval(() => void stack.runtime.tick(), MINUTE);
  scope.defer(() => clearInterval(schedule));
  await sleep(5 * SECOND);
  return stack;
}

async function month(
  stack: Stack,
  report: Report,
  { work, atMost }: { work: string; atMost: number },
  during: () => Promise<unknown>,
): Promise<void> {
  const [before, since] = [{ ...stack.usage }, Date.now()];
  await during();
  const usage = usedSince(before, stack.usage, MONTH / (Date.now() - since));
  const heads = (await listHeads(stack.runtime.services.table, EPOCH)).map((head) => ({ ...head, since }));
  report({
    work: `${work}: dollars a month`,
    tidemark: `a second: ${listOf(usage, SECOND / MONTH)}. Dollars: ${listOf(billFor(usage, RETENTION), 1)}`,
    peer: `\`cluster list\` estimates ${figure(estimateMonth(heads, RETENTION, Date.now()))}`,
    result: dollarsFor(usage, RETENTION),
    atMost,
  });
}

function listOf(amounts: object, scale: number): string {
  const words = (name: string): string => name.replace(/[A-Z]/, (c) => ` ${c.toLowerCase()}`);
  return Object.entries(amounts)
    .map(([name, amount]) => `${figure(Number(amount) * scale)} ${words(name)}`)
    .join(', ');
}
